"""From a task's authority to a token and the catalog's endpoints.

keystoneauth blocks and is slow to import, so it is loaded late and called only in threads.
"""

import asyncio
import os
import ssl
from collections import OrderedDict
from collections.abc import Callable, Collection
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from stackroll_schemas.authority import Authority
from stackroll_schemas.values import redact, reveal
from stackroll_workers.resource_type import Context, PermanentError, TemporaryError

if TYPE_CHECKING:
    from keystoneauth1.access import AccessInfo
    from openstack.config.cloud_region import CloudRegion

T = TypeVar("T")

_MAX_LOGINS = 1024
_TIMEOUT_SECONDS = 30
_RENEW_SECONDS = 120
"""A token with less life than this is replaced."""
_VERSIONS = {"compute": 2, "network": 2, "image": 2, "load-balancer": 2, "block-storage": 3, "identity": 3}
_SCOPE_OPTIONS = ("project_", "tenant_", "domain_", "system_scope", "trust_id")


class NoCredentials(PermanentError):
    REMEDY = "set OS_CLOUD, or OS_AUTH_URL and the rest"


class Login:
    """One user's standing in one project and region."""

    def __init__(self, config: "CloudRegion", plugin: Any, region: str | None) -> None:
        """It signs in, which blocks unless the plugin was given its token."""
        from keystoneauth1.session import Session

        verify, cert = config.get_requests_verify_args()
        self._config, self._plugin = config, plugin
        self._session = Session(plugin, verify=verify, cert=cert, timeout=_TIMEOUT_SECONDS)
        self._access = self._sign_in()
        self._endpoints: dict[str, str] = {}
        self._turn = asyncio.Lock()
        self.tls = _tls_context(verify, cert)
        self.authority = _authority_of(self._access, config.auth["auth_url"], region)
        """Who and where this is. It has no trust's id."""
        self.project_id = self.authority.project_id
        self.role_ids = list(self._access.role_ids or ())

    @property
    def may_be_trustee(self) -> bool:
        """Keystone ties an application credential to its own project."""
        return "applicationcredential" not in self._config.config["auth_type"]

    def bearing(self, token: str, described: dict[str, Any]) -> "Login":
        """Someone else in the same cloud and region, by a token that Keystone has described."""
        from keystoneauth1 import access
        from keystoneauth1.identity.access import AccessInfoPlugin

        plugin = AccessInfoPlugin(access.create(body=described, auth_token=token), self.authority.auth_url)
        return Login(self._config, plugin, self.authority.region)

    async def token(self, rejected: str | None = None) -> str:
        """`rejected` is a token that got a 401. However many callers report it, it is replaced once."""
        async with self._turn:
            if self._access.auth_token == rejected or self._access.will_expire_soon(_RENEW_SECONDS):
                self._access = await self._aside(self._sign_in)
        return str(self._access.auth_token)

    async def endpoint(self, service_type: str) -> str:
        """The service's versioned root, with no slash at the end."""
        if service_type not in self._endpoints:
            async with self._turn:
                if service_type not in self._endpoints:
                    self._endpoints[service_type] = await self._aside(lambda: self._discover(service_type))
        return self._endpoints[service_type]

    async def _aside(self, call: Callable[[], T]) -> T:
        return await _keystone_call(call, getattr(self._plugin, "trust_id", None))

    def _sign_in(self) -> "AccessInfo":
        self._plugin.invalidate()
        access: AccessInfo = self._plugin.get_access(self._session)
        if not access.project_id:
            raise PermanentError("the OpenStack credentials name no project: set OS_PROJECT_NAME")
        return access

    def _discover(self, service_type: str) -> str:
        major = _VERSIONS.get(service_type)
        url = self._config.get_endpoint(service_type) or self._session.get_endpoint(
            service_type=service_type,
            interface=self._config.get_interface(service_type),
            region_name=self.authority.region,
            min_version=major,
            max_version=major and f"{major}.latest",
        )
        if not url:
            raise PermanentError(f"the cloud's catalog has no {service_type} service")
        return url.rstrip("/")


class Credentials:
    """This process's own OpenStack credentials, from clouds.yaml and OS_*, and what is done with them."""

    def __init__(self, lend_to: Collection[str] = ()) -> None:
        self._lend_to = lend_to
        self._logins: OrderedDict[tuple[str | None, str | None], asyncio.Task[Login]] = OrderedDict()

    def lends_to(self, project: str) -> bool:
        return any(fnmatchcase(project, pattern) for pattern in self._lend_to)

    async def own(self) -> Login:
        return await self._login(None, None)

    async def acting_for(self, project: str, authority: Authority | None) -> Login:
        """`project` is the stack's in stackroll. The same authority gives the same object."""
        if authority is None:
            raise PermanentError("the stack has no OpenStack credentials: apply it again with some")
        if authority.trust_id:
            found = await self._trusted(authority)
        elif not self.lends_to(project):
            raise PermanentError(
                f"this worker does not lend its OpenStack credentials to the project {project!r}: "
                "start it with --lend-credentials"
            )
        else:
            found = await self.own()
        # Anywhere else every object would seem to be gone, and a delete would orphan them all.
        if not found.authority.is_where(authority):
            raise PermanentError(
                f"the stack is in {authority.where}, and the credentials are for {found.authority.where}"
            )
        return found

    async def _trusted(self, authority: Authority) -> Login:
        try:
            return await self._login(reveal(authority.trust_id), authority.region)
        except PermanentError as error:
            raise PermanentError(
                f"cannot act by the trust of {authority.user_name} ({error}); an update makes a new one"
            ) from None

    async def _login(self, trust_id: str | None, region: str | None) -> Login:
        key = (trust_id, region)
        if (attempt := self._logins.get(key)) is None or _has_failed(attempt):
            attempt = asyncio.create_task(_keystone_call(lambda: _open(trust_id, region), trust_id))
            attempt.add_done_callback(_has_failed)  # Collects the error if every waiter has left.
            self._logins[key] = attempt
        self._logins.move_to_end(key)
        if len(self._logins) > _MAX_LOGINS:
            self._logins.popitem(last=False)
        return await asyncio.shield(attempt)


