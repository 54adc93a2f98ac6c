"""Shows a job's events as they come: a live summary on a terminal, and plain lines in a pipe."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

from stackroll.cli.narration import batch_name, narrate, stamped
from stackroll.cli.printing import plain, say
from stackroll_schemas.events import Event

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.text import Text

_SHOWN_RUNNING = 8
_LISTED_RESOURCES = 200
"""Past this many, a terminal counts the resources that complete and does not list them."""
_COLOURS = {"failed": "red", "aborted": "red", "expired": "red", "held": "yellow", "approved": "green"}


class Lines:
    def show(self, events: list[Event]) -> None:
        sys.stderr.write("".join(f"{plain(stamped(event))}\n" for event in events))
        sys.stderr.flush()

    def notice(self, text: str) -> None:
        say(text)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """While a question is on the screen."""
        yield


class Summary(Lines):
    def __init__(self) -> None:
        from rich.console import Console
        from rich.live import Live
        from rich.spinner import Spinner

        self._began, self._done, self._failed = time.monotonic(), 0, 0
        self._running: dict[str, str] = {}
        self._rollouts: dict[str, str] = {}
        self._spinner = Spinner("dots")
        self._withheld: list[Text] | None = None
        self._console = Console(stderr=True, highlight=False)
        self._new_live = partial(Live, console=self._console, get_renderable=self._render, transient=True)
        self._live = self._new_live()

    def start(self) -> None:
        # A new one each time: one that was stopped would erase as many lines as it last had.
        self._live = self._new_live()
        self._live.start(refresh=True)

    def stop(self) -> None:
        self._live.stop()

    def show(self, events: list[Event]) -> None:
        from rich.text import Text

        noted = (event for event in events if self._note(event))
        self._print([Text(plain(stamped(e)), _COLOURS.get(e.kind.partition(".")[2], "")) for e in noted])

    def notice(self, text: str) -> None:
        from rich.text import Text

        self._print([Text(plain(text), "yellow")])

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.stop()
        withheld: list[Text] = []
        self._withheld = withheld
        try:
            yield
        finally:
            self._withheld = None
            self._print(withheld)
            self.start()

    def _print(self, lines: "list[Text]") -> None:
        from rich.text import Text

        if self._withheld is not None:
            self._withheld += lines
        elif lines:  # The terminal wraps them, so that a command or an id can be copied whole.
            self._console.print(Text("\n").join(lines), soft_wrap=True)

    def _note(self, event: Event) -> bool:
        """Whether the event deserves a line of its own."""
        data, path = event.data, event.subject or ""
        if event.kind == "resource.started":
            if data["kind"] == "leaf":
                self._running[path] = data["action"].lower()
            return False
        if event.kind in ("resource.completed", "resource.failed"):
            self._running.pop(path, None)
            if event.kind == "resource.failed" and data["kind"] != "leaf":
                return False  # It only repeats what went wrong inside.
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
        summary.start()
        try:
            yield summary
        finally:
            summary.stop()
    else:
        yield Lines()
