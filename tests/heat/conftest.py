"""The Heat API of an engine in the test's process, called with real tokens."""

import httpx
import pytest

from stackroll.api.app import create_app
from stackroll.service.access import create_token
from stackroll.service.engine import running_engine
from stackroll.service.gateway import Gateway
from tests.support.engines import settings_for
from tests.support.waiting import eventually


class Heat:
    """One caller. A stack is given by its URL."""

    def __init__(self, engine, http, project, token):
        self.engine, self.http, self.project, self.token = engine, http, project, token
        self.base = f"http://heat.test/v1/{project}"

    async def caller(self, role, project=None):
        _, token = await create_token(self.engine.store, project or self.project, role, None)
        return Heat(self.engine, self.http, project or self.project, token)

    async def send(self, method, url, body=None, **options):
        url = url if url.startswith("http") else self.base + url
        return await self.http.request(
            method, url, json=body, headers={"X-Auth-Token": self.token}, **options
        )

    async def call(self, method, url, body=None, *, status=200):
        response = await self.send(method, url, body)
        assert response.status_code == status, response.text
        return response.json() if response.content else None

    async def get(self, url):
        return await self.call("GET", url)

    async def refusal(self, method, url, body=None, *, status=400):
        error = await self.call(method, url, body, status=status)
        assert error["code"] == status
        return error["error"]["message"]

    async def start(self, template, name="app", **body):
        created = await self.call(
            "POST", "/stacks", {"stack_name": name, "template": template} | body, status=201
        )
        return created["stack"]["links"][0]["href"]

    async def create(self, template, name="app", *, until="CREATE_COMPLETE", **body):
        await self.settle(stack := await self.start(template, name, **body), until)
        return stack

    async def update(self, stack, method="PUT", *, until="UPDATE_COMPLETE", **body):
        await self.call(method, stack, body, status=202)
        return await self.settle(stack, until)

    async def settle(self, stack, expected):
        async def at_rest():
            shown = (await self.get(stack))["stack"]
            return not shown["stack_status"].endswith("IN_PROGRESS") and shown

        shown = await eventually(at_rest, "the stack to settle")
        assert shown["stack_status"] == expected, shown["stack_status_reason"]
        return shown

    async def outputs(self, stack):
        return {
            output["output_key"]: output["output_value"]
            for output in (await self.get(stack))["stack"]["outputs"]
        }

    async def resources(self, stack, query=""):
        return {r["resource_name"]: r for r in (await self.get(f"{stack}/resources?{query}"))["resources"]}

    async def events(self, stack, query="sort_dir=asc"):
        return (await self.get(f"{stack}/events?{query}"))["events"]

    async def nested(self, stack, name):
        links = (await self.get(f"{stack}/resources/{name}"))["resource"]["links"]
        return next(link["href"] for link in links if link["rel"] == "nested")


@pytest.fixture
async def heat(tmp_path):
    """A member of the project `demo`."""
    async with running_engine(settings_for(tmp_path, allow_local=False), embedded=True) as engine:
        transport = httpx.ASGITransport(create_app(Gateway(engine, open_to_all=False)))
        async with httpx.AsyncClient(transport=transport, trust_env=False) as http:
            yield await Heat(engine, http, "demo", "").caller("member")