async def login(ctx: Context) -> Login:
    """The credentials that a task is to act with."""
    return await (ctx.credentials or Credentials()).acting_for(ctx.task.project, ctx.task.authority)


def _authority_of(access: "AccessInfo", auth_url: str, region: str | None) -> Authority:
    """With no region named, it is that of the first compute endpoint, which a client would use."""
    catalog = access.service_catalog.catalog or []
    by_type = {service["type"]: service for service in reversed(catalog)}
    regions = (endpoint.get("region_id") for endpoint in by_type.get("compute", {}).get("endpoints", ()))
    known = {endpoint.get("region_id") for service in catalog for endpoint in service["endpoints"]}
    if region and known and region not in known:  # A stack would be tied to it for good.
        raise PermanentError(f"the cloud has no region {region!r}, only {', '.join(sorted(map(str, known)))}")
    return Authority(
        cloud=by_type.get("identity", {}).get("id", ""),
        auth_url=auth_url,
        region=region or next(regions, None),
        project_id=access.project_id,
        project_name=access.project_name,
        user_id=access.user_id,
        user_name=access.username,
        roles=sorted(access.role_names or ()),
    )


async def _keystone_call(call: Callable[[], T], secret: str | None = None) -> T:
    """Runs keystoneauth in a thread. Its errors become ours, without the secret that they may quote."""

    def guarded() -> T:
        from keystoneauth1 import exceptions

        try:
            return call()
        except exceptions.ClientException as error:
            brief = exceptions.RetriableConnectionFailure | exceptions.DiscoveryFailure
            passing = isinstance(error, brief | exceptions.HttpServerError | exceptions.TooManyRequests)
            reason = redact(f"Keystone: {error}", [secret] if secret else [])
            raise (TemporaryError if passing else PermanentError)(reason) from None

    return await asyncio.to_thread(guarded)


def _has_failed(attempt: asyncio.Task[Login]) -> bool:
    return attempt.done() and (attempt.cancelled() or attempt.exception() is not None)


def _open(trust_id: str | None, region: str | None) -> Login:
    try:
        config, plugin = _configured(trust_id)
        _tls_context(*config.get_requests_verify_args())
    except NoCredentials:
        raise
    except Exception as error:  # The SDK raises errors of every kind at a setting that it cannot use.
        raise PermanentError(f"the OpenStack settings cannot be used: {error}") from None
    return Login(config, plugin, region or config.get_region_name() or None)


def _configured(trust_id: str | None) -> tuple["CloudRegion", Any]:
    """The settings, and the plugin that signs in."""
    from keystoneauth1 import loading
    from openstack.config import OpenStackConfig

    loader = OpenStackConfig()
    unchecked = loader.get_one(validate=False)
    if "auth_url" not in {*unchecked.auth, *unchecked.config}:
        if name := os.environ.get("OS_CLOUD"):
            _require_valid_yaml()
            raise ValueError(f"no clouds.yaml that can be read has an auth_url for {name!r}")
        raise NoCredentials(f"there are no OpenStack credentials: {NoCredentials.REMEDY}")
    config = loader.get_one()
    if config.config["auth_type"].endswith("password") and not config.auth.get("password"):
        raise ValueError("they have no password: set OS_PASSWORD, or put it in secure.yaml")
    if not trust_id:
        return config, config.get_auth()
    unscoped = {name: value for name, value in config.auth.items() if not name.startswith(_SCOPE_OPTIONS)}
    plugins: Any = loading.get_plugin_loader(config.config["auth_type"])
    return config, plugins.load_from_options(**unscoped, trust_id=trust_id)


def _require_valid_yaml() -> None:
    """The SDK passes over a file that it cannot parse. The parser's words could quote a password."""
    import yaml
    from openstack.config.loader import CONFIG_FILES

    for path in map(Path, filter(None, (os.environ.get("OS_CLIENT_CONFIG_FILE"), *CONFIG_FILES))):
        try:
            with suppress(OSError):
                yaml.safe_load(path.read_bytes())
                return
        except yaml.YAMLError as error:
            line = f" at line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
            raise ValueError(f"{path} is not valid YAML{line}") from None


@cache
def _tls_context(verify: bool | str | None, cert: str | tuple[str, str] | None) -> ssl.SSLContext:
    """What keystoneauth trusts and presents, for other clients."""
    from requests.utils import DEFAULT_CA_BUNDLE_PATH

    for path in (verify, *([cert] if isinstance(cert, str) else cert or ())):
        if isinstance(path, str) and not Path(path).is_file():
            raise ValueError(f"there is no file {path}")
    context = ssl.create_default_context(cafile=verify if isinstance(verify, str) else DEFAULT_CA_BUNDLE_PATH)
    if not verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if cert:
        context.load_cert_chain(*([cert] if isinstance(cert, str) else cert))
    return context
