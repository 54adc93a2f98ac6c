"""Logging in to a server over SSH: the worker's keys, and the host keys that it trusts."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import asyncssh

from stackroll_workers.software.shell import Unreachable

_USUAL_KNOWN_HOSTS = ("~/.ssh/known_hosts", "/etc/ssh/ssh_known_hosts")
_FIXED = {
    "agent_forwarding": False,
    "x11_forwarding": False,
    "preferred_auth": "publickey",
    "connect_timeout": 20,
    "keepalive_interval": 10,
}
"""No SSH configuration can change these."""


def patience() -> float:
    """Seconds for which a host that does not answer is tried."""
    given = os.environ.get("STACKROLL_SSH_TIMEOUT") or "60"
    if not given.replace(".", "", 1).isdecimal() or not float(given):
        raise Unreachable(f"STACKROLL_SSH_TIMEOUT must be a positive number, not {given!r}")
    return float(given)


def host_of(url: str) -> str:
    """All that a reason says of an address, since the whole project reads it."""
    return urlsplit(url).hostname or ""


async def log_in(url: str) -> asyncssh.SSHClientConnection:
    """Raises Unreachable for what trying again would not mend."""
    parts = urlsplit(url)
    try:
        options: dict[str, Any] = _options() | (
            {"username": unquote(parts.username)} if parts.username else {}
        )
        return await asyncssh.connect(host_of(url), parts.port or (), **options)
    except asyncssh.HostKeyNotVerifiable:
        raise Unreachable(
            f"the host key of {host_of(url)} is unknown or has changed; check it, and add it to the worker's "
            "known hosts (STACKROLL_SSH_KNOWN_HOSTS)"
        ) from None
    except asyncssh.PermissionDenied:
        raise Unreachable(f"{host_of(url)} accepts none of the worker's keys (STACKROLL_SSH_KEY)") from None
    except ValueError as error:
        raise Unreachable(f"the worker's SSH keys or settings cannot be used: {error}") from None


def _options() -> dict[str, Any]:
    usual = [path for path in map(_expanded, _USUAL_KNOWN_HOSTS) if os.access(path, os.R_OK)]
    # Always given, or `UserKnownHostsFile none` in a configuration would make asyncssh trust any host.
    options = _FIXED | {"known_hosts": _parsed(_known_hosts, _files("KNOWN_HOSTS") or usual)}
    if keys := _files("KEY"):
        options |= {"client_keys": _parsed(asyncssh.load_keypairs, keys), "agent_path": None}
    if config := _files("CONFIG"):
        options |= {"config": config}
    return options


def _known_hosts(paths: Sequence[str]) -> asyncssh.SSHKnownHosts:
    """OpenSSH passes over a line that it cannot read, where asyncssh would give up on every host."""
    known = asyncssh.SSHKnownHosts()
    for path in paths:
        for line in Path(path).read_text(encoding="utf-8", errors="replace").splitlines():
            with suppress(ValueError):
                known.load(line)
    return known


def _files(setting: str) -> list[str]:
    name = f"STACKROLL_SSH_{setting}"
    paths = [_expanded(path) for path in os.environ.get(name, "").split(os.pathsep) if path]
    if missing := [path for path in paths if not os.access(path, os.R_OK)]:
        raise Unreachable(f"{name} names {missing[0]}, which the worker cannot read")
    return paths


def _expanded(path: str) -> str:
    return str(Path(path).expanduser())


def _parsed(parse: Callable[[Sequence[str]], Any], paths: list[str]) -> Any:
    """Once for each content, or every login would cost as much as the fleet is large."""
    return _parse_once(parse, tuple(paths), tuple(Path(path).read_bytes() for path in paths))


@lru_cache(maxsize=4)
def _parse_once(parse: Callable[[Sequence[str]], Any], paths: tuple[str, ...], _contents: object) -> Any:
    return parse(list(paths))
