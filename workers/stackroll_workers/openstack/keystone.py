"""What a server asks of Keystone: whose a token is, and trusts. Someone is waiting, so nothing is retried."""

from collections.abc import Collection
from typing import Any
from urllib.parse import urlencode

import httpx

from stackroll_schemas.values import redact
from stackroll_workers.openstack.credentials import Login
from stackroll_workers.resource_type import PermanentError, TemporaryError

_TIMEOUT = httpx.Timeout(15, connect=5)
_TRUSTS = "OS-TRUST/trusts"


async def validate(service: Login, token: str) -> dict[str, Any] | None:
    """Keystone's description of the token, if it is good. It vouches for itself, which takes no privilege."""
    headers = {"X-Auth-Token": token, "X-Subject-Token": token}
    return await _ask(service, "GET", "auth/tokens", headers, none_if=(401, 404))


async def create_trust(trustor: Login, trustee: Login, job_digest: str) -> str:
    """The trustee may then act as the trustor, in that token's project and with no more than its roles."""
    trust = {
        **_marks(trustor, trustee, job_digest),
        "roles": [{"id": role} for role in trustor.role_ids],
        "impersonation": True,  # Key pairs belong to users, and only a trustor can delete a trust.
    }
    made = await _ask(trustor, "POST", _TRUSTS, await _as(trustor), json={"trust": trust})
    assert made
    return str(made["trust"]["id"])


async def trusts_for(trustor: Login, trustee: Login, job_digest: str) -> set[str]:
    """The ids of those that were made for one job."""
    path = f"{_TRUSTS}?{urlencode({'trustor_user_id': trustor.authority.user_id})}"
    listed, marks = await _ask(trustor, "GET", path, await _as(trustor)), _marks(trustor, trustee, job_digest)
    assert listed
    return {trust["id"] for trust in listed["trusts"] if marks.items() <= trust.items()}


async def has_trust(trustor: Login, trustee: Login, trust_id: str) -> bool:
    found = await _ask(trustor, "GET", _TRUSTS, await _as(trustor), trust_id, none_if=(404,))
    return found is not None and found["trust"]["trustee_user_id"] == trustee.authority.user_id


async def delete_trust(trustor: Login, trust_id: str) -> None:
    """`trustor` may be signed in by the very trust."""
    fresh = await trustor.token(rejected=await trustor.token())  # The last may have been revoked.
    await _ask(trustor, "DELETE", _TRUSTS, {"X-Auth-Token": fresh}, trust_id, none_if=(404,))


def _marks(trustor: Login, trustee: Login, job_digest: str) -> dict[str, str]:
    return {
        "trustor_user_id": trustor.authority.user_id,
        "trustee_user_id": trustee.authority.user_id,
        "project_id": trustor.project_id,
        "stackroll_job": job_digest,  # Keystone keeps a key that it does not know.
    }


async def _as(user: Login) -> dict[str, str]:
    return {"X-Auth-Token": await user.token()}


async def _ask(
    login: Login,
    method: str,
    path: str,
    headers: dict[str, str],
    secret_id: str = "",
    *,
    json: Any = None,
    none_if: Collection[int] = (),
) -> dict[str, Any] | None:
    url = "/".join(filter(None, [await login.endpoint("identity"), path, secret_id]))
    try:
        async with httpx.AsyncClient(verify=login.tls, timeout=_TIMEOUT) as http:
            response = await http.request(method, url, headers=headers, json=json)
    except httpx.TransportError as error:
        raise TemporaryError(f"Keystone cannot be reached: {type(error).__name__}") from None
    if response.status_code in none_if:
        return None
    if response.is_success:
        return response.json() if response.content else {}
    if response.is_server_error or response.status_code == httpx.codes.TOO_MANY_REQUESTS:
        raise TemporaryError(f"Keystone answered {response.status_code}")
    is_json = response.headers.get("content-type", "").startswith("application/json")
    said = response.json().get("error", {}).get("message") if is_json else response.reason_phrase
    secrets = [*headers.values(), *filter(None, [secret_id])]
    raise PermanentError(redact(f"Keystone answered {response.status_code}: {said}", secrets))
