"""The `hook` decorator, and what it makes."""

import asyncio
import inspect
import os
import signal
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import urlsplit

from stackroll.errors import Refused
from stackroll.hooks.dispatcher import Decide, Dispatcher, Listen
from stackroll.hooks.signatures import Verifier
from stackroll.logs import configure_logging
from stackroll_schemas.amqp import hook_queue

if TYPE_CHECKING:
    from starlette.types import Receive, Scope, Send

Listener = TypeVar("Listener", bound=Listen)


class Hook:
    """A hook service. It is an ASGI application, and `run` serves a queue."""

    def __init__(self, decide: Decide, *, secret: str | None = None) -> None:
        """`secret` is the project's signing secret: by default, STACKROLL_HOOK_SECRET."""
        _require_async(decide)
        self.decide = decide
        """The plain function, for unit tests."""
        self._dispatcher, self._secret = Dispatcher(decide), secret

    def on_closed(self, listener: Listener) -> Listener:
        """Decorates a function to call when a batch is over, however it ended. It is retried if it fails."""
        _require_async(listener)
        self._dispatcher.listeners.append(listener)
        return listener

    async def __call__(self, scope: "Scope", receive: "Receive", send: "Send") -> None:
        from stackroll.hooks.webhook import serve

        await serve(self._dispatcher, lambda: Verifier(self._secret), scope, receive, send)

    async def consume(self, queue: str, *, broker: str | None = None, project: str | None = None) -> None:
        """Answer the gates that have this `queue`, until cancelled.

        The defaults are STACKROLL_BROKER, and STACKROLL_PROJECT or else `default`.
        """
        from stackroll.hooks.consumer import consume

        broker = broker or os.environ.get("STACKROLL_BROKER", "")
        if urlsplit(broker).scheme not in ("amqp", "amqps"):
            raise Refused("a queue hook needs an amqp:// or amqps:// URL in STACKROLL_BROKER")
        project = project or os.environ.get("STACKROLL_PROJECT") or "default"
        await consume(self._dispatcher, Verifier(self._secret), broker, hook_queue(project, queue))

    def run(self, queue: str, *, broker: str | None = None, project: str | None = None) -> None:
        """`consume` as a whole program, which logs to stderr and ends on Ctrl-C or SIGTERM."""

        async def until_signalled() -> None:
            consuming = asyncio.create_task(self.consume(queue, broker=broker, project=project))
            for number in (signal.SIGINT, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(number, consuming.cancel)
            with suppress(asyncio.CancelledError):
                await consuming

        configure_logging("info", as_json=False)
        try:
            asyncio.run(until_signalled())
        except Refused as refusal:
            sys.exit(f"error: {refusal}")


def hook(decide: Decide) -> Hook:
    """Makes a hook service of an async function that takes a `GateQuestion` and returns a `Verdict`."""
    return Hook(decide)


def _require_async(function: object) -> None:
    if not inspect.iscoroutinefunction(function):
        raise TypeError(f"write {getattr(function, '__name__', function)} with `async def`")
