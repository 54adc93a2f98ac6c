"""An engine that guests can reach, and short ways to write Heat's software resources."""

from contextlib import asynccontextmanager

import httpx

from stackroll.api.app import create_app
from stackroll.service.access import Caller
from stackroll.service.engine import running_engine
from stackroll.service.gateway import Gateway
from stackroll.service.session import Session
from stackroll_schemas.jobs import JOB_MODELS
from stackroll_schemas.values import reveal
from tests.heat.conftest import Heat
from tests.support.engines import apply_job, settings_for
from tests.support.guests import Guest
from tests.support.templates import hot
from tests.support.waiting import eventually

EVERY_ACTION = ["CREATE", "UPDATE", "SUSPEND", "RESUME", "DELETE"]


def heat(kind, **properties):
    return {"type": f"OS::Heat::{kind}", "properties": properties}


def ref(name):
    return {"get_resource": name}


def script(text="#!/bin/sh\ntrue", outputs=(), **properties):
    listed = [{"name": output} if isinstance(output, str) else output for output in outputs]
    return heat("SoftwareConfig", group="script", config=text, outputs=listed, **properties)


def deployment(kind="SoftwareDeployment", **properties):
    return heat(kind, **{"server": ref("server"), "config": ref("config")} | properties)


def deployed(config=None, more=None, sections=None, **properties):
    """One server, one config, and the deployment `app`."""
    resources = {
        "server": heat("DeployedServer"),
        "config": config or script(),
        "app": deployment(**properties),
    }
    return hot(resources | (more or {}), **sections or {})


class Site:
    """The stack `app`, as its owner sees it."""

    def __init__(self, engine, http, api):
        self.engine, self.http, self.api = engine, http, api
        self.session = Session(engine, Caller.admin())

    async def start(self, template, stack="app", **fields):
        """Gives the job's id, for `end`."""
        return await self._submit(apply_job(template, stack, **fields))

    async def ask(self, action, **fields):
        return await self._submit(JOB_MODELS[action](action=action, stack="app", **fields))

    async def end(self, job, expected="completed"):
        reply = await self.session.outcome(job)
        assert reply.status == expected, reply.reason
        return reply.reason

    async def url(self):
        return f"/stacks/app/{(await self.session.find('app')).ref.id}"

    async def row(self, path, stack="app"):
        rows = await self.session.queries.resources((await self.session.find(stack)).ref.id, at=path)
        return next((row for row in rows if row.current), None)

    async def attributes(self, path, stack="app"):
        async def made():
            return (row := await self.row(path, stack)) and row.established and row

        return reveal((await eventually(made, f"{path} to be made")).attributes)

    async def guest(self, path="server", stack="app"):
        return Guest((await self.attributes(path, stack))["os_collect_config"], self.http)

    async def create(self, template, **signal):
        """A stack with one deployment, which its guest has answered."""
        job = await self.start(template)
        await (guest := await self.guest()).answer(**signal)
        await self.end(job)
        return guest

    async def told(self):
        """All that the stack's events say."""
        return "".join([event.model_dump_json() async for event in self.session.events("app")])

    async def _submit(self, job):
        reply = await self.session.submit(job)
        assert reply.status != "refused", reply.reason
        return job.id


@asynccontextmanager
async def open_site(folder, **options):
    settings = settings_for(folder, public_url="http://heat.test", **options)
    async with running_engine(settings, embedded=True) as engine:
        transport = httpx.ASGITransport(create_app(Gateway(engine, open_to_all=False)))
        async with httpx.AsyncClient(transport=transport, trust_env=False) as http:
            yield Site(engine, http, await Heat(engine, http, "default", "").caller("member"))
