"""Waits for a condition. The limits only keep a broken test from hanging."""

import asyncio
import inspect
import socket
import time


def wait_until(condition, what="the condition", timeout=60, pause=0.02):
    deadline = time.monotonic() + timeout
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
    return found


async def eventually(condition, what="the condition", timeout=60):
    deadline = time.monotonic() + timeout
    while not (found := await result if inspect.isawaitable(result := condition()) else result):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        await asyncio.sleep(0.01)
    return found


def free_port():
    """Left in TIME_WAIT, so that the kernel gives it to nobody else before its server binds it."""
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()):
        listener.accept()[0].close()
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
