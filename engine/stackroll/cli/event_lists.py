"""What `events` prints. In a pipe that is always every event, one to a line."""

import sys

from stackroll.cli.lookout import keep_lookout
from stackroll.cli.narration import stamped
from stackroll.cli.printing import plain
from stackroll.cli.progress import progress_display
from stackroll.client import Backend
from stackroll.racing import first_of
from stackroll_schemas.events import EventFilter


async def print_events(
    backend: Backend, stack: str | None, only: EventFilter, *, follow: bool, as_json: bool
) -> None:
    async for page in backend.event_pages(stack, 0, follow=follow, only=only):
        for _, event in page:
            if as_json:
                sys.stdout.buffer.write(event.encode() + b"\n")
            else:
                print(plain(stamped(event, with_stack=not stack)))
        sys.stdout.flush()


async def follow_with_progress(backend: Backend, stack: str | None) -> None:
    with progress_display(sys.stdout, with_stack=not stack, folds_in_pipe=False) as display:

        async def follow() -> None:
            async for page in backend.event_pages(stack, 0, follow=True):
                display.show([event for _, event in page])

        await first_of(follow(), keep_lookout(backend, display))
