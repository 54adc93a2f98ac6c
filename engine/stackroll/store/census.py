"""What the metrics read of every stack at once."""

from typing import Any, NamedTuple

from pydantic_core import from_json
from sqlalchemy import Connection, select

from stackroll.converge.state import Gate
from stackroll.store.codec import Codec
from stackroll.store.database import Database
from stackroll.store.tables import gates, stacks

_STACKS = select(stacks.c.project, stacks.c.summary, stacks.c.check_at).where(stacks.c.live_name.is_not(None))
_GATES = (
    select(stacks.c.project, gates.c.body)
    .join(gates, gates.c.stack_id == stacks.c.id)
    .where(stacks.c.seat.is_not(None), ~gates.c.finished)
)


class Census(NamedTuple):
    stacks: list[tuple[str, dict[str, Any], float | None]]
    """Each one's project, its summary, and when its next check is due."""
    open_gates: list[tuple[str, Gate]]


async def take_census(database: Database, codec: Codec, project: str | None) -> Census:
    """Of one project, or of all. It reads no resource."""
    chosen = [stacks.c.project == project] if project else []

    def read(connection: Connection) -> Census:
        summaries = [(p, from_json(text), due) for p, text, due in connection.execute(_STACKS.where(*chosen))]
        found = [(p, codec.unpack(Gate, body)) for p, body in connection.execute(_GATES.where(*chosen))]
        return Census(
            [entry for entry in summaries if entry[1]["operation"]],
            [entry for entry in found if entry[1].status == "open"],
        )

    return await database.read(read)
