import os
import shutil
import subprocess
from contextlib import asynccontextmanager

import pytest

from stackroll_workers.software import OnTheWorker, OverSSH, shell
from tests.support.sshd import ssh_servers
from tests.transports.support import Target


@pytest.fixture
def local(tmp_path, monkeypatch):
    (home := tmp_path / "account").mkdir()
    monkeypatch.setenv("HOME", str(home))
    return Target(OnTheWorker(), "local", home, tmp_path, tmp_path / "local/runs")


@pytest.fixture
def over_ssh(tmp_path, monkeypatch):
    @asynccontextmanager
    async def start(**settings):
        with ssh_servers(1, **settings) as fleet:
            for name, value in fleet.env.items():
                monkeypatch.setenv(name, value)
            server = fleet[0]
            target = Target(OverSSH(), server.url, server.home, tmp_path, server.records, server)
            try:
                yield target
            finally:
                await target.kind.close()

    return start


@pytest.fixture
async def remote(over_ssh):
    async with over_ssh() as target:
        yield target


@pytest.fixture(
    params=["local", "ssh", *(pytest.param(name, marks=pytest.mark.slow) for name in ("bash", "busybox"))]
)
async def target(request, local, over_ssh, tmp_path, monkeypatch):
    if request.param == "ssh":
        async with over_ssh() as target:
            yield target
        return
    if request.param != "local":  # The /bin/sh of Red Hat, and the shell and utilities of Alpine.
        program = shutil.which(request.param) or pytest.skip(f"needs {request.param}")
        (programs := tmp_path / "bin").mkdir()
        (programs / "sh").symlink_to(program)
        if request.param == "busybox":
            subprocess.run([program, "--install", "-s", programs], check=True)
        monkeypatch.setenv("PATH", f"{programs}:{os.environ['PATH']}")
        monkeypatch.setattr(shell, "_SH", str(programs / "sh"))
    yield local
