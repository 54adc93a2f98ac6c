"""One stack's size, slowness or trouble is not another's. Times here are virtual, so they are exact."""

import asyncio
from collections import Counter
from dataclasses import replace

from stackroll.converge import machine
from stackroll.converge.machine import Machine
from stackroll.store.journal import Journal
from stackroll_schemas.jobs import ApplyJob, DeleteJob
from tests.simulation.promises import MARKER
from tests.simulation.scenes import apply, begun, many, outcome, scene, server
from tests.support.templates import group, hot

SMALL = {"only": server()}


def errors(cluster):
    return [entry for entry in cluster.logs if entry["log_level"] == "error"]


@scene
async def test_a_small_stack_gets_one_of_the_next_free_slots(cluster):
    """The huge one's tasks fill the worker's slots, its prefetch and the queue, for 15 rounds."""
    cluster.add_coordinator(), cluster.add_worker(concurrency=20)
    await cluster.submit(many(300, seconds=8))
    await begun(cluster, 20)
    assert (await cluster.run(apply(SMALL), within=17)).status == "completed"


@scene
async def test_a_small_stack_ends_between_the_turns_of_a_huge_one(cluster, monkeypatch):
    monkeypatch.setattr(machine, "STEPS_PER_TURN", 10)
    cluster.add_coordinator(), cluster.add_worker()
    await cluster.submit(apply({"all": group(500, {"type": "OS::Heat::None"})}, "huge"))
    await cluster.submit(apply(SMALL))
    await cluster.settle()
    query = "SELECT name FROM events JOIN stacks ON id = stack_id WHERE kind LIKE 'operation.%' ORDER BY time"
    assert [name for (name,) in cluster.sql(query)] == ["huge", "app", "app", "huge"]


@scene
async def test_a_stack_that_is_slow_to_load_keeps_no_other_waiting(cluster, monkeypatch):
    cluster.add_coordinator(), cluster.add_worker()
    huge, load = await cluster.run(apply(SMALL, "huge")), Journal.load

    async def slowly(self, stack_id):
        await asyncio.sleep(60 if stack_id == huge.stack_id else 0)
        return await load(self, stack_id)

    monkeypatch.setattr(Journal, "load", slowly)
    await cluster.submit(DeleteJob(stack="huge"))
    assert (await cluster.run(apply(SMALL), within=1)).status == "completed"


@scene
async def test_a_full_worker_does_not_hoard_a_batch_while_another_idles(cluster):
    cluster.add_coordinator()
    for _ in range(3):
        cluster.add_worker(concurrency=4)
    await cluster.run(many(12, seconds=60), within=70)
    assert list(Counter(worker for _, worker, _ in cluster.world.started).values()) == [4, 4, 4]


@scene
async def test_a_stack_has_a_bounded_number_of_tasks_out(cluster):
    cluster.settings = replace(cluster.settings, limits=replace(cluster.settings.limits, max_running_tasks=5))
    cluster.add_coordinator()
    queued = await cluster.submit(job := many(30, seconds=0))
    await asyncio.sleep(5)
    assert sum(resource.task is not None for resource in cluster.resources(queued.stack_id)) == 5
    cluster.add_worker()
    assert (await outcome(cluster, job)).status == "completed"


@scene
async def test_tasks_share_messages(cluster):
    cluster.add_coordinator(), cluster.add_worker()
    await cluster.run(many(128, seconds=0))
    assert cluster.broker.sent["tasks"] == 2
    assert cluster.broker.sent["reports"] <= 4


@scene
async def test_rows_that_the_store_rejects_fail_only_their_own_stack(cluster, monkeypatch):
    commit, company = Journal.commit, []

    async def picky(self, rows):
        if any(stack.name == "bad" and changes.tasks for stack, changes, _ in rows.changes):
            company.append(len(rows.changes))
            raise ValueError("no such value can be stored")
        await commit(self, rows)

    monkeypatch.setattr(Journal, "commit", picky)
    cluster.add_coordinator(), cluster.add_worker()
    jobs = [apply(SMALL, name) for name in (*(f"good{n}" for n in range(10)), "bad", "good")]
    replies = await asyncio.gather(*map(cluster.run, jobs))
    assert max(company) > 1, "the test needs a shared commit"
    assert {reply.stack: reply.status for reply in replies if reply.status != "completed"} == {
        "bad": "refused"
    }
    assert {entry["stack"] for entry in errors(cluster)} == {"bad"}


@scene
async def test_a_bug_ends_the_operation_and_is_logged_without_its_message(cluster, monkeypatch):
    def advance(self, now, **options):
        raise KeyError(MARKER)

    cluster.add_coordinator(), cluster.add_worker()
    await cluster.submit(job := apply({"a": server(1)}))
    await begun(cluster)
    with monkeypatch.context() as patch:
        patch.setattr(Machine, "advance", advance)
        reply = await outcome(cluster, job)
    assert (reply.status, "a bug" in reply.reason) == ("failed", True)
    assert {(e["stack"], e["operation"], e["error"]) for e in errors(cluster)} == {("app", 1, "KeyError")}
    assert MARKER not in str(cluster.logs)


@scene
async def test_a_failure_is_logged_with_its_place_and_without_its_secret(cluster):
    cluster.add_coordinator(), cluster.add_worker()
    template = hot(
        {"a": server(fail=True, value={"get_param": "word"})},
        parameters={"word": {"type": "string", "hidden": True}},
    )
    await cluster.run(ApplyJob(stack="app", template=template, parameters={"word": MARKER}))
    [logged] = [entry for entry in cluster.logs if entry["event"] == "resource.failed"]
    assert (logged["stack"], logged["operation"], logged["resource"]) == ("app", 1, "a")
    assert "it rejects the value" in logged["reason"]
    assert MARKER not in str(cluster.logs)
