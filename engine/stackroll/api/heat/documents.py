"""Gives back what a stack was made from."""

from typing import Any

from fastapi import APIRouter, Response

from stackroll.api.common import CallerSession, answer
from stackroll.api.heat.addresses import STACK, NamedLevel
from stackroll.converge.secrecy import shown_properties
from stackroll.service.hiding import MarkedSource, marked_source
from stackroll.service.levels import Level, contents
from stackroll.service.session import Session
from stackroll.template.loader import parse
from stackroll.template.versions import STACKROLL
from stackroll_schemas.values import mask

router = APIRouter(tags=["heat"])


@router.get(STACK + "/template")
async def show_template(session: CallerSession, level: NamedLevel) -> Response:
    """A member gets it as it was written, so that it can be edited and sent again."""
    source, container = await _source(session, level), level.container
    if container is None:
        return answer(session.disclose(source.template))
    if container.type in source.marked_files:
        return answer(session.disclose(source.marked_files[container.type]))
    if container.type in source.files:
        return answer(parse(source.files[container.type], session.engine.settings.limits))
    return answer(await _template_of_members(session, level))


@router.get(STACK + "/environment")
async def show_environment(session: CallerSession, level: NamedLevel) -> Response:
    environment = (await _source(session, level)).environment
    return answer(
        mask(environment | {"parameters": level.container.properties} if level.container else environment)
    )


@router.get(STACK + "/files")
async def show_files(session: CallerSession, level: NamedLevel) -> Response:
    """For members only: any file may be what `get_file` passes to a hidden parameter."""
    session.caller.require("member", "read a stack's files")
    return answer((await _source(session, level)).masked_files)


async def _source(session: Session, level: Level) -> MarkedSource:
    return await marked_source(session.engine, await session.queries.source(level.root.id, level.revision))


async def _template_of_members(session: Session, level: Level) -> dict[str, Any]:
    members = {
        member.name: {"type": member.declared_type, "properties": shown_properties(member)}
        for member in await contents(session, level)
    }
    return {"heat_template_version": STACKROLL, "resources": members}
