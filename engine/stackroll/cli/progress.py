"""Shows a job's events as they come: a live summary on a terminal, and plain lines in a pipe."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import TYPE_CHECKING

from stackroll.cli.narration import batch_name, narrate, stamped
from stackroll.cli.printing import plain
from stackroll_schemas.events import Event

if TYPE_CHECKING:
    from rich.console import RenderableType

_SHOWN_RUNNING = 8
_LISTED_RESOURCES = 200
"""Past this many, a terminal counts the resources that complete and does not list them."""
_COLOURS = {"failed": "red", "aborted": "red", "expired": "red", "held": "yellow", "approved": "green"}


class Lines:
    def show(self, events: list[Event]) -> None:
        sys.stderr.write("".join(f"{plain(stamped(event))}\n" for event in events))
        sys.stderr.flush()


class Summary(Lines):
    def __init__(self) -> None:
        from rich.console import Console
        from rich.live import Live
        from rich.spinner import Spinner

        self._began, self._done, self._failed = time.monotonic(), 0, 0
        self._running: dict[str, str] = {}
        self._rollouts: dict[str, str] = {}
        self._spinner = Spinner("dots")
        self.live = Live(console=Console(stderr=True), get_renderable=self._render, transient=True)

    def show(self, events: list[Event]) -> None:
        from rich.text import Text

        lines = [event for event in events if self._note(event)]
        styled = (
            Text(plain(stamped(event)), _COLOURS.get(event.kind.partition(".")[2], "")) for event in lines
        )
        if lines:
            self.live.console.print(Text("\n").join(styled))

    def _note(self, event: Event) -> bool:
        """Whether the event deserves a line of its own."""
        data, path = event.data, event.subject or ""
        if event.kind == "resource.started":
            if data["kind"] == "leaf":
                self._running[path] = data["action"].lower()
            return False
        if event.kind in ("resource.completed", "resource.failed"):
            self._running.pop(path, None)
            self._failed += event.kind == "resource.failed"
            self._done += event.kind == "resource.completed"
            return event.kind == "resource.failed" or self._done <= _LISTED_RESOURCES
        if event.kind == "batch.closed":
            self._rollouts.pop(data["policy"], None)
        elif "policy" in data:
            self._rollouts[data["policy"]] = (
                narrate(event) if event.kind == "gate.opened" else batch_name(data)
            )
        return True

    def _render(self) -> "RenderableType":
        from rich.console import Group
        from rich.text import Text

        running, rollouts = dict(self._running), list(self._rollouts.values())
        failed = f", {self._failed} failed" if self._failed else ""
        self._spinner.update(
            text=Text(
                f"{self._done} done, {len(running)} running{failed}  {time.monotonic() - self._began:.0f} s"
            )
        )
        lines = [
            *rollouts[:_SHOWN_RUNNING],
            *(f"{verb} {path}" for path, verb in islice(running.items(), _SHOWN_RUNNING)),
        ]
        return Group(self._spinner, *(Text(f"  {plain(line)}", "dim", no_wrap=True) for line in lines))


@contextmanager
def progress_display() -> Iterator[Lines]:
    if sys.stderr.isatty():
        summary = Summary()
        with summary.live:
            yield summary
    else:
        yield Lines()
