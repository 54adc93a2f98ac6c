"""compose/ without a Docker engine: the file is checked, and its commands run as plain processes."""

import asyncio
import json
import os
import re
import shutil
import subprocess
import sys

import aio_pika
import pytest
import yaml
from aio_pika.exceptions import ChannelClosed

from stackroll.bus import topology
from tests.support.commands import ROOT
from tests.support.services import PrivateRabbit
from tests.support.templates import attr, group, hot, outputs, rollout, simulated
from tests.support.waiting import eventually


@pytest.fixture
def folder(tmp_path):
    """A copy of compose/, with its secrets made."""
    copy = shutil.copytree(
        ROOT / "compose", tmp_path / "compose", ignore=shutil.ignore_patterns(".env", "secrets")
    )
    subprocess.run([sys.executable, "-I", "-S", copy / "make_secrets.py"], check=True)
    return copy


def secrets_in(folder):
    return dict(line.split("=", 1) for line in (folder / ".env").read_text().splitlines())


def test_the_secrets_are_private_and_are_never_replaced(folder, stackroll):
    made = secrets_in(folder)
    assert subprocess.run([sys.executable, folder / "make_secrets.py"], capture_output=True).returncode == 1
    assert secrets_in(folder) == made
    assert [(folder / name).stat().st_mode & 0o077 for name in (".env", "secrets")] == [0, 0]
    printed = stackroll("hook", "secret", env={"STACKROLL_KEY": made["STACKROLL_KEY"]}).stdout.strip()
    assert printed == made["STACKROLL_HOOK_SECRET"]


@pytest.mark.slow
def test_docker_compose_accepts_the_file(folder):
    program = shutil.which("docker-compose")
    if not program:
        pytest.skip("docker-compose is not installed")
    done = subprocess.run(
        [program, "config", "--format", "json"], cwd=folder, capture_output=True, check=True
    )
    services = json.loads(done.stdout)["services"]
    assert services["worker"]["environment"].keys() == {"STACKROLL_KEY", "STACKROLL_BROKER"}
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {
        "127.0.0.1"
    }


@pytest.fixture
def cluster(folder, stackroll, database_url):
    """Each service's own command and settings, with the hosts changed. Gives the accounts' URLs."""
    made, services = secrets_in(folder), yaml.safe_load((folder / "compose.yaml").read_text())["services"]
    config = (folder / "rabbitmq.conf").read_text().replace("/etc/rabbitmq", str(folder / "secrets"))
    with PrivateRabbit(config=config) as broker:

        def settings(service):
            filled = {
                name: re.sub(r"\$\{(\w+)[^}]*}", lambda found: made[found[1]], text).replace(
                    "rabbitmq:5672", f"127.0.0.1:{broker.port}"
                )
                for name, text in services[service]["environment"].items()
            }
            return filled | ({"STACKROLL_DATABASE": database_url} if "STACKROLL_DATABASE" in filled else {})

        for name in ("coordinator-1", "coordinator-2"):
            assert services[name]["command"][:2] == ["stackroll", "serve"]
            stackroll.serve(*services[name]["command"][2:-2], env=settings(name))
        for _ in range(services["worker"]["scale"]):
            stackroll.worker(*services["worker"]["command"][2:], env=settings("worker"))
        hook = subprocess.Popen(
            [sys.executable, folder / "example_hook.py"], env=os.environ | settings("hook")
        )
        stackroll.env |= settings("coordinator-1")
        try:
            yield {
                name: f"amqp://{name}:{made[f'{name.upper()}_PASSWORD']}@127.0.0.1:{broker.port}/stackroll"
                for name in ("producer", "hook", "observer")
            }
        finally:
            hook.kill()
            hook.wait()
            stackroll.close()


def release(name):
    policies = rollout("web", gates={"smoke": {"when": "after_batch", "queue": "smoke"}})
    return hot(
        {"web": group(2, simulated(value=name))},
        policies=policies,
        outputs=outputs(all=attr("web", "output")),
    )


async def publish(channel, exchange, key):
    target = await channel.get_exchange(exchange, ensure=False) if exchange else channel.default_exchange
    await target.publish(aio_pika.Message(b"{}"), key)


async def read(channel, queue):
    await (await channel.get_queue(queue, ensure=False)).get(fail=False)


async def listen(channel, exchange, key):
    await (await channel.declare_queue(exclusive=True)).bind(exchange, key)


TASKS = topology.tasks("OS::Heat::TestResource", "classic").name
OFF_LIMITS = {
    (publish, "", TASKS): "producer hook observer",
    (publish, "stackroll.events", "gate.approved.default.app"): "producer hook observer",
    (publish, "stackroll.jobs", ""): "observer",
    (read, TASKS): "producer hook observer",
    (read, topology.JOBS.name): "producer hook observer",
    (read, topology.DEAD.name): "producer hook observer",
    (read, "stackroll.hooks.default.smoke"): "producer observer",
    (listen, "stackroll.jobs", ""): "producer hook observer",
    (listen, "stackroll.events", "*.*.default.#"): "producer hook",
    (listen, "stackroll.events", "#"): "observer",
    (listen, "stackroll.events", "*.*.other.*"): "observer",
}


@pytest.mark.slow
async def test_each_account_can_do_its_part_of_a_rollout_and_nothing_else(cluster, stackroll):
    token = (await asyncio.to_thread(stackroll, "token", "create", "--role", "member")).stdout.strip()
    seen, replies = [], []

    async def note_event(message):
        seen.append(json.loads(message.body)["type"])

    async def note_reply(message):
        replies.append(json.loads(message.body)["status"])

    async with (
        await aio_pika.connect(cluster["producer"]) as producer,
        await aio_pika.connect(cluster["observer"]) as observer,
    ):
        events = await (await observer.channel()).declare_queue(exclusive=True)
        await events.bind("stackroll.events", "*.*.default.#")
        await events.consume(note_event, no_ack=True)
        channel = await producer.channel()
        inbox, jobs = (
            await channel.declare_queue(exclusive=True),
            await channel.get_exchange("stackroll.jobs", ensure=False),
        )
        await inbox.consume(note_reply, no_ack=True)
        for count, name in enumerate(("v1", "v2", "broken"), 1):
            job = {"action": "apply", "stack": "app", "token": token, "template": release(name)}
            await jobs.publish(aio_pika.Message(json.dumps(job).encode(), reply_to=inbox.name), "")
            await eventually(lambda count=count: len(replies) == 2 * count)
        assert replies[1::2] == ["completed", "completed", "failed"]
        await eventually(lambda: "stackroll.gate.aborted" in seen)

    for (attempt, *arguments), accounts in OFF_LIMITS.items():
        for account in accounts.split():
            async with await aio_pika.connect(cluster[account]) as connection:
                with pytest.raises(ChannelClosed, match="ACCESS_REFUSED"):
                    await attempt(await connection.channel(), *arguments)
