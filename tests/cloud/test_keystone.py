"""A server that takes Keystone's tokens, and acts as their users."""

import asyncio
import json
import os
import secrets
from contextlib import ExitStack

import httpx
import openstack
import pytest

from stackroll.client import Client
from stackroll.errors import Refused
from stackroll.service.engine import running_engine
from stackroll.service.keystone_callers import keystone_of
from stackroll.service.session import Session
from stackroll.store.inbox import Inbox
from stackroll.store.tables import metadata
from stackroll_schemas.jobs import CheckJob, DeleteJob, PlanJob, SignalJob
from tests.cloud.people import Person, act_as
from tests.cloud.stacks import ref, resource
from tests.support.commands import Stackroll
from tests.support.engines import apply, apply_job, run, settings_for
from tests.support.openstack_client import openstack_client
from tests.support.services import execute
from tests.support.templates import hot, outputs, rollout
from tests.support.waiting import eventually, wait_until


def groups(*names):
    made = {name: resource("Nova::ServerGroup", name=name) for name in names}
    return hot(made, outputs=outputs(project={"get_param": "OS::project_id"}))


def makers(project):
    return {group["name"].split()[0]: group["user_id"] for group in project.list("server_groups")}


@pytest.fixture(scope="module")
def service(site):
    """The server's own user, which has no privilege."""
    with site.project() as home, Person(site, home.id, "reader") as person:
        yield person


@pytest.fixture(scope="module")
def server(service, tmp_path_factory):
    with Stackroll(tmp_path_factory.mktemp("server")) as command:
        act_as(command, service.environment)
        process = command.serve("--keystone", "--keystone-admin-project", service.project_id)
        process.command = command
        yield process


@pytest.fixture
def person(site, project):
    with ExitStack() as stack:
        yield lambda *roles, project_id=project.id: stack.enter_context(Person(site, project_id, *roles))


async def test_a_stack_acts_as_whoever_changed_it_last(server, project, person):
    ann, bob = person("member"), person("member")
    async with ann.client(server.url) as anns, bob.client(server.url) as bobs:
        assert (await apply(anns, hot(), stack="plain")).status == "completed"
        await anns.plan(PlanJob(stack="app", template=groups("a")))
        assert ann.trusts() == []

        assert (await apply(anns, groups("a"))).status == "completed"
        (trust,) = ann.trusts()
        assert (await anns.outputs("app")).values == {"project": project.id}
        assert (await apply(anns, groups("a", "b"))).status == "completed"
        assert (await run(bobs, CheckJob(stack="app"))).status == "completed"
        assert (ann.trusts(), bob.trusts()) == ([trust], [])

        assert (await apply(bobs, groups("a", "b", "c"))).status == "completed"
        assert makers(project) == {"a": ann.id, "b": ann.id, "c": bob.id}
        await eventually(lambda: not ann.trusts(), "the replaced trust to go")
        assert (await bobs.show("app")).owner == ann.name

        bob.api("DELETE", "identity", f"/OS-TRUST/trusts/{bob.trusts()[0]}")
        assert (await run(bobs, DeleteJob(stack="app"))).status == "completed"
        await eventually(lambda: not bob.trusts(), "the trust to go with its stack")


async def test_a_job_that_changes_nothing_leaves_no_trust(server, person):
    ann, bob = person("member"), person("member")
    async with ann.client(server.url) as anns, bob.client(server.url) as bobs:
        assert (await apply(anns, groups("a"), if_revision=7)).status == "refused"
        first = apply_job(groups("a"))
        assert (await run(anns, first)).status == "completed"
        assert (await run(bobs, first)).status == "completed"
        assert (await apply(bobs, groups("b"), allow_destroy=False)).code == "needs_consent"
        await eventually(lambda: (len(ann.trusts()), bob.trusts()) == (1, []), "unused trusts to go")
        assert (await run(anns, DeleteJob(stack="app"))).status == "completed"


async def test_a_job_that_is_sent_again_leaves_no_trust_from_the_attempt_that_was_cut_off(
    service, person, tmp_path, monkeypatch
):
    async def cut_off(*_):
        raise asyncio.CancelledError

    for name in [name for name in os.environ if name.startswith("OS_")]:
        monkeypatch.delenv(name)
    for name, value in service.environment.items():
        monkeypatch.setenv(name, str(value))
    ann, job = person("member"), apply_job(groups("a"))
    async with running_engine(settings_for(tmp_path, keystone=True), embedded=True) as engine:
        identify = await keystone_of(engine)
        anns = Session(engine, await identify(ann.token))
        with monkeypatch.context() as dying:
            dying.setattr(Inbox, "file", cut_off)
            for attempt in (job, apply_job(groups("other"))):
                with pytest.raises(asyncio.CancelledError):
                    await anns.submit(attempt)
        before = set(ann.trusts())
        assert len(before) == 2
        await anns.submit(job)
        after = set(ann.trusts())
        assert (len(after - before), len(after & before)) == (1, 1)  # The other job's may yet be stored.
        assert (await run(anns, DeleteJob(stack="app"))).status == "completed"


