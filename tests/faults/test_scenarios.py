"""Crashes that have left other engines with stuck stacks and orphans."""

import asyncio
from pathlib import Path

import pytest

from tests.faults.cluster import Cluster
from tests.faults.conftest import LEASE
from tests.support.commands import end_local_programs
from tests.support.templates import hot
from tests.support.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


@pytest.fixture
async def cluster(tmp_path, postgres, rabbit):
    env = {"PYTHONPATH": str(Path(__file__).with_name("plugin"))}
    async with Cluster(tmp_path, postgres, rabbit, lease=LEASE, env=env).running(workers=1) as running:
        yield running


def apply(cluster, stack, kind, **properties):
    template = hot({"it": {"type": kind, "properties": properties}})
    return cluster.outsiders.run({"action": "apply", "stack": stack, "template": template})


async def test_an_object_made_before_its_worker_was_killed_is_found_and_not_made_again(cluster):
    objects = cluster.world.folder / "objects"
    with cluster.world.held():
        creating = asyncio.create_task(
            apply(cluster, "app", "Cloud::Volume", world=str(cluster.world.folder))
        )
        [volume] = await eventually(lambda: [path for path in objects.iterdir() if path.read_text()])
        cluster.workers[0].process.kill()
        cluster.workers[0].process.wait()
    cluster.workers[1].start()
    assert (await creating)["status"] == "completed"
    assert list(objects.iterdir()) == [volume]
    assert (await cluster.outsiders.run({"action": "delete", "stack": "app"}))["status"] == "completed"
    assert list(objects.iterdir()) == []


async def test_a_plug_in_that_raises_the_unexpected_fails_its_resource_with_a_reason(cluster):
    for surprise in ("KeyError", "SystemExit", "CancelledError"):
        reply = await apply(cluster, surprise, "Cloud::Volume", world="", surprise=surprise)
        assert reply["status"] == "failed"
        assert surprise in reply["reason"]
    await cluster.audit()


async def test_when_a_machine_is_lost_another_runs_only_the_scripts_that_are_repeatable(cluster, tmp_path):
    world = cluster.world

    def script(stack, repeatable):
        create = f"echo begin >> journals/{stack}; while [ -e hold ]; do sleep 0.1; done"
        return apply(
            cluster, stack, "Local::Command", create=create, cwd=str(world.folder), repeatable=repeatable
        )

    with world.held():
        replies = asyncio.gather(script("safe", True), script("unsafe", False))
        await eventually(lambda: world.journal("safe") and world.journal("unsafe"))
        cluster.workers[0].process.kill()
        cluster.workers[0].process.wait()
        end_local_programs(cluster.stackroll.home)
    cluster.stackroll.env["STACKROLL_HOME"] = str(tmp_path / "another machine")
    cluster.workers[1].start()
    safe, unsafe = await replies
    assert (safe["status"], len(world.journal("safe"))) == ("completed", 2)
    assert (unsafe["status"], len(world.journal("unsafe"))) == ("failed", 1)
    assert "its outcome is unknown" in unsafe["reason"]
