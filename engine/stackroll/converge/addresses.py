"""The signed URLs at which guests poll and signal.

Each resource that has any keeps a key of its own in its row. So its URLs outlive a rotation of the
engine's key, which only seals that row anew, and they end when the resource does.
"""

import hmac
import re
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from stackroll_workers.guests.errands import Purpose

NEVER = 0
NO_ADDRESS = "this engine has no address at which an agent can reach it"
HOW_TO_GET_ONE = "run `stackroll serve`, and set STACKROLL_PUBLIC_URL to where they can reach it"

_RENEWALS = 12
"""In the life of a poll URL. Few, since an agent runs its scripts again whenever its metadata changes."""
_TOKEN = re.compile(r"(([0-9a-f-]{28}[0-9a-f]{8})(?:-[0-9]{1,20})?)\.([0-9]{1,12})\.([0-9a-f]{32})")


class Token(NamedTuple):
    """The last part of a URL. It has only characters that a shell and a Mustache template leave alone."""

    subject: str
    """The id of a resource, or of one of its runs."""
    owner: str
    """The id of the resource."""
    expires: int
    signature: str

    @classmethod
    def parse(cls, text: str) -> Self | None:
        found = _TOKEN.fullmatch(text)
        return cls(found[1], found[2], int(found[3]), found[4]) if found else None

    def is_signed_by(self, key: str, purpose: Purpose) -> bool:
        return hmac.compare_digest(self.signature, sign(key, purpose, self.subject, self.expires))


def sign(key: str, purpose: Purpose, subject: str, expires: int) -> str:
    return hmac.digest(key.encode(), f"{purpose} {subject} {expires}".encode(), "sha256").hex()[:32]


@dataclass(frozen=True, slots=True)
class Addresses:
    base: str
    lifetime: float
    secret: bytes = field(repr=False)

    def key_for(self, resource_id: str) -> str:
        return hmac.digest(self.secret, resource_id.encode(), "sha256").hex()

    def url(self, key: str, purpose: Purpose, subject: str, expires: int) -> str:
        return f"{self.base}/guests/{purpose}/{subject}.{expires}.{sign(key, purpose, subject, expires)}"

    def expiry(self, issued_at: float) -> int:
        """It moves in steps, so that polls in between are answered alike."""
        step = self.lifetime / _RENEWALS
        return int((issued_at // step + 1) * step + self.lifetime)

    def poll_url(self, key: str, server: str, now: float) -> str:
        return self.url(key, "metadata", server, self.expiry(now))
