import asyncio
import json

import aio_pika
import httpx
import pytest

from stackroll_schemas.amqp import JOBS_EXCHANGE
from stackroll_schemas.jobs import CheckJob
from tests.hooks.support import fleet
from tests.monitoring.support import receiving
from tests.support.engines import admin_session, apply, settings_for
from tests.support.templates import hot
from tests.support.waiting import eventually, free_port, wait_until

TRACE, PRODUCER = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
TRACEPARENT = f"00-{TRACE}-{PRODUCER}-01"


@pytest.fixture
def receiver():
    with receiving() as server:
        server.env = {"OTEL_EXPORTER_OTLP_ENDPOINT": server.url, "OTEL_BSP_SCHEDULE_DELAY": "50"}
        server.env["OTEL_EXPORTER_OTLP_TIMEOUT"] = "60"  # A command would give up on us within a second.
        server.named = lambda name: [s for s in server.spans if s.name == name and s.trace == TRACE]
        yield server


def post(url, body, headers=None):
    httpx.post(url, json=body, headers=headers, trust_env=False, timeout=60).raise_for_status()


def up(stackroll, template, **options):
    return stackroll("up", "app", "-t", stackroll.write("app.json", json.dumps(template)), **options)


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        (f" {TRACEPARENT} ", TRACEPARENT),
        (f"01{TRACEPARENT[2:]}-more", TRACEPARENT),
        (f"{TRACEPARENT}-more", None),
        (f"{TRACEPARENT}\r\nx: y", None),
        (f"ff{TRACEPARENT[2:]}", None),
        (TRACEPARENT.upper(), None),
        (f"00-{'0' * 32}-{PRODUCER}-01", None),
        (f"00-{TRACE}-{'0' * 16}-01", None),
        ("", None),
    ],
)
def test_a_malformed_traceparent_is_ignored(given, kept):
    assert CheckJob(stack="app", traceparent=given).traceparent == kept


async def test_with_tracing_off_a_trace_passes_through_and_is_no_part_of_a_job(tmp_path, receiver):
    gates = {"smoke": {"url": f"{receiver.url}/hook"}}
    async with admin_session(settings_for(tmp_path)) as session:
        await apply(session, fleet("v1", gates, count=1))
        first = await apply(session, fleet("v2", gates, count=1), id="job", traceparent=TRACEPARENT)
        assert await apply(session, fleet("v2", gates, count=1), id="job") == first
    assert (receiver.others[0]["traceparent"], receiver.spans) == (TRACEPARENT, [])


def test_a_command_loads_neither_library_unless_asked(stackroll, receiver):
    off = receiver.env | {"OTEL_SDK_DISABLED": "true", "PYTHONPROFILEIMPORTTIME": "1"}
    imports = up(stackroll, fleet("v1"), env=off).stderr
    assert "stackroll.coordinator.coordinator" in imports
    assert ("opentelemetry" in imports, "prometheus_client" in imports, receiver.spans) == (False, False, [])


def test_a_failure_shows_in_the_trace_and_its_secret_does_not(stackroll, receiver):
    script = {"create": 'echo "bad $WORD" >&2; exit 3', "env": {"WORD": {"get_param": "word"}}}
    template = hot(
        {"step": {"type": "Local::Command", "properties": script}},
        parameters={"word": {"type": "string", "hidden": True, "default": "hunter2"}},
    )
    up(stackroll, template, code=1, env=receiver.env | {"TRACEPARENT": TRACEPARENT})
    [task], [operation] = receiver.named("create Local::Command"), receiver.named("operation create")
    assert (task.service, task.attributes["stackroll.resource"]) == ("stackroll", "step")
    assert task.error == "the create script exited with code 3"
    assert (operation.error, b"hunter2" in receiver.raw) == (f"step: {task.error}: bad ******", False)


@pytest.mark.slow
@pytest.mark.parametrize("door", ["http", "amqp"])
async def test_a_trace_goes_from_producer_to_worker_to_hooks_and_outlives_the_server(
    clustered, receiver, door
):
    def start_server():
        env = receiver.env | {"OTEL_SERVICE_NAME": "server"}
        options = ("--no-auth", "--no-workers", "--allow-local", "--allow-hook-host", "127.0.0.1")
        clustered.env["STACKROLL_URL"] = (server := clustered.serve(*options, env=env)).url
        return server

    server = start_server()
    clustered.worker(env=receiver.env | {"OTEL_SERVICE_NAME": "worker"})
    gates = {
        "sign_off": {"when": "before_batch"},
        "webhook": {"url": f"{receiver.url}/hook"},
        "command": {"run": ["sh", "-c", "echo $TRACEPARENT >> seen"]},
        "queued": {"queue": door},
    }
    up(clustered, fleet("v1", gates, count=1))
    job = {"action": "apply", "stack": "app", "template": fleet("v2", gates, count=1)}
    async with await aio_pika.connect(clustered.env["STACKROLL_BROKER"]) as connection:
        channel, headers = await connection.channel(), {"traceparent": TRACEPARENT}
        if door == "http":
            post(f"{server.url}/v1/default/jobs", job, headers)
        else:
            exchange = await channel.get_exchange(JOBS_EXCHANGE)
            await exchange.publish(aio_pika.Message(json.dumps(job).encode(), headers=headers), "")
        [gate] = await asyncio.to_thread(wait_until, lambda: clustered.json("gates"))
        server.terminate()
        server.wait()
        start_server()
        clustered("approve", gate["gate"])
        await eventually(lambda: len(receiver.named("hook gate.requested")) == 3, "the hooks")
        message = await (await channel.get_queue(f"stackroll.hooks.default.{door}")).get(no_ack=True)
    question = json.loads(message.body)["data"]
    verdict = {"verdict": "approve", "token": question["token"]}
    post(f"{clustered.env['STACKROLL_URL']}/v1/default/gates/{question['gate']}", verdict)

    [operation] = wait_until(lambda: receiver.named("operation update"))
    [task] = wait_until(lambda: receiver.named("update OS::Heat::TestResource"))
    [taken], calls = receiver.named("job apply"), receiver.named("hook gate.requested")
    assert (taken.parent, taken.service, task.service, operation.error) == (
        PRODUCER,
        "server",
        "worker",
        None,
    )
    assert {span.parent for span in (operation, task, *calls, *receiver.named("gate before_batch"))} == {
        taken.id
    }
    assert {call.attributes["stackroll.gate"]: f"00-{TRACE}-{call.id}-01" for call in calls} == {
        "webhook": receiver.others[0]["traceparent"],
        "command": (clustered.folder / "seen").read_text().split()[0],
        "queued": message.headers["traceparent"],
    }


@pytest.mark.parametrize(("env", "retries"), [({}, False), ({"OTEL_EXPORTER_OTLP_TIMEOUT": "3"}, True)])
@pytest.mark.slow
def test_a_command_waits_for_a_collector_that_is_down_only_if_told_to(stackroll, env, retries):
    down = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{free_port()}", "STACKROLL_LOG_LEVEL": "info"}
    said = up(stackroll, hot({}), env=down | env).stderr
    assert "Failed to export" in said
    assert ("retrying in" in said) == retries