async def test_a_member_is_refused_what_only_an_admin_may_do(server, site, person):
    name = f"stackroll-test-{secrets.token_hex(6)}"
    flavor = hot({"flavor": resource("Nova::Flavor", name=name, ram=64, vcpus=1, is_public=False)})

    def flavors():
        return [
            f for f in site.admin("GET", "compute", "/flavors?is_public=None")["flavors"] if name in f["name"]
        ]

    async with person("member").client(server.url) as member, person("admin").client(server.url) as admin:
        assert (await apply(admin, groups("a"))).status == "completed"
        reply = await apply(member, flavor)  # The stack has the admin's trust until now.
        assert (reply.status, "403" in reply.reason, flavors()) == ("failed", True, [])
        assert (await apply(admin, flavor)).status == "completed"
        assert len(flavors()) == 1
        assert (await run(member, DeleteJob(stack="app"))).status == "failed"
        assert (await run(admin, DeleteJob(stack="app"))).status == "completed"
    assert flavors() == []


async def test_an_application_credential_is_told_why_it_cannot_act(server, person):
    ann = person("member")
    made = ann.api.sdk.identity.create_application_credential(ann.id, "robot")
    auth = {"application_credential_id": made.id, "application_credential_secret": made.secret}
    config = {
        "auth_type": "v3applicationcredential",
        "auth": {"auth_url": ann.config["auth"]["auth_url"], **auth},
    }
    token = openstack.connect(load_yaml_config=False, load_envvars=False, **config).session.get_token()
    async with Client(server.url, token) as robot:
        assert (await apply(robot, hot(), stack="plain")).status == "completed"
        assert "by a trust, and cannot make one" in (await apply(robot, groups("a"))).reason


async def test_a_scheduled_repair_acts_by_the_trust(server, project, person):
    ann = person("member")
    async with ann.client(server.url) as anns:
        assert (await apply(anns, groups("a"))).status == "completed"
        assert (await run(anns, CheckJob(stack="app", every=1, repair=True))).status == "completed"
        lost = project.one("server_groups")["id"]
        project.api("DELETE", "compute", f"/os-server-groups/{lost}")
        assert await eventually(lambda: makers(project), "the repair") == {"a": ann.id}
        assert (await run(anns, DeleteJob(stack="app"))).status == "completed"


async def test_roles(server, service, person):
    async with person("reader").client(server.url) as reader:
        assert await reader.stacks() == []
        assert (await apply(reader, groups("a"))).code == "forbidden"
    async with person("admin").client(server.url) as of_one_project:
        with pytest.raises(Refused, match="it takes the role admin"):
            await of_one_project.inventory.show()
    async with person("admin", project_id=service.project_id).client(server.url) as of_all:
        assert await of_all.inventory.show() == {}


def test_tokens_that_are_turned_away(server, service, project, person):
    ann = person("member")

    def status(token, project_id=project.id):
        return httpx.get(f"{server.url}/v1/{project_id}/stacks", headers={"X-Auth-Token": token}).status_code

    def new_token(without=None):
        config = ann.config | {
            "auth": {key: item for key, item in ann.config["auth"].items() if key != without}
        }
        return openstack.connect(load_yaml_config=False, load_envvars=False, **config).session.get_token()

    assert (status(ann.token), status(ann.token, service.project_id)) == (200, 403)
    assert (status(new_token(without="project_id")), status("gAAAAAnot-a-token")) == (403, 401)
    revoked = new_token()
    ann.api.sdk.identity.delete("/auth/tokens", headers={"X-Subject-Token": revoked}, raise_exc=True)
    assert status(revoked) == 401


async def test_a_token_of_stackrolls_own_gets_neither_the_servers_credentials_nor_a_trust(
    server, project, person
):
    token = server.command.json("token", "create", "--role", "admin", "--project", project.id)["token"]
    async with Client(server.url, token) as outsider, person("member").client(server.url) as anns:
        assert "--lend-credentials" in (await apply(outsider, groups("a"))).reason
        assert (await apply(anns, groups("a"))).status == "completed"
        for job in (apply_job(groups("a", "b")), apply_job(hot()), DeleteJob(stack="app")):
            assert (await run(outsider, job)).code == "forbidden"
        assert list(makers(project)) == ["a"]
        assert (await run(anns, DeleteJob(stack="app"))).status == "completed"


