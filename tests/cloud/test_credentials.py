"""A process's own credentials, from clouds.yaml and OS_*."""

import json

import pytest

from stackroll.client import Client
from stackroll_schemas.jobs import DeleteJob
from stackroll_workers.openstack.credentials import Credentials
from stackroll_workers.resource_type import PermanentError
from tests.cloud.people import Person, act_as
from tests.cloud.stacks import resource
from tests.support.engines import apply, run
from tests.support.templates import hot, outputs

TEMPLATE = hot({"g": resource("Nova::ServerGroup")}, outputs=outputs(project={"get_param": "OS::project_id"}))


@pytest.fixture(scope="module")
def stranger(site):
    with site.project() as other, Person(site, other.id, "member") as person:
        yield person


def test_a_stack_takes_only_credentials_for_where_it_was_made(stackroll, project, stranger, tmp_path):
    own, template = project.environment(tmp_path), stackroll.write("app.yaml", json.dumps(TEMPLATE))
    stackroll("up", "app", "-t", template)
    assert stackroll.json("outputs", "app") == {"project": project.id}

    act_as(stackroll, stranger.environment)
    for command in (("down", "app", "--yes"), ("check", "app")):
        refusal = stackroll(*command, code=2).stderr
        assert (project.id in refusal, stranger.project_id in refusal) == (True, True)
    act_as(stackroll, {"OS_CLIENT_CONFIG_FILE": str(stackroll.write("none.yaml", "clouds: {}"))})
    assert "set OS_CLOUD" in stackroll("down", "app", "--yes", code=2).stderr
    assert stackroll.json("show", "app")["status"] == "CREATE_COMPLETE"

    act_as(stackroll, own)
    stackroll("down", "app", "--yes")


async def test_servers_and_workers_lend_theirs_only_as_told(clustered, project, stranger):
    tokens = [
        clustered.json("token", "create", "--role", "admin", "--project", p)["token"] for p in ("a", "b")
    ]
    server = clustered.serve("--no-workers", "--lend-credentials", "a")
    async with Client(server.url, tokens[0]) as lent, Client(server.url, tokens[1]) as other:

        async def with_worker(*arguments, env=None):
            worker = clustered.worker(*arguments, env=env)
            reply = await apply(lent, TEMPLATE)
            worker.terminate()
            worker.wait()
            return reply

        assert (await apply(other, TEMPLATE)).code == "forbidden"
        assert "does not lend" in (await with_worker()).reason
        elsewhere = stranger.environment | {"OS_CLOUD": "envvars"}
        assert stranger.project_id in (await with_worker("--lend-credentials", "*", env=elsewhere)).reason
        assert project.list("server_groups") == []

        clustered.worker("--lend-credentials", "a")
        assert (await apply(lent, TEMPLATE)).status == "completed"
        assert len(project.list("server_groups")) == 1
        assert (await run(lent, DeleteJob(stack="app"))).status == "completed"


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"OS_PASSWORD": "not-the-password"}, "HTTP 401"),
        ({"OS_PASSWORD": ""}, "set OS_PASSWORD"),
        ({"OS_REGION_NAME": "Mars"}, "the cloud has no region 'Mars'"),
        ({"OS_CACERT": "missing.pem"}, "there is no file missing.pem"),
        ({"OS_PROJECT_ID": ""}, "name no project"),
        ({"OS_AUTH_TYPE": "guesswork"}, "guesswork"),
    ],
)
async def test_a_mistake_in_the_settings_is_named(stranger, monkeypatch, change, reason):
    monkeypatch.delenv("OS_CLOUD", raising=False)
    for name, value in (stranger.environment | change).items():
        monkeypatch.setenv(name, value)
    with pytest.raises(PermanentError, match=reason):
        await Credentials().own()


async def test_a_token_is_kept_until_it_is_rejected(project):
    credentials = Credentials()
    login = await credentials.own()
    first = await login.token()
    assert (await credentials.own(), await login.token()) == (login, first)
    second = await login.token(rejected=first)
    assert (second != first, await login.token(rejected=first)) == (True, second)
