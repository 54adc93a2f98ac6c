"""A worker is frozen just before its effect, is given up for lost, and has the effect when it wakes."""

import asyncio

import pytest

from stackroll_schemas.jobs import DeleteJob
from tests.simulation.chaos import LEASE
from tests.simulation.loop import current_process
from tests.simulation.scenes import apply, scene, server
from tests.simulation.world import Server

FROZEN = 10 * LEASE


def freeze_the_next_run(cluster):
    async def peril(where, weight=1):
        if where == "before an effect":
            del cluster.chaos.peril
            current_process().freeze(FROZEN)
            await asyncio.sleep(0)

    cluster.chaos.peril = peril


async def create_with_a_stale_run(cluster, resource):
    owner = cluster.add_coordinator()
    cluster.add_worker(), cluster.add_worker()
    freeze_the_next_run(cluster)
    assert (await cluster.run(apply({"a": resource}))).status == "completed"
    return owner


async def after_the_thaw(cluster):
    """Gives the objects in the world."""
    await asyncio.sleep(FROZEN + 5 * LEASE)
    assert cluster.chaos.faults["stale run"] == 1
    return list(cluster.world.objects.values())


@scene
async def test_a_second_object_is_deleted_though_the_stack_is_idle(cluster):
    await create_with_a_stale_run(cluster, server())
    [known] = cluster.world.objects.values()
    assert await after_the_thaw(cluster) == [known]


@scene
async def test_an_object_is_deleted_though_its_stack_is_gone(cluster):
    await create_with_a_stale_run(cluster, server())
    await cluster.run(DeleteJob(stack="app"))
    assert await after_the_thaw(cluster) == []
    assert (await cluster.run(apply({"a": server()}))).revision == 1, "the name is still free"


@scene
async def test_a_late_result_is_heard_on_a_seat_that_nobody_holds(cluster):
    owner = await create_with_a_stale_run(cluster, server())
    cluster.add_coordinator()
    await asyncio.sleep(1)
    owner.stop()
    assert len(await after_the_thaw(cluster)) == 1


@scene
async def test_an_update_that_ends_after_a_later_one_is_put_right(cluster):
    cluster.add_coordinator(), cluster.add_worker(), cluster.add_worker()
    await cluster.run(apply({"a": server(value=1)}))
    freeze_the_next_run(cluster)
    for value in (2, 3):
        await cluster.run(apply({"a": server(value=value)}))
    assert [item.properties["value"] for item in await after_the_thaw(cluster)] == [3]


@pytest.mark.parametrize("how", ["retained", "abandoned"])
@scene
async def test_what_was_left_in_place_is_not_cleaned_up(cluster, how):
    policy = {"deletion_policy": "Retain"} if how == "retained" else {}
    await create_with_a_stale_run(cluster, server() | {"type": "Sim::Volume"} | policy)
    await cluster.run(DeleteJob(stack="app", abandon=how == "abandoned"))
    assert len(await after_the_thaw(cluster)) == 1
    cluster.world.objects.clear()


@pytest.mark.parametrize("trait", [("holdings", lambda properties: {"a path"}), ("local", True)])
@scene
async def test_an_object_that_could_be_another_stacks_is_not_cleaned_up(cluster, monkeypatch, trait):
    monkeypatch.setattr(Server, *trait)
    await create_with_a_stale_run(cluster, server())
    await cluster.run(DeleteJob(stack="app"))
    assert len(await after_the_thaw(cluster)) == 1
    cluster.world.objects.clear()
