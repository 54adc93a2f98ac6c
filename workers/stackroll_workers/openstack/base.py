"""The base of the types that stand for one object in a service's collection.

A type gives its `collection`, its `mark` and a model whose fields are annotated as in `fields`.
Where a service is irregular, it overrides one of the steps that follow the verbs.
"""

import asyncio
import time
from collections.abc import Mapping, Set
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, ClassVar

from stackroll_workers.openstack import fields
from stackroll_workers.openstack.client import PATIENCE_SECONDS, Cloud, Json, connect
from stackroll_workers.openstack.collection import Collection
from stackroll_workers.openstack.errors import CloudError, NotFound, Unanswered
from stackroll_workers.openstack.marks import InText, Mark, default_name
from stackroll_workers.openstack.waiting import pauses
from stackroll_workers.resource_type import Context, Done, Drift, Managed, P, PermanentError, PropertyModel

_MAX_REQUESTS = 4
_LISTINGS_PER_CREATE = 20
_TWINS_WITHIN = timedelta(minutes=15)


class CloudObject(Managed[P]):
    collection: ClassVar[Collection]
    mark: ClassVar[Mark] = InText("description")
    status_key: ClassVar[str] = "status"
    busy: ClassVar[Set[str]] = frozenset()
    """The statuses that end by themselves. A type that has any is also waited for until it is gone."""
    broken: ClassVar[Set[str]] = frozenset({"ERROR"})
    name_limit: ClassVar[int] = 255
    can_have_twins: ClassVar[bool] = True
    """False where the service refuses the same request a second time."""
    needs_cloud = True
    read_when_adopted = True
    retried_in_place = True
    mended_after_failed_delete = True

    @classmethod
    def respelled(cls, new: Mapping[str, Any], attributes: Mapping[str, Any]) -> Set[str]:
        """To go from a network's name to its id must not cost a floating IP its address."""
        return fields.ids_held(cls.Properties, new, cls.as_sent(attributes.get("show") or {}))

    @classmethod
    def as_sent(cls, found: Json) -> Json:
        """The object, with the ids of what it refers to under the keys that a create gives them by."""
        return found

    async def create(self, ctx: Context, want: P) -> Done:
        async with connect(ctx) as cloud:
            found = await self.settled(cloud, want, await self._make_once(cloud, ctx, want))
            return await self._done(cloud, ctx, want, await self.complete(cloud, ctx, want, found))

    async def update(self, ctx: Context, have: P, want: P) -> Done:
        async with connect(ctx) as cloud:
            found = await self.settled(cloud, want, await self.existing(cloud, ctx, want), or_broken=True)
            changed = {name for name, value in want if value != getattr(have, name)}
            changed -= fields.ids_held(type(want), dict(want), self.as_sent(found))
            if ctx.task.after_failure:  # Otherwise drift is left alone, since no plan has shown its repair.
                changed |= (await self.drifted(cloud, ctx, want, found)).keys()
            if is_unread(ctx):
                if not _is_own(cloud, have, found):
                    raise PermanentError(f"the {self.collection.noun} belongs to another project")
                await self.adopt(cloud, ctx, have, found)
            try:
                if changed:
                    await self.alter(cloud, ctx, have, want, found, changed)
                found = await self.settled(cloud, want, await self.existing(cloud, ctx, want))
            except PermanentError as error:
                # A broken object gets one more update, since going back often mends it. Then it is replaced.
                if ctx.task.after_failure and self._is_broken(await self.existing(cloud, ctx, want)):
                    raise Drift(str(error)) from None
                raise
            return await self._done(cloud, ctx, want, found)

    async def delete(self, ctx: Context, have: P) -> None:
        if is_unread(ctx):
            return
        async with connect(ctx) as cloud:
            await self.remove_all(cloud, ctx, have)

    async def check(self, ctx: Context, have: P) -> None:
        async with connect(ctx) as cloud:
            found = await self.existing(cloud, ctx, have)
            if self._is_broken(found):
                raise Drift(f"its status is {found[self.status_key]}")
            if differing := await self.drifted(cloud, ctx, have, found):
                raise Drift(found=differing)

    async def home(self, cloud: Cloud, properties: P) -> Collection:
        """The collection, `within` any parents. NotFound means that the object is gone with its parent."""
        return self.collection

    async def body(self, cloud: Cloud, ctx: Context, want: P, only: Set[str] | None = None) -> Json:
        """What creates the object or, with `only`, what sets those properties."""
        body = await fields.body_of(cloud, want, only)
        if "name" in type(want).model_fields and not body.get("name") and (only is None or "name" in only):
            body["name"] = default_name(ctx, self.name_limit)
        return body

    async def made_earlier(self, cloud: Cloud, ctx: Context, want: P) -> list[Json]:
        """What other attempts to create this incarnation have made."""
        query, listed = self.mark.query(getattr(want, self.mark.field, None), ctx.key), []
        with suppress(NotFound):
            listed = await (await self.home(cloud, want)).list(cloud, **query)
        # Other projects can write a mark too, on what they share or what an administrator lists.
        return [found for found in listed if self.mark.is_on(found, ctx.key) and _is_own(cloud, want, found)]

    async def make(self, cloud: Cloud, ctx: Context, want: P) -> Json:
        body = self.marked(ctx, await self.body(cloud, ctx, want))
        return await (await self.home(cloud, want)).create(cloud, body)

    async def complete(self, cloud: Cloud, ctx: Context, want: P, found: Json) -> Json:
        """Set what the request to create could not, and give the object as it is then. It may run again."""
        return found

    async def adopt(self, cloud: Cloud, ctx: Context, have: P, found: Json) -> None:
        """Take over whatever belongs to an object that something else made."""

    async def alter(
        self, cloud: Cloud, ctx: Context, have: P, want: P, found: Json, changed: Set[str]
    ) -> None:
        if body := fields.cleared(have, want) | await self.body(cloud, ctx, want, changed):
            body = self.marked(ctx, body) if self.mark.field in body else body
            await (await self.home(cloud, want)).update(cloud, found["id"], body)

    async def remove_all(self, cloud: Cloud, ctx: Context, have: P) -> None:
        """The object, and any twin that a lost request made after the retry had finished."""
        is_sought = self.can_have_twins or not ctx.task.physical_id
        marked = await self.made_earlier(cloud, ctx, have) if is_sought else []
        twins = {found["id"] for found in marked if not self.is_copy(ctx, have, found)}
        for object_id in filter(None, twins | {ctx.task.physical_id}):
            await self.remove(cloud, ctx, have, object_id)

    def is_copy(self, ctx: Context, have: P, found: Json) -> bool:
        """Whether an object that has the mark is someone's copy, and not what a request of ours made."""
        ours, theirs = (ctx.task.attributes or {}).get("show", {}).get("created_at"), found.get("created_at")
        if ours and theirs and abs(_time(theirs) - _time(ours)) > _TWINS_WITHIN:
            return True
        if "name" not in type(have).model_fields:
            return False
        asked = dict(have)["name"] or default_name(ctx, self.name_limit)
        return bool((self.unmarked(found)["name"] or "").strip() != asked.strip())

    async def remove(self, cloud: Cloud, ctx: Context, have: P, object_id: str) -> None:
        with suppress(NotFound):
            await (await self.home(cloud, have)).delete(cloud, object_id)
            if self.busy:
                await self.gone(cloud, have, object_id)

    async def read(self, cloud: Cloud, properties: P, object_id: str) -> Json:
        return await (await self.home(cloud, properties)).get(cloud, object_id)

    async def existing(self, cloud: Cloud, ctx: Context, properties: P) -> Json:
        try:
            return await self.read(cloud, properties, ctx.physical_id)
        except NotFound:
            raise Drift.gone() from None

    async def read_after(self, pause: float, cloud: Cloud, properties: P, found: Json) -> Json:
        await asyncio.sleep(pause)
        return await self.read(cloud, properties, found["id"])

    async def drifted(self, cloud: Cloud, ctx: Context, properties: P, found: Json) -> Json:
        return await self.differences(cloud, properties, self.unmarked(found))

    async def differences(self, cloud: Cloud, properties: P, found: Json) -> Json:
        return await fields.differences(cloud, properties, found)

    async def attributes_of(self, cloud: Cloud, ctx: Context, want: P, found: Json) -> Json:
        return {name: found.get(name) for name in self.attributes or ()}

    async def fault(self, cloud: Cloud, found: Json) -> str:
        """Why the object is broken, if the service says."""
        return ""

    def is_busy(self, found: Json) -> bool:
        return found.get(self.status_key) in self.busy

    async def settled(self, cloud: Cloud, properties: P, found: Json, *, or_broken: bool = False) -> Json:
        """The object, once it is no longer busy."""
        waits = pauses()
        while self.is_busy(found):
            found = await self.read_after(next(waits), cloud, properties, found)
        if self._is_broken(found) and not or_broken:
            raise await self.failure(cloud, found)
        return found

    async def gone(self, cloud: Cloud, properties: P, object_id: str) -> None:
        """Wait for a deletion that the service has accepted."""
        with suppress(NotFound):
            found, waits = await self.read(cloud, properties, object_id), pauses()
            while found.get(self.status_key) != "DELETED":
                if self._is_broken(found) and not self.is_busy(found):
                    raise await self.failure(cloud, found)
                found = await self.read_after(next(waits), cloud, properties, found)

    async def failure(self, cloud: Cloud, found: Json) -> PermanentError:
        what, why = f"{self.collection.noun} {found['id']}", await self.fault(cloud, found)
        return PermanentError(f"{what} went to status {found[self.status_key]}{f': {why}' if why else ''}")

    def marked(self, ctx: Context, body: Json) -> Json:
        return body | {self.mark.field: self.mark.added(body.get(self.mark.field), ctx.key)}

    def unmarked(self, found: Json) -> Json:
        value = found.get(self.mark.field)
        return found | {self.mark.field: self.mark.removed(value)} if value else found

    def _is_broken(self, found: Json) -> bool:
        return found.get(self.status_key) in self.broken

    async def _make_once(self, cloud: Cloud, ctx: Context, want: P) -> Json:
        """No service takes an idempotency key, so a request whose sender has died may still be at work."""
        in_doubt, trouble = bool(ctx.task.earlier_hosts), "each request to make it met an earlier one"
        for _ in range(_MAX_REQUESTS):
            earlier = await self._look_for(cloud, ctx, want, patiently=in_doubt)
            try:
                made = earlier[0] if earlier else await self.make(cloud, ctx, want)
            except Unanswered as error:
                in_doubt, trouble = True, str(error)
                continue
            except CloudError:  # The earlier request may just have taken the name, the port or the quota.
                if in_doubt and await self.made_earlier(cloud, ctx, want):
                    continue
                raise
            if not (in_doubt or earlier):
                return made
            with suppress(NotFound):  # An earlier attempt was deleting it as a twin.
                made = await self.settled(cloud, want, made, or_broken=True)
            if len(twins := await self.made_earlier(cloud, ctx, want)) == 1 and twins[0]["id"] == made["id"]:
                return made
            for twin in twins:  # Twins fight over their ports and volumes, so not even the winner is sound.
                await self.remove(cloud, ctx, want, twin["id"])
        raise PermanentError(trouble)

    async def _look_for(self, cloud: Cloud, ctx: Context, want: P, *, patiently: bool) -> list[Json]:
        """The slower the service is to list, the longer an earlier request is given to show."""
        started = time.monotonic()
        found = await self.made_earlier(cloud, ctx, want)
        patience = min(_LISTINGS_PER_CREATE * (time.monotonic() - started), PATIENCE_SECONDS)
        waits = pauses(patience if patiently else 0)
        while not found and (pause := next(waits, None)):
            await asyncio.sleep(pause)
            found = await self.made_earlier(cloud, ctx, want)
        return found

    async def _done(self, cloud: Cloud, ctx: Context, want: P, found: Json) -> Done:
        found = self.unmarked(found)
        return Done(found["id"], {"show": found} | await self.attributes_of(cloud, ctx, want, found))


def is_unread(ctx: Context) -> bool:
    """It was named in an adoption that has not succeeded, so it may be anyone's and is never deleted."""
    return (
        bool(ctx.task.physical_id) and ctx.task.attributes is not None and "show" not in ctx.task.attributes
    )


def _time(text: str) -> datetime:
    """In UTC, whether or not the service says so."""
    return datetime.fromisoformat(text).replace(tzinfo=None)


def _is_own(cloud: Cloud, properties: PropertyModel, found: Json) -> bool:
    """Whether it is in the project that the template names, or else in the stack's."""
    named = getattr(properties, "tenant_id", None) or getattr(properties, "value_specs", {}).get("project_id")
    owners = (found.get(key) for key in ("project_id", "tenant_id", "os-vol-tenant-attr:tenant_id"))
    return next(filter(None, owners), None) in (None, named or cloud.login.project_id)
