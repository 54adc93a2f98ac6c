"""Real OpenSSH servers on loopback, each with a port, a host key and a home folder of its own."""

import getpass
import os
import shutil
import socket
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import asyncssh
import psutil
import pytest

from tests.support.services import PrivateServer

SSHD = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin:/usr/local/sbin")


class SSHServer(PrivateServer):
    """Scripts start in `home`, and find this Python's programs, such as ansible-playbook, in their PATH."""

    def __init__(self, client_key, **settings):
        super().__init__()
        self.home = self.folder / "home"
        self.home.mkdir()
        self.records = self.home / ".local/state/stackroll/runs"
        self.url = f"ssh://{getpass.getuser()}@127.0.0.1:{self.port}"
        host_key = _new_key(self.folder / "host_key")
        self.known_hosts_line = f"[127.0.0.1]:{self.port} {host_key.export_public_key().decode()}"
        client_key.write_public_key(self.folder / "authorized_keys")
        settings = {
            "ListenAddress": f"127.0.0.1:{self.port}",
            "HostKey": self.folder / "host_key",
            "AuthorizedKeysFile": self.folder / "authorized_keys",
            "SetEnv": f"HOME={self.home} PATH={Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin",
            "PidFile": "none",
            "StrictModes": "no",
            "PasswordAuthentication": "no",
            "KbdInteractiveAuthentication": "no",
            "Subsystem": "sftp internal-sftp",
        } | settings
        (self.folder / "config").write_text("".join(f"{name} {value}\n" for name, value in settings.items()))

    def start(self):
        if os.geteuid() == 0:  # Root's sshd needs this folder, which the system's service would make.
            Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)
        self.process = self.spawn([SSHD, "-D", "-e", "-f", str(self.folder / "config")])
        self.await_start(self._greets)

    def _greets(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), timeout=10) as probe:
            return probe.recv(4) == b"SSH-"
        return False

    @property
    def logins(self):
        return (self.folder / "log").read_text().count("Accepted publickey")

    def drop_connections(self):
        """What their sessions started goes on."""
        for process in self.family()[1:]:
            with suppress(psutil.NoSuchProcess):
                if process.name().startswith("sshd"):
                    process.kill()

    def stop(self, *arguments):
        """As a power cut would: programs that have left their sessions end too."""
        super().stop(*arguments)
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("HOME") == str(self.home):
                    process.kill()


class SSHFleet(list):
    """Servers that accept one client key. `env` has the settings with which a worker can log in."""

    env: dict

    def providers(self, **settings):
        """For an inventory: h1, h2 and so on."""
        return {f"h{n}": {"connect": server.url} | settings for n, server in enumerate(self, 1)}


@contextmanager
def ssh_servers(count, **settings):
    """`settings` go to sshd_config."""
    if not SSHD:
        pytest.skip("needs OpenSSH's sshd")
    with tempfile.TemporaryDirectory(prefix="stackroll-test-") as name, ExitStack() as running:
        folder = Path(name)
        key = _new_key(folder / "key")
        fleet = SSHFleet(running.enter_context(SSHServer(key, **settings)) for _ in range(count))
        (folder / "known_hosts").write_text("".join(server.known_hosts_line for server in fleet))
        (folder / "config").touch()
        fleet.env = {f"STACKROLL_SSH_{n.upper()}": str(folder / n) for n in ("key", "known_hosts", "config")}
        yield fleet


def _new_key(path):
    key = asyncssh.generate_private_key("ssh-ed25519")
    path.touch(0o600)
    key.write_private_key(path)
    return key
