"""Times here are virtual, so they are exact."""

import asyncio

import pytest

from stackroll.store.journal import Journal
from stackroll.store.seats import Seats
from stackroll_schemas.jobs import CancelJob
from tests.simulation.chaos import LEASE
from tests.simulation.scenes import apply, begun, outcome, scene, server
from tests.support.templates import rollout

CHAIN = {"first": server(1), "second": server() | {"depends_on": "first"}}


async def under_way(cluster, resources=CHAIN):
    """Two coordinators and two workers, of which the ones that have the job are given."""
    owner, job = cluster.add_coordinator(), apply(resources)
    cluster.add_coordinator(), cluster.add_worker(), cluster.add_worker()
    await cluster.submit(job, via=owner)
    return owner, await begun(cluster), job


async def seconds_until_the_next_run(cluster):
    since = cluster.chaos.now
    await begun(cluster, 2)
    return cluster.chaos.now - since


@pytest.mark.parametrize("victims", ["coordinator", "worker", "coordinator and worker"])
@scene
async def test_work_resumes_within_15_seconds_of_a_kill(cluster, victims):
    owner, worker, job = await under_way(cluster)
    for node in (owner, worker):
        if node.name.partition("-")[0] in victims:
            node.kill()
    assert await seconds_until_the_next_run(cluster) < 15
    assert (await outcome(cluster, job)).status == "completed"


@scene
async def test_work_goes_on_at_once_after_a_coordinator_stops(cluster):
    owner, _, _ = await under_way(cluster)
    owner.stop()
    assert await seconds_until_the_next_run(cluster) < 1.1, "the first resource takes a second"


@scene
async def test_a_worker_that_stops_hands_its_task_on_at_once(cluster):
    _, worker, _ = await under_way(cluster, {"slow": server(60)})
    worker.stop()
    assert await seconds_until_the_next_run(cluster) < 2, "its grace is a second"


@scene
async def test_a_long_task_runs_once_through_a_takeover(cluster):
    owner, _, job = await under_way(cluster, {"slow": server(6 * LEASE)})
    owner.kill()
    assert (await outcome(cluster, job)).status == "completed"
    assert len(cluster.world.started) == 1


@pytest.mark.parametrize("link", ["store", "broker"])
@scene
async def test_a_coordinator_with_one_link_cut_makes_way(cluster, link):
    owner, _, _ = await under_way(cluster)
    cluster.chaos.cut(("store", owner), 1e6) if link == "store" else owner.cut_from_broker(1e6)
    assert await seconds_until_the_next_run(cluster) < 15
    assert cluster.world.started[1][2].path == "second", "the first was not run again"


@scene
async def test_jobs_are_answered_while_nobody_has_the_broker(cluster):
    cluster.add_coordinator().cut_from_broker(10 * LEASE)
    await cluster.submit(job := apply(CHAIN))
    await asyncio.sleep(3 * LEASE)
    assert (await cluster.run(CancelJob(stack="app"), within=LEASE)).status == "completed"
    assert cluster.reply(job.id).status == "failed"


@scene
async def test_a_frozen_coordinator_wakes_and_causes_nothing(cluster):
    """It is frozen with a hook call, events and a reply all waiting for the broker to come back."""
    owner = cluster.add_coordinator()
    cluster.add_worker()
    cluster.broker.on_hook = lambda body: None
    policies = rollout("a", gates={"drain": {"when": "before_batch", "queue": "drain", "timeout": 8 * LEASE}})
    await cluster.run(apply({"a": server(value=1)}, policies=policies))
    owner.cut_from_broker(1)
    await cluster.submit(apply({"a": server(value=2)}, policies=policies))
    await asyncio.sleep(0.5)
    owner.freeze(3 * LEASE)
    cluster.add_coordinator()
    mark = len(cluster.chaos.trace)
    await asyncio.sleep(5 * LEASE)
    deeds = [(who, what) for _, who, what, *_ in cluster.chaos.trace[mark:]]
    assert {what for _, what in deeds} >= {"calls", "publishes", "replies"}
    assert owner.name not in {who for who, _ in deeds}
    assert owner.coordinator.healthy


@scene
async def test_a_former_owner_that_finds_a_job_taken_knows_that_it_is_fenced(cluster, monkeypatch):
    async def slow_renewal(*args, renew=Seats.renew):
        await asyncio.sleep(0.1)
        return await renew(*args)

    owner, _, job = await under_way(cluster, {"slow": server(6 * LEASE)})
    stack_id, seat = cluster.reply(job.id).stack_id, owner.coordinator.seating.own
    owner.freeze(3 * LEASE)
    await asyncio.sleep(2 * LEASE)
    [successor] = [node for node in cluster.nodes if node.coordinator and node is not owner]
    await cluster.submit(CancelJob(stack="app"), via=successor)
    owner.coordinator.notice(stack_id, seat, 2)  # As its first poll will.
    monkeypatch.setattr(Seats, "renew", slow_renewal)
    await outcome(cluster, job)
    assert [entry for entry in cluster.logs if entry["log_level"] == "error"] == []


@scene
async def test_a_server_that_stalls_with_nobody_to_take_over_just_goes_on(cluster):
    owner = cluster.add_coordinator()
    cluster.add_worker()
    await cluster.submit(job := apply({"slow": server(6 * LEASE)}))
    await begun(cluster)
    seat = owner.coordinator.seating.own
    owner.freeze(3 * LEASE)
    assert (await outcome(cluster, job)).status == "completed"
    assert (len(cluster.world.started), owner.coordinator.seating.own) == (1, seat)


@scene
async def test_a_worker_that_is_cut_off_stops_before_another_starts(cluster):
    _, worker, _ = await under_way(cluster, {"slow": server(6 * LEASE)})
    worker.cut_from_broker(3 * LEASE)
    await asyncio.sleep(0.9 * LEASE)
    assert (cluster.world.running, len(cluster.world.started)) == (False, 1)
    assert await begun(cluster, 2) is not worker


@scene
async def test_a_task_that_the_broker_lost_is_sent_again(cluster):
    cluster.add_coordinator()
    await cluster.submit(job := apply(CHAIN))
    await asyncio.sleep(1)
    cluster.broker.lose("tasks")
    cluster.add_worker()
    assert (await outcome(cluster, job)).status == "completed"
    assert cluster.chaos.now < 4 * LEASE


@scene
async def test_a_commit_that_lands_late_is_not_made_twice(cluster, monkeypatch):
    commit = Journal.commit

    async def first_lands_late(self, rows):
        monkeypatch.setattr(Journal, "commit", commit)
        cluster.chaos.chances = {"late commit": 1}
        try:
            await commit(self, rows)
        finally:
            cluster.chaos.chances = {}

    monkeypatch.setattr(Journal, "commit", first_lands_late)
    cluster.add_coordinator(), cluster.add_worker()
    assert (await cluster.run(apply(CHAIN))).status == "completed"
    assert cluster.chaos.faults["late commit"] == 1
    assert [entry for entry in cluster.logs if entry["log_level"] == "error"] == []
