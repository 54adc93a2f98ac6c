"""What is happening to a stack, what it waits for, and what went wrong."""

from stackroll.aside import LARGE_STACK, aside_if
from stackroll.service.session import Session
from stackroll.service.views import stack_detail
from stackroll.service.watching.board import awaits_person, gate_cards, open_gates, state_of
from stackroll.service.watching.paging import page_of
from stackroll.service.watching.tree import Tree, own_state
from stackroll_schemas.watching import Overview, Rolling

_FAILURES, _POOLS = 3, 5


async def overview(session: Session, stack: str) -> Overview:
    found = await session.find(stack)
    resources = await session.queries.resources(found.ref.id, with_root=True)
    gates = await open_gates(session, found.ref.id)
    attended, running = await session.is_attended(found), found.header.running
    detail, tree = await aside_if(
        len(resources) > LARGE_STACK,
        lambda: (stack_detail(found, resources, [], attended=attended), Tree(resources)),
    )
    drifted = [r for r in tree.resources if r.drifted and own_state(r) == "drifted"]
    failed = sorted(
        (r for r in tree.resources if r.broken and own_state(r) == "failed"), key=lambda r: r.updated_at
    )
    asking = next((gate.name for _, gate in gates if awaits_person(gate)), None)
    return Overview(
        **dict(detail),
        state=state_of(detail, asks=asking is not None),
        gate=asking,
        tally=tree.tallies[""],
        rolling=[
            Rolling(policy=name, batch=at.opened, batches=at.batches, phase=at.phase if at.batch else None)
            for name, at in (running.rollouts.items() if running else ())
        ][:_POOLS],
        gates=await gate_cards(session, gates),
        failures=page_of(failed, tree.tile, _FAILURES),
        drift=page_of(drifted, tree.tile, _FAILURES),
        cause=running.failure or running.cause if running else None,
        stopping=bool(running and running.failure),
    )
