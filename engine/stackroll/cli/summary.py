"""The live summary that a terminal keeps under the events."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import TextIO

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from stackroll.cli.printing import duration, plain
from stackroll.cli.progress import Lines
from stackroll.cli.tally import Line, Tally
from stackroll_schemas.events import Event

_BAR = 20
_SHOWN_STACKS = 3
_STYLES = {
    "operation.started": "bold",
    "operation.completed": "bold green",
    "operation.failed": "bold red",
    "resource.completed": "dim",
    "resource.failed": "red",
    "batch.started": "cyan",
    "gate.approved": "green",
    "gate.aborted": "red",
    "gate.expired": "red",
    "rollout.held": "yellow",
    "rollout.paused": "yellow",
    "drift.found": "yellow",
    "notice": "yellow",
}


class Summary(Lines):
    most = {"resource.started": 0, "resource.completed": 30, "resource.failed": 10}
    look_every = 0.5

    def __init__(self, stream: TextIO, *, with_stack: bool) -> None:
        super().__init__(stream, with_stack=with_stack)
        self._console = Console(file=stream, highlight=False)
        self._spinner = Spinner("dots")
        self._withheld: list[tuple[str, str]] | None = None
        self._counting = threading.Lock()  # Rich draws from a thread of its own.

    def start(self) -> None:
        # A new one each time: one that was stopped would erase as many lines as it last had.
        self._live = Live(console=self._console, get_renderable=self._render, transient=True)
        self._live.start(refresh=True)

    def stop(self) -> None:
        self._live.stop()

    def notice(self, text: str) -> None:
        self._write([(plain(text), "notice")])

    def account_for(self, tally: Tally) -> None:
        """It is on the screen all the time."""

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.stop()
        self._withheld = withheld = list[tuple[str, str]]()
        try:
            yield
        finally:
            self._withheld = None
            self._write(withheld)
            self.start()

    def _note(self, event: Event, kind: str) -> None:
        with self._counting:
            super()._note(event, kind)

    def _is_news(self, event: Event, kind: str) -> bool:
        return kind != "resource.started" and super()._is_news(event, kind)

    def _write(self, lines: list[tuple[str, str]]) -> None:
        if self._withheld is not None:
            self._withheld += lines
        elif lines:  # The terminal wraps them, so that a command or an id can be copied whole.
            styled = (Text(text, _STYLES.get(kind, "")) for text, kind in lines)
            self._console.print(Text("\n").join(styled), soft_wrap=True)

    def _render(self) -> RenderableType:
        now, parts = time.time(), list[RenderableType]()
        with self._counting:
            for tally in islice(self.tallies.values(), _SHOWN_STACKS):
                title = f" {tally.stack}  {tally.title}  {duration(now - tally.began)}"
                parts.append(Text.assemble(str(self._spinner.render(now)), Text(plain(title), "bold")))
                parts += [_draw(line, "") for line in (*tally.batches(), tally.counts())]
                parts += [_draw(line, "yellow" if line.needs_person else "dim") for line in tally.waits(now)]
            if (others := len(self.tallies) - _SHOWN_STACKS) > 0:
                parts.append(Text(f"  and {others} more stacks", "dim"))
        return Group(*parts)


def _draw(line: Line, style: str) -> Text:
    drawn = Text("  ", no_wrap=True, overflow="ellipsis")
    if line.share is not None:
        filled = int(line.share * _BAR)
        drawn.append("█" * filled, "green").append("░" * (_BAR - filled) + " ", "dim")
    return drawn.append(plain(line.text).replace("\n", " "), style)