async def test_a_cluster_goes_on_by_the_trust_and_keeps_it_secret(
    clustered, broker_url, database_url, service, project, person
):
    """The job comes by AMQP. Its token is revoked and its server killed before a gate and a signal act."""

    def template(name):
        member = resource("Nova::ServerGroup", name=name)
        grow = {"adjustment_type": "change_in_capacity", "scaling_adjustment": 1}
        return hot(
            {
                "web": resource("Heat::AutoScalingGroup", min_size=1, max_size=2, resource=member),
                "grow": resource("Heat::ScalingPolicy", auto_scaling_group_id=ref("web"), **grow),
            },
            policies=rollout("web", gates={"go": {"when": "before_batch"}}),
        )

    ann, bob = person("member"), person("member")
    act_as(clustered, service.environment)
    clustered.env |= {"STACKROLL_LEASE": "3", "STACKROLL_LOG_LEVEL": "debug"}
    first, worker = clustered.serve("--keystone", "--no-workers"), clustered.worker()
    async with ann.client(broker_url) as producer, bob.client(first.url) as bobs:
        assert (await apply(producer, template("old"))).status == "completed"
        update = await producer.submit(apply_job(template("new")))
        (gate,) = await eventually(bobs.gates)
    token, (trust,) = ann.token, ann.trusts()
    ann.api.sdk.identity.delete("/auth/tokens", headers={"X-Subject-Token": token}, raise_exc=True)
    first.kill()
    second = await asyncio.to_thread(clustered.serve, "--keystone", "--no-workers")

    async with bob.client(second.url) as bobs:
        await bobs.approve(gate.gate)
        assert (await bobs.outcome(update.id)).status == "completed"
        assert (await run(bobs, SignalJob(stack="app", resource="grow"))).status == "completed"
        await bobs.approve((await eventually(bobs.gates))[0].gate)
        await eventually(lambda: len(project.list("server_groups")) == 2, "the group to grow")
        assert {group["user_id"] for group in project.list("server_groups")} == {ann.id}

        said = [await bobs.show("app"), await bobs.resources("app"), [e async for e in bobs.events("app")]]
        rows = [execute(database_url, f"SELECT * FROM {table}") for table in metadata.tables]
        everything = repr([said, rows, *(process.log.read_text() for process in (first, second, worker))])
        assert ann.name in everything
        assert (trust in everything, token in everything) == (False, False)
        assert (await run(bobs, DeleteJob(stack="app"))).status == "completed"


@pytest.fixture
def region(site, server):
    """One of its own, in whose catalog the server is `orchestration`."""
    identity = site.admin.sdk.identity
    with ExitStack() as stack:
        region = identity.create_region(id=f"stackroll-test-{secrets.token_hex(6)}")
        stack.callback(identity.delete_region, region)
        entry = identity.create_service(name=region.id, type="orchestration")
        stack.callback(identity.delete_service, entry)
        url = f"{server.url}/v1/%(project_id)s"
        identity.create_endpoint(service_id=entry.id, interface="public", region_id=region.id, url=url)
        yield region.id


def test_the_openstack_command_finds_it_in_the_catalog_or_by_its_address(
    server, region, project, person, tmp_path
):
    ann = person("member")
    (tmp_path / "app.yaml").write_text(json.dumps(groups("a")))
    with openstack_client(tmp_path, ann.environment | {"OS_REGION_NAME": region}) as command:
        assert "CREATE completed successfully" in command("stack create -t app.yaml --wait --poll 1 app")
        assert makers(project) == {"a": ann.id}
        shown = command.json("stack show app")
        assert (shown["stack_owner"], shown["parameters"]["OS::project_id"]) == (ann.name, project.id)

        sdk = openstack.connect(
            load_yaml_config=False, load_envvars=False, **ann.config | {"region_name": region}
        )
        assert [stack.name for stack in sdk.orchestration.stacks()] == ["app"]

        command("stack abandon app --output-file app.json")
        wait_until(lambda: not ann.trusts(), "the trust to go with its stack")

    direct = {
        "OS_AUTH_TYPE": "admin_token",
        "OS_ENDPOINT": f"{server.url}/v1/{project.id}",
        "OS_TOKEN": ann.token,
    }
    with openstack_client(tmp_path, direct) as command:
        command("stack adopt app --adopt-file app.json")
        wait_until(lambda: command.status("app") == "ADOPT_COMPLETE", "the adoption")
        command("stack delete --yes app")
        wait_until(lambda: not project.list("server_groups"), "the adopted group to go")
