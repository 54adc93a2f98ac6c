"""Runs one task's verb and turns whatever happens into a result."""

import asyncio
import time
from typing import Any

import structlog
from pydantic import ValidationError
from pydantic_core import to_json, to_jsonable_python
from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_attempt, wait_exponential, wait_random

from stackroll_schemas.tasks import Result, Task
from stackroll_schemas.values import redact
from stackroll_workers import tracing
from stackroll_workers.output import RunFailed, RunsScripts, without_words
from stackroll_workers.resource_type import Context, Done, Drift, Managed, PermanentError, TemporaryError

log = structlog.get_logger()

_BRIEF_FAULTS = (TemporaryError, ConnectionError)
_RETRIES = 4
_MAX_REASON = 4000


def result_of(task: Task, outcome: Any, **details: Any) -> Result:
    return Result(
        stack_id=task.stack_id,
        resource=task.resource,
        step=task.step,
        attempt=task.attempt,
        outcome=outcome,
        **details,
    )


def about(task: Task) -> dict[str, Any]:
    """What a line of the log says of a task."""
    return {"stack": task.stack, "operation": task.operation, "resource": task.path}


async def perform(kind: Managed[Any], ctx: Context, max_attribute_bytes: int) -> Result:
    task = ctx.task
    remaining = task.deadline - time.time()
    if remaining <= 0:
        return result_of(task, "failed", reason="the stack's timeout passed before a worker took the task")
    # A moment late, so that a verb which compares the clock with the deadline sees why it was cancelled.
    limit = asyncio.timeout(remaining + 0.05)
    done = None
    try:
        async with limit:
            done = await _with_retries(kind, ctx)
        if done is None:
            return result_of(task, "succeeded")
        if len(to_json(done.attributes)) > max_attribute_bytes:
            reason = f"its attributes exceed the limit max_attribute_bytes ({max_attribute_bytes})"
            return result_of(task, "failed", reason=reason, physical_id=done.physical_id)
        return result_of(task, "succeeded", physical_id=done.physical_id, attributes=done.attributes)
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        # A verb can be hit by the cancellation of something that it awaits. That is its failure.
        if (
            isinstance(error, asyncio.CancelledError)
            and (this := asyncio.current_task())
            and this.cancelling()
        ):
            raise
        reason = "it did not finish within the stack's timeout" if limit.expired() else _describe(error)
        # In a script's words, masking one secret here could break up another, which the core would then miss.
        # But the core would also miss one that is cut short here, which a script's words never are.
        if not isinstance(kind, RunsScripts) or len(reason) > _MAX_REASON:
            reason = redact(reason, task.secrets or ())
        reason = reason.encode(errors="replace").decode()[:_MAX_REASON]
        # No traceback: its messages may quote a secret.
        log.info("task failed", **about(task), reason=_for_a_log(kind, task, reason))
        if isinstance(error, Drift) and task.verb in ("check", "update"):
            return result_of(task, "failed", reason=reason, **_drift(error, max_attribute_bytes))
        made = getattr(done, "physical_id", None)  # If only its attributes were at fault, the object exists.
        return result_of(
            task,
            "failed",
            reason=reason,
            physical_id=made if isinstance(made, str) else None,
            attributes=error.attributes if isinstance(error, RunFailed) else None,
        )


async def perform_in_span(kind: Managed[Any], ctx: Context, max_attribute_bytes: int) -> Result:
    task = ctx.task
    details = {**about(task), "project": task.project, "attempt": task.attempt}
    with tracing.span(f"{task.verb} {task.type}", task.traceparent, details, "CONSUMER") as span:
        result = await perform(kind, ctx, max_attribute_bytes)
        span.error = _for_a_log(kind, task, result.reason) if result.outcome == "failed" else None
    return result


async def forget(kind: Managed[Any], ctx: Context) -> None:
    try:
        await kind.forget(ctx)
    except Exception as error:
        reason = redact(_describe(error), ctx.task.secrets or ())
        log.warning("what a task kept for a retry could not be dropped", **about(ctx.task), reason=reason)


def _for_a_log(kind: Managed[Any], task: Task, reason: str) -> str:
    """A worker knows only its task's secrets, so it does not repeat what a script has printed."""
    return redact(without_words(reason), task.secrets or ()) if isinstance(kind, RunsScripts) else reason


def _drift(drift: Drift, max_bytes: int) -> dict[str, Any]:
    found = to_jsonable_python(drift.found, bytes_mode="base64", inf_nan_mode="strings", fallback=repr)
    if len(to_json(found)) > max_bytes:
        found = {name: f"({len(to_json(value))} bytes)" for name, value in found.items()}
    return {"drift": drift.kind, "found": found}


def _as_found(kind: Managed[Any], task: Task) -> Any:
    """The world need not keep to the model, so a value that the model refuses is passed on as it is."""
    model, given, found = kind.Properties, task.previous or {}, task.found or {}
    try:
        return model.model_validate(given | found)
    except ValidationError:
        names = {info.alias or name: name for name, info in model.model_fields.items()}
        return model.model_validate(given).model_copy(update={names.get(k, k): v for k, v in found.items()})


def _describe(error: BaseException) -> str:
    expected = isinstance(error, PermanentError | TemporaryError | Drift | OSError)
    return str(error) if expected and str(error) else f"{type(error).__name__}: {error}"


async def _with_retries(kind: Managed[Any], ctx: Context) -> Done | None:
    try:
        return await _call(kind, ctx)
    except _BRIEF_FAULTS:  # Set up only now, since retrying costs more than a quick task does.
        retrying = AsyncRetrying(
            retry=retry_if_exception_type(_BRIEF_FAULTS),
            stop=stop_after_attempt(_RETRIES),
            wait=wait_exponential(0.1, max=2) + wait_random(0, 0.1),
            reraise=True,
        )
        return await retrying(_call, kind, ctx)


async def _call(kind: Managed[Any], ctx: Context) -> Done | None:
    task = ctx.task
    properties = kind.Properties.model_validate(task.properties)
    match task.verb:
        case "create":
            return await kind.create(ctx, properties)
        case "update":
            return await kind.update(ctx, _as_found(kind, task), properties)
        case verb:
            await getattr(kind, verb)(ctx, properties)
            return None
