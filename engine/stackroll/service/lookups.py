"""Asks the cloud, as the caller, whether it has what the parameters' custom constraints name."""

import asyncio
from collections.abc import Iterable

from stackroll.service.cloud_errors import asking_the_cloud
from stackroll.template.cloud_names import CloudName
from stackroll.template.document import Problems
from stackroll_workers.openstack.client import Cloud, cloud_of
from stackroll_workers.openstack.credentials import Login
from stackroll_workers.openstack.errors import Forbidden
from stackroll_workers.openstack.lookups import FINDERS
from stackroll_workers.resource_type import PermanentError

_MAX_MISSES = 10
"""Of one kind, after which no more are asked for. So the work is bounded by what the cloud has."""


async def refuse_missing(login: Login, names: Iterable[CloudName]) -> None:
    by_kind: dict[str, dict[str, CloudName]] = {}
    for name in names:
        if name.constraint.name in FINDERS:
            by_kind.setdefault(name.constraint.name, {}).setdefault(name.text, name)
    async with cloud_of(login) as cloud:
        asking = [asyncio.create_task(_misses(cloud, each.values())) for each in by_kind.values()]
        try:
            with asking_the_cloud():
                missed = await asyncio.gather(*asking)
        finally:
            for task in asking:
                task.cancel()
    problems = Problems()
    for misses in missed:
        for name, reason in misses:
            said = f" ({name.constraint.description})" if name.constraint.description else ""
            why = "" if name.secret else f": {reason:.300}"
            problems.error(name.place, f"parameter {name.parameter!r} must {name.constraint.rule}{said}{why}")
    problems.refuse_on_errors()


async def _misses(cloud: Cloud, names: Iterable[CloudName]) -> list[tuple[CloudName, str]]:
    misses: list[tuple[CloudName, str]] = []
    for name in names:
        try:
            await FINDERS[name.constraint.name](cloud, name.text)
        except Forbidden:  # A member may use a project's id, and may not look one up.
            break
        except PermanentError as error:
            misses.append((name, str(error)))
            if len(misses) == _MAX_MISSES:
                break
    return misses
