"""One attempt to reach a hook by HTTP, and the signature that a queue's messages carry too."""

import asyncio
import re
from collections.abc import Callable, Collection, Sequence
from datetime import UTC, datetime
from http import HTTPStatus
from typing import TYPE_CHECKING, Literal

from pydantic import ValidationError
from pydantic_core import from_json

from stackroll.errors import StackrollError
from stackroll_schemas.amqp import CLOUDEVENTS_JSON
from stackroll_schemas.gates import Verdict

if TYPE_CHECKING:
    import httpx

WEBHOOK_SECONDS = 30
MAX_ANSWER_BYTES = 1 << 20
MAX_SHOWN_REASON = 1000
_MAX_RETRY_AFTER = 60
_NOT_NOW = (408, 429, 502, 503, 504)
"""What a hook that is overloaded answers, or the proxy in front of one that is down."""

Trouble = Literal["busy", "down", "rejected", "final"]
"""The hook is at work on the message, cannot be reached, did not take it, or never will."""


class Undelivered(StackrollError):
    """The hook is not done with the message. The reason never holds the URL, which may be secret."""

    def __init__(self, reason: str, trouble: Trouble, retry_after: float | None = None) -> None:
        super().__init__(reason)
        self.trouble, self.retry_after = trouble, retry_after


def may_call(url: str, patterns: Collection[str]) -> bool:
    """A pattern is a host, or a host and a port, in which * stands for any text."""
    import httpx

    try:
        parts = httpx.URL(url)  # The parser that the call will use, so that both see the same host.
    except (httpx.InvalidURL, UnicodeError):
        return False
    host = parts.raw_host.decode().lower()
    if ":" in host and "%" in host:  # An IPv6 zone is free text, which could end like any pattern.
        return False
    written = f"[{host}]" if ":" in host else host
    names = (host, written, f"{written}:{parts.port or (443 if parts.scheme == 'https' else 80)}")
    shapes = [re.escape(pattern.lower()).replace(r"\*", ".*") for pattern in patterns]
    return any(re.fullmatch(shape, name) for shape in shapes for name in names)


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
    """All projects share it, so it keeps no cookies, and slow hooks cannot use up its connections."""
    from http.cookiejar import CookieJar, DefaultCookiePolicy

    import httpx

    return httpx.AsyncClient(
        follow_redirects=False,
        timeout=None,
        limits=httpx.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=2),
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
        headers={"user-agent": "stackroll", "content-type": CLOUDEVENTS_JSON, "accept-encoding": "identity"},
    )


async def post(client: "httpx.AsyncClient", url: str, body: bytes, headers: dict[str, str]) -> bytes:
    """Gives the body of a 200, and nothing for any other success."""
    import httpx

    answer = bytearray()
    try:
        async with (
            asyncio.timeout(WEBHOOK_SECONDS),
            client.stream("POST", url, content=body, headers=headers) as reply,
        ):
            _check_status(reply)
            async for chunk in reply.aiter_raw():
                answer += chunk
                if len(answer) > MAX_ANSWER_BYTES:
                    raise Undelivered(f"its answer is longer than {MAX_ANSWER_BYTES} bytes", "rejected")
    except TimeoutError:
        raise Undelivered(f"it did not answer in {WEBHOOK_SECONDS} s", "down") from None
    except (httpx.ConnectError, httpx.ProxyError) as error:
        problem = "its TLS certificate is not trusted" if "CERTIFICATE_VERIFY" in str(error) else None
        raise Undelivered(problem or "no connection to it could be made", "down") from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise Undelivered(f"it gave no HTTP answer ({type(error).__name__})", "rejected") from None
    return bytes(answer) if reply.status_code == HTTPStatus.OK else b""


def _check_status(reply: "httpx.Response") -> None:
    status, stated = reply.status_code, reply.headers.get("retry-after", "")
    retry_after = min(int(stated), _MAX_RETRY_AFTER) if re.fullmatch(r"[0-9]{1,9}", stated) else None
    if status == HTTPStatus.ACCEPTED and retry_after is not None:
        raise Undelivered("it is still at work", "busy", retry_after)
    if not reply.is_success:
        trouble: Trouble = (
            "final" if status == HTTPStatus.GONE else "down" if status in _NOT_NOW else "rejected"
        )
        remark = ", and redirects are not followed" if reply.is_redirect else ""
        if status == HTTPStatus.UNAUTHORIZED:
            remark = "; does it have the secret that `stackroll hook secret` prints for this project?"
        raise Undelivered(f"it answered HTTP {status}{remark}", trouble, retry_after)


def verdict_in(answer: bytes, mask: Callable[[str], str]) -> Verdict | None:
    """None means that the hook will answer later."""
    try:
        data = from_json(answer)
    except ValueError:
        return None
    if not isinstance(data, dict) or data.get("verdict") is None:
        return None
    # Masked before it is cut, or the cut could leave part of a secret.
    reason = mask(str(data.get("reason") or ""))[:MAX_SHOWN_REASON]
    try:
        return Verdict.model_validate(data | {"reason": reason})
    except ValidationError as error:
        first = error.errors()[0]
        raise Undelivered(f"its answer has a bad {first['loc'][0]!r}: {first['msg']}", "rejected") from None
