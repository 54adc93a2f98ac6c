"""What an engine promises, on each pair of a store and a bus."""

import asyncio

from stackroll.service.access import Caller
from stackroll.service.engine import running_engine
from stackroll.service.session import Session
from stackroll_schemas.jobs import DeleteJob, VerdictJob
from tests.support.engines import admin_session, apply, apply_job, run
from tests.support.templates import attr, group, hot, outputs, rollout, simulated
from tests.support.waiting import eventually

AWKWARD = {"text": "nul \0, é, 🙂, ' \" % \\", "z": 1.0, "a": [10**30, None, True], "$secret": {}}


async def test_a_stack_lives_and_goes(settings):
    def template(count):
        resources = {
            "g": group(count, simulated(value="v%index%")),
            "odd_%": {"type": "OS::Heat::Value", "properties": {"value": AWKWARD}},
            "key": {"type": "OS::Heat::RandomString"},
        }
        return hot(
            resources,
            outputs=outputs(g=attr("g", "output"), odd=attr("odd_%", "value"), key=attr("key", "value")),
        )

    async with admin_session(settings) as session:
        assert (await apply(session, template(3))).status == "completed"
        key = (await session.outputs("app")).values["key"]
    async with admin_session(settings) as session:
        reply = await apply(session, template(2))
        assert repr((await session.outputs("app")).values) == repr(
            {"g": ["v0", "v1"], "odd": AWKWARD, "key": key}
        )
        assert [resource.path for resource in await session.resources("app")] == [
            "g",
            "g/0",
            "g/1",
            "key",
            "odd_%",
        ]
        await run(session, DeleteJob(stack="app"))
        assert await session.stacks() == []
        assert (await apply(session, hot())).stack_id != reply.stack_id


async def test_a_repeated_job_takes_effect_once_and_its_id_is_not_for_another(settings):
    async with admin_session(settings) as session:
        job = apply_job(hot({"a": simulated()}), id="one", join=False)
        replies = await asyncio.gather(*(run(session, job) for _ in range(4)))
        assert {(reply.status, reply.operation) for reply in replies} == {("completed", 1)}
        assert (await apply(session, hot(), id="one")).code == "conflict"
        assert len(await session.history("app")) == 1


async def test_events_have_no_gaps_in_a_stack_or_in_the_feed(settings):
    async def feed(after):
        return [entry async for page in session.event_pages(None, after, follow=False) for entry in page]

    async with admin_session(settings) as session:
        template = hot({"g": group(20, simulated())})
        replies = await asyncio.gather(*(apply(session, template, f"s{n}") for n in range(5)))
        await session.settle()
        everything = await feed(0)
        assert [position for position, _ in everything] == list(
            range(1, sum(r.sequence for r in replies) + 1)
        )
        assert await feed(17) == everything[17:]
        for reply in replies:
            own = [event async for event in session.events(reply.stack)]
            assert [int(event.sequence) for event in own] == list(range(1, reply.sequence + 1))
            assert [event for _, event in everything if event.stack == reply.stack] == own


async def test_a_gate_outlives_its_engine_and_any_engine_takes_its_verdict(settings, tmp_path):
    def template(content):
        file = {"type": "Local::File", "properties": {"path": f"{tmp_path}/%index%", "content": content}}
        return hot(
            {"g": group(2, file)},
            policies=rollout("g", gates={"ok": {"when": "after_batch", "batches": [1]}}),
        )

    async with admin_session(settings) as session:
        await apply(session, template("old"))
        job = (await session.submit(apply_job(template("new")))).id
        [gate] = await eventually(session.gates)
    async with running_engine(settings) as one, running_engine(settings) as other:
        assert await Session(one, Caller.admin()).gates() == [gate]
        assert [(tmp_path / name).read_text() for name in "01"] == ["old", "new"]
        session = Session(other, Caller.admin())
        assert (await run(session, VerdictJob(gate=gate.gate, verdict="approve"))).status == "completed"
        assert (await session.outcome(job)).status == "completed"
    assert (tmp_path / "0").read_text() == "new"


async def test_jobs_through_two_engines_are_taken_in_one_order(settings):
    async with admin_session(settings) as one, admin_session(settings) as other:
        templates = [hot({"a": simulated(value=n)}, outputs=outputs(n=attr("a", "output"))) for n in range(8)]
        replies = await asyncio.gather(*(apply((one, other)[n % 2], t) for n, t in enumerate(templates)))
        last = max(range(8), key=lambda n: replies[n].revision)
        assert sorted(reply.revision for reply in replies) == list(range(1, 9))
        assert replies[last].status == "completed"
        assert (await one.outputs("app")).values == {"n": str(last)}
