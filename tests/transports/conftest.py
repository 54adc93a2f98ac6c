from contextlib import asynccontextmanager

import pytest

from stackroll_workers.software import OnTheWorker, OverSSH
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


@pytest.fixture(params=["local", "ssh"])
async def target(request, local, over_ssh):
    if request.param == "local":
        yield local
    else:
        async with over_ssh() as target:
            yield target
