"""Rollouts of real servers, judged by Nova's and Cinder's own lists."""

import asyncio
import json
from collections import Counter
from contextlib import asynccontextmanager

import pytest

from stackroll_schemas.inventory import ImportRequest
from stackroll_schemas.jobs import VerdictJob
from tests.cloud.stacks import down, ref, resource, server, up
from tests.support.engines import apply_job, run
from tests.support.templates import group, hot, rollout
from tests.support.waiting import eventually

SIZE, FLOOR, PER_RACK = 6, 4, 2


def fleet(**properties):
    member = {
        "server": server(**properties),
        "data": resource("Cinder::Volume", size=1),
        "disk": resource("Cinder::VolumeAttachment", instance_uuid=ref("server"), volume_id=ref("data")),
    }
    # The steps and the surge ask for more than the floor and the volumes allow.
    gates = {"sign_off": {"when": "after_batch"}}
    policies = rollout("web", steps=[1, 4], min_in_service=FLOOR, max_surge=2, gates=gates) | {
        "apart": {"type": "placement", "targets": ["web"], "spread": {"by": "zone", "max_per": PER_RACK}}
    }
    template = hot({"web": group(SIZE, {"type": "member.yaml"})}, policies=policies)
    return {"template": template, "files": {"member.yaml": json.dumps(hot(member))}}


def serving(project):
    """Each running server that has a volume, by that volume."""
    return {
        volume["id"]: found
        for found in project.list("servers")
        for volume in found["os-extended-volumes:volumes_attached"]
        if (found["status"], found["OS-EXT-STS:task_state"]) == ("ACTIVE", None)
    }


def racks(servers):
    return Counter(found["OS-EXT-AZ:availability_zone"] for found in servers.values())


def images(servers):
    return Counter(found["image"]["id"] for found in servers.values())


@asynccontextmanager
async def watched(project):
    """Gives the list of all that was seen meanwhile."""

    async def watch():
        while True:
            seen.append(await asyncio.to_thread(serving, project))
            await asyncio.sleep(0.2)

    seen, watcher = [], asyncio.create_task(watch())
    yield seen
    assert watcher.cancel(), watcher.exception()


async def roll(session, project, source, verdicts):
    """Gives the job's reply, and what was serving at each gate."""
    await session.submit(job := apply_job(**source))
    at_gates = []
    for verdict in verdicts:
        (gate,) = await eventually(lambda: session.gates("app"), "a gate", timeout=240)
        at_gates.append(await asyncio.to_thread(serving, project))
        await run(session, VerdictJob(gate=gate.gate, verdict=verdict))
    return await session.outcome(job.id), at_gates


@pytest.mark.timeout(900)
async def test_a_gated_image_change_keeps_the_floor_the_spread_and_the_volumes(session, project):
    old, new = (project.api.sdk.image.find_image(name).id for name in ("dummy", "dummy2"))
    await session.inventory.import_cloud(ImportRequest())  # A member sees the racks as zones.
    await up(session, **fleet(image=old))
    first = serving(project)
    assert sorted(racks(first).values()) == [PER_RACK] * 3

    async with watched(project) as seen:
        reply, at_gates = await roll(session, project, fleet(image=new), ["approve", "abort"])
        assert (reply.status, [images(servers)[new] for servers in at_gates]) == ("failed", [1, 3])
        rebuilt = serving(project)
        assert images(rebuilt) == {old: SIZE}
        assert all(found["id"] == first[volume]["id"] for volume, found in rebuilt.items())

        replacing = fleet(image=new, image_update_policy="REPLACE")
        reply, at_gates = await roll(session, project, replacing, ["approve"] * 4)
        assert (reply.status, [images(servers)[new] for servers in at_gates]) == ("completed", [1, 3, 5, 6])

    assert min(map(len, seen)) == FLOOR
    assert max(count for servers in seen for count in racks(servers).values()) == PER_RACK
    last = serving(project)
    assert (last.keys(), racks(last), len(project.list("servers"))) == (first.keys(), racks(first), SIZE)
    assert all(found["id"] != first[volume]["id"] for volume, found in last.items())
    attached = {
        found["id"]: [entry["server_id"] for entry in found["attachments"]]
        for found in project.list("volumes")
    }
    assert attached == {volume: [found["id"]] for volume, found in last.items()}
    await down(session)
