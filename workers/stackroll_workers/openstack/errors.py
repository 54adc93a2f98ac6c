"""What the services answer when they refuse, in one shape."""

import re
from typing import Any

from stackroll_workers.resource_type import PermanentError, TemporaryError

_MARKUP = r"</?(br|html|head|body|title|h1|p)\b[^>]*>"
_QUOTA = re.compile(r"quota (has been met|exceeded)|exceeds? .*quota|LimitExceeded|Maximum number of", re.I)
_BUSY = re.compile(r"while it is in (task_state|vm_state building)|is immutable|Invalid state PENDING_")
"""How Nova and Octavia say that the object is in the middle of something else."""
_OWN_404 = {
    "Nova": "itemNotFound",
    "Cinder": "itemNotFound",
    "Neutron": "NeutronError",
    "Octavia": "faultstring",
}
"""Of the services in which objects are made."""


class CloudError(PermanentError):
    """A service refused a request."""

    def __init__(self, message: str, status: int = 0, kind: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.kind = kind
        """The service's own name for the error, such as Neutron's `PortInUse`."""


class NotFound(CloudError):
    pass


class Forbidden(CloudError):
    pass


class Conflict(CloudError):
    def may_pass(self, method: str) -> bool:
        """What uses an object can outlast its own deletion by a moment, as a server's port does."""
        letting_go = method == "DELETE" or self.kind.startswith("Router")  # A router does so by PUT.
        return bool(_BUSY.search(str(self))) or (letting_go and "InUse" in self.kind)


class QuotaExceeded(CloudError):
    pass


class Unavailable(TemporaryError):
    """The service did not act on the request, and may later."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Unanswered(TemporaryError):
    """The request was sent, and nobody knows whether it took effect."""


def refusal(service: str, status: int, body: Any, retry_after: float | None) -> Exception:
    kind, said = _explanation(body)
    message = f"{service} answered {status}: {said}" if said else f"{service} answered {status}"
    # Neutron says it with 409, Nova and Octavia with 403, and Cinder with 413 and a Retry-After.
    if kind == "OverQuota" or (status in (403, 413) and _QUOTA.search(said)):
        return QuotaExceeded(f"the project's quota is used up: {message}", status, kind)
    if status == 404 and not _is_about_an_object(service, body):
        return Unavailable(f"{message} (not in its own words: is its address right?)")
    is_rate_limit = status in (408, 429) or (status == 413 and retry_after)
    if is_rate_limit or (status == 503 and not kind.endswith("Available")):
        return Unavailable(message, retry_after)
    if status in (500, 502, 504):
        return Unanswered(message)
    return {403: Forbidden, 404: NotFound, 409: Conflict}.get(status, CloudError)(message, status, kind)


def _is_about_an_object(service: str, body: Any) -> bool:
    """A proxy with no route answers 404 too. To take that for "gone" would orphan or replace what exists."""
    key = _OWN_404.get(service)
    return key is None or (isinstance(body, dict) and key in body)


def _explanation(body: Any) -> tuple[str, str]:
    """The error's name and its message. Each service wraps them in its own way."""
    match body:
        case {"NeutronError": {"type": str(kind), "message": str(message)}}:
            pass
        case {"faultstring": str(message)} | {"message": str(message)} | {"NeutronError": str(message)}:
            kind = ""
        case {"errors": [{"detail": str(message)} as first, *_]}:
            kind = str(first.get("code", ""))
        case dict() if len(body) == 1 and isinstance(inner := next(iter(body.values())), dict):
            kind, message = next(iter(body)), str(inner.get("message", ""))
        case _:
            kind, message = "", " ".join(re.sub(_MARKUP, " ", body).split()) if isinstance(body, str) else ""
    return kind, message
