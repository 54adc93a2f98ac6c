"""The routes that the dashboard reads."""

from typing import Annotated

from fastapi import Query, Response

from stackroll.api.common import answer
from stackroll.api.native.common import NativeSession, native_router
from stackroll.service.watching.board import board
from stackroll.service.watching.changes import changes
from stackroll.service.watching.graph import graph
from stackroll.service.watching.overview import overview
from stackroll.service.watching.placement import placement
from stackroll.service.watching.resources import contents, resource_detail
from stackroll.service.watching.rollouts import rollout
from stackroll.service.watching.timeline import Only, timeline
from stackroll_schemas import watching

router = native_router("watching")

_NO_NUL = r"^[^\x00]*$"
Offset = Annotated[int, Query(ge=0, description="How many to skip.")]
Before = Annotated[int | None, Query(ge=0, le=2**62, description="An earlier answer's `earlier`.")]
Inside = Annotated[str, Query(pattern=_NO_NUL, description="A resource's path. Without it, the whole stack.")]


@router.get("/views/caller", response_model=watching.CallerView)
async def show_caller(session: NativeSession) -> Response:
    """Whom the token stands for."""
    return answer(watching.CallerView.model_validate(session.caller, from_attributes=True))


@router.get("/views/board", response_model=watching.Board)
async def show_board(
    session: NativeSession, search: str = "", state: watching.StackState | None = None, offset: Offset = 0
) -> Response:
    """The stacks, the most urgent first, and the gates that wait for a person."""
    return answer(await board(session, search, state, offset))


@router.get("/views/stacks/{stack}/overview", response_model=watching.Overview)
async def show_overview(session: NativeSession, stack: str) -> Response:
    """What is happening, what it waits for, and what failed first."""
    return answer(await overview(session, stack))


@router.get("/views/stacks/{stack}/graph", response_model=watching.Graph | None)
async def show_graph(session: NativeSession, stack: str, inside: Inside = "") -> Response:
    """One template's dependencies, laid out. Null for a group, and for a template too large to draw."""
    return answer(await graph(session, stack, inside))


@router.get("/views/stacks/{stack}/contents", response_model=watching.Contents)
async def list_contents(
    session: NativeSession,
    stack: str,
    inside: Inside = "",
    deep: Annotated[bool, Query(description="At every depth.")] = False,
    search: Annotated[str, Query(description="A part of a path or a type.")] = "",
    type: str | None = None,
    state: watching.State | None = None,
    offset: Offset = 0,
) -> Response:
    """What is directly inside a path."""
    return answer(
        await contents(
            session, stack, inside, deep=deep, search=search, type=type, state=state, offset=offset
        )
    )


@router.get("/views/stacks/{stack}/resource", response_model=watching.ResourceDetail)
async def show_resource(
    session: NativeSession, stack: str, path: Annotated[str, Query(pattern=_NO_NUL)]
) -> Response:
    """Secrets are masked for every role."""
    return answer(await resource_detail(session, stack, path))


@router.get("/views/stacks/{stack}/rollout", response_model=watching.RolloutView | None)
async def show_rollout(
    session: NativeSession,
    stack: str,
    before: Before = None,
    offset: Annotated[
        int | None, Query(ge=0, description="By default, to just before the latest batch.")
    ] = None,
) -> Response:
    """The last operation that went by batches. Null if there is none, or if its events have expired."""
    return answer(await rollout(session, stack, before, offset))


@router.get("/views/stacks/{stack}/timeline", response_model=watching.Timeline)
async def show_timeline(
    session: NativeSession, stack: str, before: Before = None, only: Only | None = None, inside: Inside = ""
) -> Response:
    """Events, the latest first."""
    return answer(await timeline(session, stack, before, only, inside))


@router.get("/views/stacks/{stack}/placement", response_model=watching.PlacementView)
async def show_placement(
    session: NativeSession, stack: str, by: str | None = None, offset: Offset = 0
) -> Response:
    """The servers by host, and the hosts by a level of the topology: `rack`, if they have it."""
    return answer(await placement(session, stack, by, offset))


@router.get("/views/stacks/{stack}/changes", response_model=watching.Changes)
async def show_changes(session: NativeSession, stack: str, revision: Annotated[int, Query(ge=1)]) -> Response:
    """How a revision's source differs from that of the last revision to complete before it."""
    return answer(await changes(session, stack, revision))
