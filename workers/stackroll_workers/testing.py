"""For the authors of resource types: a check that a type's verbs can be run again, as workers will."""

import asyncio
import inspect
import tempfile
import time
import uuid
from collections.abc import Callable, Coroutine, Generator, Mapping
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

from stackroll_schemas.tasks import Result, Task, Verb
from stackroll_workers.performing import perform
from stackroll_workers.resource_type import Change, Context, Managed

_HOST = "this machine"
_MAX_ATTRIBUTE_BYTES = 1 << 20


class NotRepeatable(AssertionError):
    """Says which verb went wrong, after which mishap, and what it left."""


async def check_repeatable(
    kind: type[Managed[Any]],
    properties: Mapping[str, Any],
    *,
    observe: Callable[[], Any],
    changed: Mapping[str, Any] | None = None,
    max_cuts: int = 20,
    timeout: float = 60,
) -> None:
    """Take objects through their lives, with a mishap in every verb, and raise NotRepeatable at a difference.

    `observe`, which may be async, gives the state of the world without the ids that differ between two
    objects. `changed` are the properties that an update changes. A verb is cut short at each of its first
    `max_cuts` waits, and has `timeout` seconds.
    """
    first = kind.Properties.model_validate(properties).model_dump()
    second = kind.Properties.model_validate({**properties, **(changed or {})}).model_dump()
    if changed and kind.change(second, changed.keys()) is not Change.UPDATE:
        raise ValueError(f"{kind.name} is not updated in place by a change of {', '.join(changed)}")
    steps: list[tuple[Verb, dict[str, Any]]] = [("create", first)]
    steps += [("update", second)] if changed else []
    steps += [("check", second), ("suspend", second), ("resume", second), ("delete", second)]
    with tempfile.TemporaryDirectory() as folder:
        trial = _Trial(kind, steps, observe, Path(folder), timeout)
        await trial.learn()
        await trial.lose_results()
        await trial.delete_unreported()
        for cut in range(1, max_cuts + 1):
            if not await trial.cut_short(cut):
                break


class _Life:
    """One object, and what the engine would remember of it."""

    def __init__(self, kind: type[Managed[Any]], folder: Path, timeout: float) -> None:
        self._kind, self._folder, self._timeout = kind, folder, timeout
        self._key, self._step = uuid.uuid4().hex, 1
        self._properties: dict[str, Any] | None = None
        self._made: Result | None = None
        self._attempts = 0

    async def attempt(self, verb: Verb, properties: dict[str, Any], cut: "_Cut | None" = None) -> Result:
        """Each is on a new instance of the type, as if on another worker."""
        self._attempts += 1
        task = Task(
            stack_id=self._key,
            resource=1,
            step=self._step,
            attempt=self._attempts,
            project="default",
            stack="test",
            operation=1,
            path="it",
            type=self._kind.name,
            verb=verb,
            key=self._key,
            properties=properties,
            previous=self._properties if verb == "update" else None,
            physical_id=self._made.physical_id if self._made else None,
            attributes=self._made.attributes if self._made else None,
            earlier_hosts=[_HOST] * (self._attempts - 1) or None,
            deadline=time.time() + self._timeout,
        )
        worker, self._ctx = self._kind(), Context(task, self._folder, _HOST)
        try:
            work = perform(worker, self._ctx, _MAX_ATTRIBUTE_BYTES)
            return await (cut.run(work) if cut else work)
        finally:
            await worker.close()

    async def store(self, result: Result) -> None:
        if self._ctx.task.verb in ("create", "update") and result.outcome == "succeeded":
            self._made = result
        self._properties, self._step, self._attempts = self._ctx.task.properties, self._step + 1, 0
        await (worker := self._kind()).forget(self._ctx)
        await worker.close()


class _Cut:
    """Cancels a verb as one of its waits ends: the world has acted, and the verb never hears of it."""

    def __init__(self, wait: int) -> None:
        self._waits_left = wait

    @property
    def happened(self) -> bool:
        return self._waits_left <= 0

    async def run(self, work: Coroutine[Any, Any, Result]) -> Result:
        self._work = work
        return await self

    def __await__(self) -> Generator[Any, None, Result]:
        error: BaseException | None = None
        while True:
            try:
                awaited = self._work.throw(error) if error else self._work.send(None)
            except StopIteration as stop:
                result: Result = stop.value
                return result
            try:
                yield awaited
                self._waits_left -= 1
                error = asyncio.CancelledError() if self._waits_left == 0 else None
            except BaseException as thrown:
                error = thrown


class _Trial:
    def __init__(
        self,
        kind: type[Managed[Any]],
        steps: list[tuple[Verb, dict[str, Any]]],
        observe: Callable[[], Any],
        folder: Path,
        timeout: float,
    ) -> None:
        self._name, self._steps, self._observe = kind.name, steps, observe
        self._new_life = partial(_Life, kind, folder, timeout)
        self._expected: dict[Verb, Any] = {}

    async def learn(self) -> None:
        """Note what each verb leaves when nothing goes wrong."""
        life, empty = self._new_life(), await self._world()
        for verb, properties in self._steps:
            before = await self._world()
            await life.store(self._succeeded(verb, "undisturbed", await life.attempt(verb, properties)))
            self._expected[verb] = after = await self._world()
            if verb in ("create", "update") and after == before:
                raise ValueError(f"`observe` sees no effect of {verb}, so it could not see a second one")
            if verb in ("check", "delete"):
                await self._compare(verb, "undisturbed", before if verb == "check" else empty)

    async def lose_results(self) -> None:
        life, mishap = self._new_life(), "run again after its result was lost"
        for verb, properties in self._steps:
            lost = await life.attempt(verb, properties)
            again = await self._retry(life, verb, properties, mishap)
            if again.physical_id != lost.physical_id:
                raise self._fault(
                    verb, mishap, f"gave the id {again.physical_id!r}, not {lost.physical_id!r}"
                )

    async def delete_unreported(self) -> None:
        life, (verb, properties) = self._new_life(), self._steps[0]
        lost = await life.attempt(verb, properties)
        await life.store(lost.model_copy(update={"outcome": "failed"}))
        await self._retry(life, "delete", properties, "after a create that never reported its id")

    async def cut_short(self, wait: int) -> bool:
        """Gives whether any verb waited that often."""
        life, cuts = self._new_life(), [_Cut(wait) for _ in self._steps]
        for (verb, properties), cut in zip(self._steps, cuts, strict=True):
            await life.attempt(verb, properties, cut)
            await self._retry(life, verb, properties, f"run again after it was cut short at its wait {wait}")
        return any(cut.happened for cut in cuts)

    async def _retry(self, life: _Life, verb: Verb, properties: dict[str, Any], mishap: str) -> Result:
        result = self._succeeded(verb, mishap, await life.attempt(verb, properties))
        await life.store(result)
        await self._compare(verb, mishap, self._expected[verb])
        return result

    def _succeeded(self, verb: Verb, mishap: str, result: Result) -> Result:
        if result.outcome != "succeeded":
            raise self._fault(verb, mishap, f"failed: {result.reason}")
        return result

    async def _compare(self, verb: Verb, mishap: str, expected: Any) -> None:
        if (found := await self._world()) != expected:
            raise self._fault(verb, mishap, f"left {found!r}, not {expected!r}")

    async def _world(self) -> Any:
        seen = self._observe()
        return deepcopy(await seen if inspect.isawaitable(seen) else seen)

    def _fault(self, verb: Verb, mishap: str, what: str) -> NotRepeatable:
        return NotRepeatable(f"{self._name}: {verb}, {mishap}, {what}")
