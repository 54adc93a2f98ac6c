"""The SSH transport: verified connections, kept open and shared within the limits that sshd sets."""

import asyncio
import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import asyncssh
from tenacity import AsyncRetrying, retry_if_exception_type, wait_random_exponential

from stackroll_workers.software.shell import BOOTSTRAP, Answer, Severed, Unreachable

_COMMAND = f"exec /bin/sh -c '{BOOTSTRAP}' stackroll"
_SESSIONS = 10
"""On one connection: the default of sshd's MaxSessions. A server that allows fewer is soon found out."""
_IDLE_SECONDS = 60
_HANDSHAKE_SECONDS = 20
_KEEPALIVE_SECONDS = 10
_KNOWN_HOSTS = ("~/.ssh/known_hosts", "/etc/ssh/ssh_known_hosts")
_NETWORK_FAULTS = (OSError, asyncssh.Error)


@dataclass(frozen=True, slots=True)
class SSHSettings:
    keys: list[str]
    """Without any, those of the user's SSH configuration and agent."""
    known_hosts: list[str]
    config: list[str]
    timeout: float
    """Seconds for which a host that does not answer is tried."""

    @classmethod
    def from_environment(cls) -> "SSHSettings":
        given = os.environ.get("STACKROLL_SSH_TIMEOUT") or "60"
        if not given.replace(".", "", 1).isdecimal() or not float(given):
            raise Unreachable(f"STACKROLL_SSH_TIMEOUT must be a positive number, not {given!r}")
        usual = [str(path) for name in _KNOWN_HOSTS if (path := Path(name).expanduser()).is_file()]
        return cls(_files("KEY"), _files("KNOWN_HOSTS") or usual, _files("CONFIG"), float(given))

    def options(self) -> dict[str, Any]:
        """What is set here, no SSH configuration can loosen."""
        options: dict[str, Any] = {
            "known_hosts": self.known_hosts or asyncssh.import_known_hosts(""),
            "agent_forwarding": False,
            "x11_forwarding": False,
            "preferred_auth": "publickey",
            "connect_timeout": _HANDSHAKE_SECONDS,
            "keepalive_interval": _KEEPALIVE_SECONDS,
        }
        if self.keys:
            options |= {"client_keys": self.keys, "agent_path": None}
        return options | ({"config": self.config} if self.config else {})


def _files(setting: str) -> list[str]:
    name = f"STACKROLL_SSH_{setting}"
    paths = [str(Path(path).expanduser()) for path in os.environ.get(name, "").split(os.pathsep) if path]
    if missing := [path for path in paths if not os.access(path, os.R_OK)]:
        raise Unreachable(f"{name} names {missing[0]}, which the worker cannot read")
    return paths


@dataclass(slots=True, eq=False)
class _Connection:
    ssh: asyncssh.SSHClientConnection
    capacity: int = _SESSIONS
    sessions: int = 0
    expiry: asyncio.TimerHandle | None = None

    def take(self) -> "_Connection":
        self.sessions += 1
        if self.expiry:
            self.expiry.cancel()
        return self

    def release(self) -> None:
        self.sessions -= 1
        if not self.sessions:
            idle = _IDLE_SECONDS if self.capacity else 0
            self.expiry = asyncio.get_running_loop().call_later(idle, self.ssh.close)


class Host:
    """One account on one server."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._connections: list[_Connection] = []
        # One handshake at a time keeps within MaxStartups, and lets those who wait share its result.
        self._connecting = asyncio.Lock()
        self._last_fault = "it does not answer"

    async def shell(self, request: bytes, *, deadline: float) -> Answer:
        connection, process = await self._open_session(deadline)
        try:
            stdout, stderr = await process.communicate(request)
        except _NETWORK_FAULTS as error:
            raise Severed(_describe(error)) from None
        finally:
            process.close()
            connection.release()
        if process.returncode is None or process.returncode < 0:
            raise Severed(f"the session on {self._url} was cut short")
        return Answer(process.returncode, stdout + stderr)

    async def close(self) -> None:
        for connection in self._connections:
            connection.ssh.close()
        await asyncio.gather(*(connection.ssh.wait_closed() for connection in self._connections))

    async def _open_session(self, deadline: float) -> tuple[_Connection, asyncssh.SSHClientProcess[bytes]]:
        settings = SSHSettings.from_environment()
        seconds = min(settings.timeout, deadline - time.time())
        retrying = AsyncRetrying(
            retry=retry_if_exception_type(_NETWORK_FAULTS), wait=wait_random_exponential(0.05, max=3)
        )
        try:
            async with asyncio.timeout(seconds):
                return await retrying(self._try_session, settings)
        except TimeoutError:
            raise Unreachable(
                f"timed out after {seconds:.0f} s trying to reach {self._url}: {self._last_fault}"
            ) from None

    async def _try_session(
        self, settings: SSHSettings
    ) -> tuple[_Connection, asyncssh.SSHClientProcess[bytes]]:
        connection = None
        try:
            connection = self._spare() or await self._connect(settings)
            return connection, await connection.ssh.create_process(_COMMAND, encoding=None, request_pty=False)
        except BaseException as error:
            if isinstance(error, _NETWORK_FAULTS):
                self._last_fault = _describe(error)
            if connection:
                if isinstance(error, asyncssh.ChannelOpenError):
                    connection.capacity = min(connection.capacity, connection.sessions - 1)
                connection.release()
            raise

    def _spare(self) -> _Connection | None:
        self._connections = [each for each in self._connections if not each.ssh.is_closed()]
        return next((each.take() for each in self._connections if each.sessions < each.capacity), None)

    async def _connect(self, settings: SSHSettings) -> _Connection:
        async with self._connecting:
            if spare := self._spare():
                return spare
            connection = _Connection(await _log_in(self._url, settings))
            self._connections.append(connection)
            return connection.take()


async def _log_in(url: str, settings: SSHSettings) -> asyncssh.SSHClientConnection:
    parts = urlsplit(url)
    options: dict[str, Any] = settings.options() | (
        {"username": unquote(parts.username)} if parts.username else {}
    )
    try:
        return await asyncssh.connect(parts.hostname or "", parts.port or (), **options)
    except asyncssh.HostKeyNotVerifiable:
        raise Unreachable(
            f"the host key of {url} is unknown or has changed; check it, and add it to the worker's known "
            "hosts (STACKROLL_SSH_KNOWN_HOSTS)"
        ) from None
    except asyncssh.PermissionDenied:
        raise Unreachable(f"{url} accepts none of the worker's keys (STACKROLL_SSH_KEY)") from None
    except ValueError as error:
        raise Unreachable(f"the worker's SSH keys or settings cannot be used: {error}") from None


def _describe(error: BaseException) -> str:
    if isinstance(error, ConnectionRefusedError):
        return "it refuses the connection"
    return str(error) or "it does not answer"
