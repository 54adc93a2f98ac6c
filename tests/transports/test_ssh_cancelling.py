"""A cancellation that comes just as an attempt to connect ends."""

import asyncio
import time
from contextlib import suppress

import pytest

from stackroll_workers.software import ssh
from stackroll_workers.software.shell import Unreachable


async def test_a_refusal_that_comes_with_the_deadline_is_not_tried_again(monkeypatch):
    attempts = []

    async def refused_as_time_runs_out(url):
        attempts.append(url)
        assert len(attempts) == 1, "it goes on with no deadline"
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        raise ConnectionRefusedError

    monkeypatch.setattr(ssh, "log_in", refused_as_time_runs_out)
    with pytest.raises(Unreachable, match="timed out"):
        await ssh.Connections().shell("ssh://127.0.0.1", time.time(), b"")
