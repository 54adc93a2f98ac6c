"""A hidden parameter goes through a whole cluster, and is then looked for everywhere that it must not be."""

import asyncio
import base64
import json

import aio_pika
import httpx

from stackroll.bus import topology
from stackroll.store.tables import metadata
from tests.support.services import execute
from tests.support.templates import attr, group, hot, outputs, rollout
from tests.support.waiting import eventually

MARKER = "m4rk3r-0f-4-s3cr3t"
PASSWORD = {"get_param": "password"}


def template(release, script='echo "$DSN"; echo "${DSN#db://}" >&2'):
    dsn = {"str_replace": {"template": "db://P", "params": {"P": PASSWORD}}}
    member = {
        "type": "Local::Command",
        "properties": {"create": script, "env": {"DSN": dsn, "RELEASE": release}},
    }
    gates = {
        "by_queue": {"when": "after_batch", "queue": "marker"},
        "by_run": {"when": "after_batch", "run": ["echo", PASSWORD]},
    }
    return hot(
        {
            "web": group(1, member),
            "file": {"type": "Local::File", "properties": {"path": PASSWORD, "content": PASSWORD}},
        },
        parameters={"password": {"type": "string", "hidden": True, "constraints": [{"length": {"max": 30}}]}},
        policies=rollout("web", gates=gates),
        outputs=outputs(printed=attr("web", "stdout")),
    )


async def test_a_hidden_parameter_is_in_nothing_that_the_engine_says_sends_or_stores(
    clustered, broker_url, database_url
):
    stackroll, seen = clustered, {}
    stackroll.env["STACKROLL_LOG_LEVEL"] = "debug"

    async def command(*arguments, role="member", code=0):
        env = {"STACKROLL_URL": server.url, "STACKROLL_TOKEN": tokens[role]}
        done = await asyncio.to_thread(stackroll, *arguments, env=env, code=code)
        return done.stdout + done.stderr

    def source(content, password=MARKER):
        path = stackroll.write(f"t{len(seen)}.json", json.dumps(content))
        return "app", "-t", path, "-e", stackroll.write("env.yaml", f"parameters:\n  password: {password}\n")

    tokens = {
        role: stackroll("token", "create", "--role", role).stdout.strip() for role in ("member", "reader")
    }
    server = stackroll.serve("--no-workers", "--allow-local")
    async with await aio_pika.connect(broker_url) as connection:
        channel = await connection.channel()
        events = await channel.declare_queue(exclusive=True)
        await events.bind("stackroll.events", "#")
        hook = await channel.declare_queue("stackroll.hooks.default.marker", durable=True)

        async def peek(spec):
            queue = await channel.declare_queue(spec.name, durable=True, arguments=spec.arguments)
            message = await eventually(lambda: queue.get(fail=False))
            await message.nack()
            return message.body

        creating = asyncio.create_task(command("up", *source(template(1))))
        seen["a task"] = await peek(topology.tasks("Local::Command", "classic"))
        worker = await asyncio.to_thread(stackroll.worker, "--allow-local")
        seen["up"] = await creating
        assert (stackroll.folder / MARKER).read_text() == MARKER
        assert MARKER in await command("outputs", "app")

        seen["a plan"] = await command("plan", *source(template(2), f"{MARKER}-2"), "--json")
        seen["a refusal"] = await command("up", *source(template(2), MARKER * 2), code=2)
        rolling = asyncio.create_task(command("up", *source(template(2)), "--yes"))
        seen["a gate request"] = (await eventually(lambda: hook.get(no_ack=True, fail=False))).body
        request = json.loads(seen["a gate request"])["data"]
        async with httpx.AsyncClient(
            base_url=f"{server.url}/v1/default", trust_env=False, follow_redirects=True, timeout=60
        ) as http:
            await http.post(
                f"/gates/{request['gate']}", json={"verdict": "approve", "token": request["token"]}
            )
            seen["a rollout"] = await rolling
            seen["batch.closed"] = (await eventually(lambda: hook.get(no_ack=True, fail=False))).body
            failing = template(3, 'echo "no access for ${DSN#db://}" >&2; exit 1')
            seen["a failure"] = await command("up", *source(failing), "--yes", code=1)
            assert "no access for ******" in seen["a failure"]

            stack = "/stacks/app/" + json.loads(await command("show", "app", "--json"))["id"]
            for path in (
                "",
                "/environment",
                "/template",
                "/files",
                "/export",
                "/resources/file",
                "/events?nested_depth=2",
            ):
                seen[path] = (await http.get(stack + path, headers={"x-auth-token": tokens["reader"]})).text
        for name in ("show", "outputs", "resources", "events", "history", "gates"):
            seen[name] = await command(name, "app", "--json", role="reader")
        seen["published events"] = b""
        while message := await events.get(no_ack=True, fail=False):
            seen["published events"] += message.body

    seen["the database"] = repr(
        [tuple(row) for table in metadata.tables for row in execute(database_url, f"SELECT * FROM {table}")]
    )
    seen |= {"the server's log": server.log.read_text(), "the worker's log": worker.log.read_text()}
    forms = (MARKER, MARKER.encode().hex(), base64.b64encode(MARKER.encode()).decode())
    assert all(seen.values())
    assert [where for where, text in seen.items() if any(form in str(text) for form in forms)] == []
