"""Waiting for a service to finish what it has accepted. The task's deadline ends any wait."""

import math
from collections.abc import Iterator

FIRST_PAUSE_SECONDS = 0.2
LONGEST_PAUSE_SECONDS = 5.0
DETACH_SECONDS = 300.0
"""Nova does not say when a guest refuses to let go of a device."""


def pauses(seconds: float = math.inf) -> Iterator[float]:
    """The seconds between one look and the next, until they add up to `seconds`."""
    pause = FIRST_PAUSE_SECONDS
    while seconds > 0:
        yield pause
        seconds -= pause
        pause = min(pause * 1.4, LONGEST_PAUSE_SECONDS)
