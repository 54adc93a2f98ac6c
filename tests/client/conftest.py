import uuid

import httpx
import pytest

from stackroll import Client
from tests.client.support import Fleet
from tests.support.commands import Stackroll


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """One for all these tests, which keep apart by the names of their stacks. `.token` is an admin's."""
    with Stackroll(tmp_path_factory.mktemp("server")) as command:
        token = command("token", "create", "--role", "admin", "--project", "shop", "--name", "kim")
        process = command.serve("--allow-local", "--allow-hook-host", "127.0.0.1")
        process.token, process.command = token.stdout.strip(), command
        yield process


@pytest.fixture
def fleet(tmp_path):
    return Fleet(tmp_path, f"fleet-{uuid.uuid4().hex[:8]}")


@pytest.fixture
async def client(server):
    async with Client(server.url, server.token) as client:
        yield client


@pytest.fixture
async def http(server):
    headers = {"Authorization": f"Bearer {server.token}"}
    async with httpx.AsyncClient(base_url=f"{server.url}/v1/shop", headers=headers, timeout=60) as http:
        yield http


@pytest.fixture
def remote(stackroll, server):
    """The real command, set to talk to the server."""
    stackroll.env |= {"STACKROLL_URL": server.url, "STACKROLL_TOKEN": server.token}
    return stackroll


@pytest.fixture(params=["embedded", pytest.param("remote", marks=pytest.mark.slow)])
def either(request, stackroll):
    return request.getfixturevalue("remote") if request.param == "remote" else stackroll
