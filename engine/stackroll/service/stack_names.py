"""The answer to a name that no stack has."""

from stackroll.aside import LARGE_STACK, aside_if
from stackroll.errors import Refused, suggest
from stackroll.store.queries import Queries


async def no_such_stack(queries: Queries, project: str, name: str) -> Refused:
    """Its hint tells nothing of other projects."""
    others = [other for other in await queries.stack_names(project) if other != name]
    hint = await aside_if(len(others) > LARGE_STACK, suggest, name, others)
    return Refused(f"there is no stack {name!r:.200}{f'; {hint}' if hint else ''}", "not_found")
