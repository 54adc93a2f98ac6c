"""Waiting for a service to finish what it has accepted. The task's deadline ends any wait."""

from collections.abc import Iterator

FIRST_PAUSE_SECONDS = 0.2
LONGEST_PAUSE_SECONDS = 5.0


def pauses() -> Iterator[float]:
    """The seconds between one look and the next, without end."""
    pause = FIRST_PAUSE_SECONDS
    while True:
        yield pause
        pause = min(pause * 1.4, LONGEST_PAUSE_SECONDS)
