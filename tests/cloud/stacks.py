"""Short ways to run a job that must succeed."""

import base64

from stackroll_schemas.jobs import CheckJob, DeleteJob
from tests.support.engines import apply, run


def resource(kind, **properties):
    return {"type": f"OS::{kind}", "properties": properties}


def ref(name):
    return {"get_resource": name}


async def up(session, template, **fields):
    """Gives the stack's outputs."""
    reply = await apply(session, template, **fields)
    assert reply.status == "completed", reply
    return (await session.outputs("app")).values


async def down(session):
    reply = await run(session, DeleteJob(stack="app"))
    assert reply.status == "completed", reply


async def drift(session, **fields):
    """What `check` complains of, or nothing."""
    reply = await run(session, CheckJob(stack="app", **fields))
    return "" if reply.status == "completed" else reply.reason


def server(**properties):
    """With no interface, unless it is given `networks`."""
    defaults = {"flavor": "m1.tiny", "image": "dummy", "networks": [{"allocate_network": "none"}]}
    return resource("Nova::Server", **defaults | properties)


async def failure(session, template, **fields):
    """The reason of a job that must fail."""
    reply = await apply(session, template, **fields)
    assert reply.status == "failed", reply
    return reply.reason


def neutron(kind, **properties):
    return resource(f"Neutron::{kind}", **properties)


def lan(**subnet):
    return {
        "net": neutron("Net"),
        "subnet": neutron("Subnet", **{"network": ref("net"), "cidr": "10.0.0.0/24"} | subnet),
    }


def fields(item, *names):
    return [item[name] for name in names]


async def is_repaired(session, *complaints):
    """`check` names each of the resources, and after a repair has nothing to say."""
    assert await drift(session)
    drifted = {row.path for row in await session.resources("app") if row.finding}
    assert drifted == set(complaints)
    assert not await drift(session, repair=True, allow_destroy=True)
    return not await drift(session)


def named(project, kind, name):
    (only,) = (item for item in project.list(kind) if item["name"] == name)
    return only


def user_data(project, found):
    shown = project.admin("GET", "compute", f"/servers/{found['id']}")["server"]
    return base64.b64decode(shown["OS-EXT-SRV-ATTR:user_data"]).decode()
