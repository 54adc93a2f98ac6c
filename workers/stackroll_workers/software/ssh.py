"""The SSH transport: connections that are kept open, and shared within the limits that sshd sets."""

import asyncio
import os
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import asyncssh
from tenacity import AsyncRetrying, retry_if_exception_type, wait_random_exponential

from stackroll_workers.software.login import host_of, log_in, patience
from stackroll_workers.software.shell import BOOTSTRAP, Answer, Severed, Unreachable

_COMMAND = f"exec /bin/sh -c '{BOOTSTRAP}' stackroll"
_SESSIONS = 10
"""On one connection: the default of sshd's MaxSessions. A server that allows fewer is soon found out."""
_IDLE_SECONDS = 60
_MAX_IDLE = 256
"""Each is a file descriptor, of which a process often has only 1,024."""
_NETWORK_FAULTS = (OSError, asyncssh.Error)


@dataclass(slots=True, eq=False)
class _Connection:
    ssh: asyncssh.SSHClientConnection
    capacity: int = _SESSIONS
    sessions: int = 0


@dataclass(slots=True)
class _Host:
    connections: list[_Connection] = field(default_factory=list)
    handshake: asyncio.Lock = field(default_factory=asyncio.Lock)
    """One at a time keeps within MaxStartups, and lets those who wait share the new connection."""
    last_fault: str = ""

    def open_connections(self) -> list[_Connection]:
        self.connections = [each for each in self.connections if not each.ssh.is_closed()]
        return self.connections

    def spare(self) -> _Connection | None:
        return next((each for each in self.open_connections() if each.sessions < each.capacity), None)


_Session = tuple[_Connection, asyncssh.SSHClientProcess[bytes]]


class Connections:
    """A worker's, to all its servers."""

    def __init__(self) -> None:
        self._hosts: dict[str, _Host] = defaultdict(_Host)
        self._idle: dict[_Connection, asyncio.TimerHandle] = {}

    async def shell(self, url: str, deadline: float, request: bytes) -> Answer:
        connection, process = await self._open_session(url, deadline)
        try:
            stdout, stderr = await process.communicate(request)
        except _NETWORK_FAULTS as error:
            raise Severed(str(error)) from None
        finally:
            process.close()
            self._release(connection)
        if process.returncode is None or process.returncode < 0:
            raise Severed(f"the session on {host_of(url)} was cut short")
        return Answer(process.returncode, stdout + stderr)

    def reaches(self, url: str) -> bool:
        return bool(self._hosts[url].open_connections())

    async def close(self) -> None:
        connections = [each for host in self._hosts.values() for each in host.connections]
        for connection in connections:
            self._drop(connection)
        await asyncio.gather(*(connection.ssh.wait_closed() for connection in connections))

    async def _open_session(self, url: str, deadline: float) -> _Session:
        seconds = min(patience(), max(0, deadline - time.time()))
        retrying = AsyncRetrying(
            retry=retry_if_exception_type(_NETWORK_FAULTS), wait=wait_random_exponential(0.05, max=3)
        )
        try:
            async with asyncio.timeout(seconds):
                session: _Session = await retrying(self._try_session, url)
        except TimeoutError:
            fault = self._hosts[url].last_fault or "it does not answer"
            raise Unreachable(
                f"timed out after {seconds:.0f} s trying to reach {host_of(url)}: {fault}"
            ) from None
        return session

    async def _try_session(self, url: str) -> _Session:
        host, connection = self._hosts[url], None
        try:
            connection = self._take(host.spare() or await _connect(host, url))
            process = await connection.ssh.create_process(_COMMAND, encoding=None, request_pty=False)
        except BaseException as error:
            if isinstance(error, _NETWORK_FAULTS):
                host.last_fault = _describe(error)
            if connection:
                if isinstance(error, asyncssh.ChannelOpenError):
                    connection.capacity = min(connection.capacity, connection.sessions - 1)
                self._release(connection)
            raise
        host.last_fault = ""
        return connection, process

    def _take(self, connection: _Connection) -> _Connection:
        connection.sessions += 1
        if expiry := self._idle.pop(connection, None):
            expiry.cancel()
        return connection

    def _release(self, connection: _Connection) -> None:
        connection.sessions -= 1
        if not connection.sessions:
            seconds = _IDLE_SECONDS if connection.capacity else 0
            self._idle[connection] = asyncio.get_running_loop().call_later(seconds, self._drop, connection)
            if len(self._idle) > _MAX_IDLE:
                self._drop(next(iter(self._idle)))

    def _drop(self, connection: _Connection) -> None:
        if expiry := self._idle.pop(connection, None):
            expiry.cancel()
        connection.capacity = 0
        connection.ssh.close()


async def _connect(host: _Host, url: str) -> _Connection:
    async with host.handshake:
        if not (connection := host.spare()):
            with _heeding_cancellation():
                connection = _Connection(await log_in(url))
                host.connections.append(connection)
        return connection


@contextmanager
def _heeding_cancellation() -> Iterator[None]:
    """asyncssh uses `wait_for`, which in Python 3.11 drops a cancellation that comes as the attempt ends."""
    task = asyncio.current_task()
    assert task
    before = task.cancelling()
    try:
        yield
    except _NETWORK_FAULTS:
        if task.cancelling() == before:
            raise
    if task.cancelling() > before:
        raise asyncio.CancelledError


def _describe(fault: Exception) -> str:
    """Not in asyncio's words, which give the port and no cause."""
    if isinstance(fault, ConnectionRefusedError):
        return "it refuses the connection"
    if isinstance(fault, OSError) and "Connect call failed" in str(fault):
        return os.strerror(fault.errno) if fault.errno else "none of its addresses takes the connection"
    return str(fault)
