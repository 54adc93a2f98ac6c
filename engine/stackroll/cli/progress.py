"""Shows events as they come: over a live summary on a terminal, and as plain lines in a pipe.

Past a certain number, resources are counted and not listed, so that batches and gates stay in view.
"""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from stackroll.cli.narration import stamped
from stackroll.cli.printing import duration, plain, say
from stackroll.cli.tally import Tally, is_own_failure
from stackroll_schemas.events import Event


class Lines:
    most = {"resource.started": 200, "resource.completed": 200, "resource.failed": 20}
    """How many of each are listed in one operation."""
    look_every = 10.0
    """Seconds between two accounts of how far a busy operation has come."""

    def __init__(self, stream: TextIO, *, with_stack: bool = False, folds: bool = True) -> None:
        self._stream, self._with_stack, self._folds = stream, with_stack, folds
        self._listed: dict[str, Counter[str]] = {}
        self.tallies: dict[str, Tally] = {}
        """By stack id, the operations that are running."""

    def show(self, events: list[Event]) -> None:
        lines = []
        for event in events:
            self._note(event, kind := event.kind)
            if text := self._line(event, kind):
                lines.append((plain(text), kind))
        self._write(lines)

    def notice(self, text: str) -> None:
        say(text)

    def account_for(self, tally: Tally) -> None:
        standing = "; ".join(line.text for line in (tally.counts(), *tally.batches()))
        elapsed = duration(time.time() - tally.began)
        say(f"{time.strftime('%H:%M:%S')}  stack {tally.stack}  after {elapsed}: {standing}")

    @contextmanager
    def paused(self) -> Iterator[None]:
        """While a question is on the screen."""
        yield

    def _note(self, event: Event, kind: str) -> None:
        key, data = event.stackid, event.data
        if kind == "operation.started":
            title = f"{data['action'].lower()}, revision {data['revision']}"
            self.tallies[key] = Tally(event.stack, event.time.timestamp(), title)
        elif kind.startswith("operation."):
            self.tallies.pop(key, None)
            self._listed.pop(key, None)
        elif tally := self.tallies.get(key):
            tally.note(event, kind)

    def _line(self, event: Event, kind: str) -> str | None:
        if self._folds and kind in self.most:
            if not self._is_news(event, kind):
                return None
            if (listed := self._listed.get(event.stackid)) is None:
                listed = self._listed[event.stackid] = Counter()
            listed[kind] += 1
            if (past := listed[kind] - self.most[kind]) > 0:
                others = f"further {kind} events are only counted; see: stackroll events {event.stack}"
                return f"{event.time.astimezone():%H:%M:%S}  ({others})" if past == 1 else None
        return stamped(event, with_stack=self._with_stack)

    def _is_news(self, event: Event, kind: str) -> bool:
        return kind != "resource.failed" or is_own_failure(event.data)

    def _write(self, lines: list[tuple[str, str]]) -> None:
        """Each with the kind of its event."""
        self._stream.write("".join(f"{text}\n" for text, _ in lines))
        self._stream.flush()


@contextmanager
def progress_display(
    stream: TextIO, *, with_stack: bool = False, folds_in_pipe: bool = True
) -> Iterator[Lines]:
    if not stream.isatty():
        yield Lines(stream, with_stack=with_stack, folds=folds_in_pipe)
        return
    from stackroll.cli.summary import Summary

    summary = Summary(stream, with_stack=with_stack)
    summary.start()
    try:
        yield summary
    finally:
        summary.stop()
