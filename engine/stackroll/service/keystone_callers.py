"""Who a Keystone token stands for."""

import asyncio
import hashlib
import re
import time
from collections import OrderedDict
from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from stackroll.errors import Refused
from stackroll.service.access import Caller
from stackroll.service.cloud_errors import asking_the_cloud
from stackroll.service.engine import Engine
from stackroll.service.gateway import Identify
from stackroll_schemas.base import PROJECT_PATTERN
from stackroll_schemas.views import Role
from stackroll_workers.openstack import keystone
from stackroll_workers.openstack.credentials import Login

REMEMBERED_SECONDS = 30.0
"""For so long a token that was revoked may still be taken."""
_MAX_REMEMBERED = 4096
_TOKEN = re.compile(r"[!-~]{1,8192}")

_GRANTED_BY: dict[Role, set[str]] = {
    "member": {"admin", "manager", "member", "_member_", "heat_stack_owner"},
    "approver": {"stackroll_approver"},
    "reader": {"reader"},
}


class _Remembered(NamedTuple):
    caller: Caller
    until: float


class KeystoneCallers:
    def __init__(self, service: Login, admin_projects: Collection[str]) -> None:
        self._service, self._admin_projects = service, admin_projects
        self._remembered: OrderedDict[bytes, _Remembered] = OrderedDict()
        self._turns = asyncio.Semaphore(16)

    async def identify(self, token: str) -> Caller:
        key = hashlib.sha256(token.encode(errors="replace")).digest()
        if not (caller := self._recall(key)):
            async with self._turns:  # Requests often come in a burst with one token.
                caller = self._recall(key) or await self._validate(token, key)
        return caller

    def _recall(self, key: bytes) -> Caller | None:
        known = self._remembered.get(key)
        return known.caller if known and time.time() < known.until else None

    async def _validate(self, token: str, key: bytes) -> Caller:
        with asking_the_cloud():
            body = await keystone.validate(self._service, token) if _TOKEN.fullmatch(token) else None
        if body is None:
            raise Refused("Keystone does not know the token: it may have expired", "unauthorized")
        described = body["token"]
        project = described.get("project", {}).get("id", "")
        if not re.fullmatch(PROJECT_PATTERN, project):
            raise Refused("the Keystone token must be scoped to a project", "forbidden")
        role = role_of(described, self._admin_projects)
        caller = Caller(project, role, described["user"]["name"], login=self._service.bearing(token, body))
        expiry = datetime.fromisoformat(described["expires_at"]).timestamp()
        self._remembered[key] = _Remembered(caller, min(expiry, time.time() + REMEMBERED_SECONDS))
        self._remembered.move_to_end(key)
        if len(self._remembered) > _MAX_REMEMBERED:
            self._remembered.popitem(last=False)
        return caller


async def keystone_of(engine: Engine) -> Identify | None:
    """If the server takes Keystone's tokens. It signs in now, so that wrong credentials stop its start."""
    if not engine.settings.keystone:
        return None
    with asking_the_cloud():
        service = await engine.credentials.own()
        await service.endpoint("identity")
    if not service.may_be_trustee:
        raise Refused("--keystone needs a user's password: an application credential cannot act by a trust")
    return KeystoneCallers(service, engine.settings.keystone_admin_projects).identify


def role_of(token: Mapping[str, Any], admin_projects: Collection[str]) -> Role:
    """Our admin rules the inventory of every project, so being the admin of just any project is not enough.

    Keystone states `is_admin_project` only if its operator has named one. Here silence does not mean yes.
    """
    roles = {role["name"].lower() for role in token.get("roles", ())}
    if "heat_stack_user" in roles:
        raise Refused("a guest's Keystone user, with the role heat_stack_user, has no access", "forbidden")
    if "admin" in roles and (token.get("is_admin_project") or token["project"]["id"] in admin_projects):
        return "admin"
    for role, granting in _GRANTED_BY.items():
        if roles & granting:
            return role
    raise Refused("it takes one of the Keystone roles member, stackroll_approver and reader", "forbidden")
