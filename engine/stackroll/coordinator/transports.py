"""One attempt to reach a hook: by webhook, by queue or by running a command."""

import asyncio
import os
import signal
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from pydantic import ValidationError
from pydantic_core import from_json

from stackroll.errors import StackrollError
from stackroll_schemas.amqp import CLOUDEVENTS_JSON
from stackroll_schemas.gates import Verdict

if TYPE_CHECKING:
    import httpx

WEBHOOK_SECONDS = 30
_MAX_ANSWER_BYTES = 64 * 1024
_MAX_REASON = 1000


class Undelivered(StackrollError):
    """The hook did not take the message. The reason never holds the URL, which may be secret."""

    def __init__(self, reason: str, *, reached: bool = False) -> None:
        super().__init__(reason)
        self.reached = reached


def may_call(url: str, patterns: Collection[str]) -> bool:
    """A pattern is a host, or a host and a port, in which * stands for any text."""
    parts = urlsplit(url)
    host = parts.hostname or ""
    port = parts.port or (443 if parts.scheme == "https" else 80)
    return any(
        fnmatchcase(name, pattern.lower()) for pattern in patterns for name in (host, f"{host}:{port}")
    )


def signed_headers(message_id: str, body: bytes, secrets: Sequence[str]) -> dict[str, str]:
    """As Standard Webhooks has them. Each attempt is signed anew."""
    from standardwebhooks import Webhook

    now = datetime.now(UTC)
    return {
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": " ".join(
            Webhook(secret).sign(message_id, now, body.decode()) for secret in secrets
        ),
    }


def webhook_client() -> "httpx.AsyncClient":
    import httpx

    return httpx.AsyncClient(follow_redirects=False, timeout=WEBHOOK_SECONDS)


async def post(client: "httpx.AsyncClient", url: str, body: bytes, headers: dict[str, str]) -> Verdict | None:
    """None means that the hook will answer later."""
    import httpx

    headers = headers | {"content-type": CLOUDEVENTS_JSON, "accept-encoding": "identity"}
    answer = b""
    try:
        async with (
            asyncio.timeout(WEBHOOK_SECONDS),
            client.stream("POST", url, content=body, headers=headers) as reply,
        ):
            async for chunk in reply.aiter_raw():
                if len(answer := answer + chunk) > _MAX_ANSWER_BYTES:
                    break
    except (httpx.HTTPError, httpx.InvalidURL, TimeoutError) as error:
        raise Undelivered(type(error).__name__) from None
    if not reply.is_success:
        raise Undelivered(f"it answered HTTP {reply.status_code}", reached=True)
    return _verdict_in(answer) if reply.status_code == httpx.codes.OK else None


def _verdict_in(answer: bytes) -> Verdict | None:
    try:
        data = from_json(answer)
    except ValueError:
        return None
    if not isinstance(data, dict) or data.get("verdict") is None:
        return None
    try:
        return Verdict.model_validate(data | {"reason": str(data.get("reason") or "")[:_MAX_REASON]})
    except ValidationError:
        raise Undelivered("its verdict is not approve, abort or wait", reached=True) from None


async def run_command(argv: Sequence[str], body: bytes, event_type: str) -> Verdict:
    """Exit 0 approves, and anything else aborts. The end of the output is the reason."""
    env = {name: text for name, text in os.environ.items() if not name.startswith("STACKROLL_")}
    try:
        process = await asyncio.create_subprocess_exec(
            *argv,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            env=env | {"STACKROLL_EVENT": event_type},
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        return Verdict(
            verdict="abort", reason=f"the command could not start: {getattr(error, 'strerror', error)}"
        )
    assert process.stdin
    assert process.stdout
    output = b""
    try:
        with suppress(OSError, RuntimeError):  # It need not read its input.
            process.stdin.write(body + b"\n")
            process.stdin.close()
        while chunk := await process.stdout.read(_MAX_ANSWER_BYTES):
            output = (output + chunk)[-_MAX_ANSWER_BYTES:]
        code = await process.wait()
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
    words = output.decode(errors="replace").strip()
    reason = f"exit code {code}{': ' if words else ''}{words}" if code else words
    return Verdict.model_construct(verdict="abort" if code else "approve", reason=reason, retry_in=None)
