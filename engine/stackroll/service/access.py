"""Who is calling, and what they may do."""

import hashlib
import re
import secrets
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import get_args

from stackroll.errors import Refused
from stackroll.store.store import Store
from stackroll_schemas.base import PROJECT_PATTERN, PROJECT_RULE
from stackroll_schemas.views import Role, TokenView
from stackroll_workers.openstack.credentials import Login

DEFAULT_PROJECT = "default"
TOKEN_PREFIX = "sr_"
_RANKS: dict[Role, int] = {role: rank for rank, role in enumerate(get_args(Role))}
_HOW_TO_GET_ONE = "make one on the server's machine with `stackroll token create`, and set STACKROLL_TOKEN"


@dataclass(frozen=True, slots=True)
class Caller:
    project: str
    role: Role
    name: str
    gate: str | None = None
    """For a hook, the one gate that it may answer."""
    login: Login | None = field(default=None, repr=False)
    """For one who came with a Keystone token."""

    @classmethod
    def admin(cls, project: str = DEFAULT_PROJECT, name: str = "admin") -> "Caller":
        return cls(project, "admin", name)

    def has(self, role: Role) -> bool:
        return _RANKS[self.role] >= _RANKS[role]

    def require(self, role: Role, purpose: str) -> None:
        if not self.has(role):
            raise Refused(
                f"it takes the role {role} to {purpose}, and this token has {self.role}", "forbidden"
            )


async def authenticate(store: Store, token: str | None) -> Caller:
    if not token:
        raise Refused(f"this server needs a token; {_HOW_TO_GET_ONE}", "unauthorized")
    found = await store.tokens.find(_digest(token))
    if found is None:
        raise Refused(f"the token is unknown or was revoked; {_HOW_TO_GET_ONE}", "unauthorized")
    return Caller(found.project, found.role, found.name)


async def create_token(store: Store, project: str, role: str, name: str | None) -> tuple[TokenView, str]:
    """The token itself is given only here."""
    if not re.fullmatch(PROJECT_PATTERN, project):
        raise Refused(PROJECT_RULE)
    token, token_id = f"{TOKEN_PREFIX}{secrets.token_urlsafe(32)}", secrets.token_hex(6)
    view = TokenView(
        id=token_id,
        name=name or f"{role}-{token_id}",
        project=project,
        role=role,
        created_at=datetime.now(UTC),
        revoked=False,
    )
    await store.tokens.add(view, _digest(token))
    return view, token


async def revoke_token(store: Store, token_id: str) -> None:
    if not await store.tokens.revoke(token_id):
        raise Refused(f"there is no token with the id {token_id!r}", "not_found")


def _digest(token: str) -> str:
    """A token is 256 random bits, so a fast hash is enough."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
