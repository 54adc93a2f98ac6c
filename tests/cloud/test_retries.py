"""P3 on the real services: whatever becomes of a request or a worker, each resource has one object."""

import asyncio
import json
import random
from collections import Counter

import httpx
import pytest

from stackroll_workers.openstack.client import cloud_of
from stackroll_workers.openstack.collection import FLAVORS, IMAGES
from stackroll_workers.openstack.credentials import Credentials
from tests.cloud.stacks import down, ref, resource, server, up
from tests.support.templates import attr, group, hot, outputs
from tests.support.waiting import wait_until

SEND = httpx.AsyncClient.send


def everything():
    resources = {
        "key": resource("Nova::KeyPair", name="lost", save_private_key=True),
        "group": resource("Nova::ServerGroup"),
        "volume": resource("Cinder::Volume", size=1),
        "server": server(
            networks=[{"subnet": "lan"}], key_name=ref("key"), scheduler_hints={"group": ref("group")}
        ),
        "disk": resource("Cinder::VolumeAttachment", instance_uuid=ref("server"), volume_id=ref("volume")),
    }
    return hot(resources, outputs=outputs(private=attr("key", "private_key")))


def counts(project):
    return [len(project.list(kind)) for kind in ("server_groups", "volumes", "servers", "ports")]


async def test_a_create_whose_answer_is_lost_is_found_again(session, project, monkeypatch):
    posts = Counter()

    async def send(client, request):
        response = await SEND(client, request)
        if request.method == "POST":
            posts[name := request.url.path.rpartition("/")[2]] += 1
            if posts[name] == 1:
                raise httpx.ReadTimeout("")
        return response

    monkeypatch.setattr(httpx.AsyncClient, "send", send)
    with project.network("lan"):
        assert "PRIVATE KEY" in (await up(session, everything()))["private"]
        assert counts(project) == [1, 1, 1, 1]
        assert posts.pop("os-keypairs") == 2  # The first key's private half was lost.
        assert posts.pop("metadata") == 2  # The claim on the volume, which is safe to repeat.
        assert posts == dict.fromkeys(
            ["os-server-groups", "volumes", "ports", "servers", "os-volume_attachments"], 1
        )
        await down(session)


async def test_a_create_that_arrives_with_its_retry_leaves_one_sound_object(session, project, monkeypatch):
    delayed, seen = {}, set()

    async def send(client, request):
        name = request.url.path.rpartition("/")[2]
        if request.method == "POST" and name in {"volumes", "servers"} - seen:
            seen.add(name)
            delayed[name] = request
            raise httpx.ReadTimeout("")
        both = [request, delayed.pop(name)] if request.method == "POST" and name in delayed else [request]
        return (await asyncio.gather(*(SEND(client, each) for each in both)))[0]

    monkeypatch.setattr(httpx.AsyncClient, "send", send)
    with project.network("lan"):
        resources = {
            "volume": resource("Cinder::Volume", size=1),
            "server": server(networks=[{"subnet": "lan"}]),
        }
        await up(session, hot(resources))
        assert (counts(project), seen, delayed) == ([0, 1, 1, 1], {"volumes", "servers"}, {})
        assert project.one("ports")["device_id"] == project.one("servers")["id"]
        await down(session)


async def test_a_create_that_arrives_after_its_retry_goes_with_the_resource(session, project, monkeypatch):
    requests = []

    async def send(client, request):
        if request.method == "POST":
            requests.append(request)
        return await SEND(client, request)

    monkeypatch.setattr(httpx.AsyncClient, "send", send)
    resources = {
        "volumes": resource("Cinder::Volume", size=1),
        "server_groups": resource("Nova::ServerGroup"),
        "networks": resource("Neutron::Net", name="lan"),
        "ports": resource("Neutron::Port", network=ref("networks")),
    }
    await up(session, hot(resources))
    async with cloud_of(await Credentials().own()) as cloud:
        for request in requests:
            (await SEND(cloud.http, request)).raise_for_status()
    assert [len(project.list(kind)) for kind in resources] == [2] * len(resources)
    await down(session)
    assert project.leftovers() == []


async def test_pages_are_followed_and_a_revoked_token_is_replaced(project):
    async with cloud_of(await Credentials().own()) as cloud:
        # Other tests make and delete small flavors meanwhile.
        for collection, query in ((FLAVORS, {"minRam": 512}), (IMAGES, {})):
            paged = {found["id"] for found in await collection.list(cloud, limit=1, **query)}
            assert len(paged) > 1
            assert paged == {found["id"] for found in await collection.list(cloud, **query)}
        revoked = await cloud.login.token()
        project.admin.sdk.identity.delete("/auth/tokens", headers={"X-Subject-Token": revoked})
        assert await cloud.identity.list("auth", "projects", key="projects")
        assert await cloud.login.token() != revoked


@pytest.mark.timeout(600)
def test_workers_killed_at_random_leave_thirty_servers_and_no_stray_port(project, clustered):
    clustered.env["STACKROLL_LEASE"] = "3"
    daemon = clustered.serve("--no-auth", "--no-workers", "--lend-credentials", "*")
    remote = {"STACKROLL_URL": daemon.url}

    def worker():
        return clustered.worker(
            "--types", "OS::Nova::*", "--lend-credentials", "*", env={"STACKROLL_CONCURRENCY": "5"}
        )

    # One port of each server is made by the engine, and one by Nova.
    member = server(networks=[{"subnet": "lan"}, {"network": "lan"}])
    path = clustered.write("fleet.json", json.dumps(hot({"fleet": group(30, member)})))
    chance = random.Random(8)
    with project.network("lan"):
        workers = [worker(), worker()]
        job = clustered.start("up", "fleet", "-t", path, env=remote)
        # A task that has outlived five workers fails, so four are killed, each at a random count of ports.
        for ports in sorted(chance.sample(range(1, 50), 4)):
            wait_until(
                lambda ports=ports: len(project.list("ports")) >= ports, f"{ports} ports", 300, pause=0.3
            )
            assert job.poll() is None, job.log.read_text()
            workers.pop(chance.randrange(2)).kill()
            workers.append(worker())
        assert job.wait(400) == 0, job.log.read_text()

        servers = project.list("servers")
        assert Counter(found["status"] for found in servers) == {"ACTIVE": 30}
        assert Counter(port["device_id"] for port in project.list("ports")) == {
            found["id"]: 2 for found in servers
        }
        stored = {row["physical_id"] for row in clustered.json("resources", "fleet", env=remote)}
        assert {found["id"] for found in servers} <= stored
        assert clustered.start("down", "fleet", "--yes", env=remote).wait(300) == 0
