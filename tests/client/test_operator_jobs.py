"""Each operator's job, given to a session in this process and to a server over HTTP."""

import pytest

from stackroll import Refused
from stackroll.errors import suggest
from stackroll.service.access import Caller
from stackroll.service.session import Session
from stackroll_schemas.jobs import (
    CancelJob,
    CheckJob,
    DeleteJob,
    PauseJob,
    RetireJob,
    RollbackJob,
    VerdictJob,
)
from tests.client.support import SIGN_OFF
from tests.support.engines import admin_session, run, settings_for
from tests.support.waiting import eventually


@pytest.fixture(params=["session", "client"])
async def backend(request, tmp_path, client):
    if request.param == "client":
        yield client
    else:
        async with admin_session(settings_for(tmp_path)) as session:
            yield session


async def open_gate(backend, fleet):
    return (await eventually(lambda: backend.gates(fleet.name)))[0]


async def at_first_gate(backend, fleet, **policy):
    await run(backend, fleet.job("v1"))
    await backend.submit(job := fleet.job("v2", SIGN_OFF, **policy))
    return job, await open_gate(backend, fleet)


def verdict(gate, word, reason=""):
    return VerdictJob(gate=gate.gate, verdict=word, reason=reason)


async def test_approve_then_abort_and_the_record_of_both(backend, fleet):
    job, first = await at_first_gate(backend, fleet)
    assert fleet.releases == ["v1", "v1", "v2"]
    await run(backend, verdict(first, "approve", "looks fine"))
    second = await open_gate(backend, fleet)
    assert (second.batch, fleet.releases) == (2, ["v2"] * 3)
    assert (await run(backend, verdict(first, "abort"))).code == "conflict"
    await run(backend, verdict(second, "abort", "too slow"))

    assert (await backend.outcome(job.id)).status == "failed"
    assert fleet.releases == ["v1"] * 3
    assert await backend.gates(fleet.name) == []
    record = await backend.gates(fleet.name, closed_too=True)
    assert [(g.status, g.reason) for g in record] == [("approved", "looks fine"), ("aborted", "too slow")]
    assert {gate.decided_by for gate in record} <= {"kim", "admin"}


async def test_pause_keeps_the_next_batch_back_until_resume(backend, fleet):
    _, gate = await at_first_gate(backend, fleet)
    await run(backend, PauseJob(action="pause", stack=fleet.name))
    await run(backend, verdict(gate, "approve"))
    shown = await backend.show(fleet.name)
    assert (shown.paused, await backend.gates(fleet.name), fleet.releases) == (True, [], ["v1", "v1", "v2"])
    await run(backend, PauseJob(action="resume", stack=fleet.name))
    assert ((await open_gate(backend, fleet)).batch, fleet.releases) == (2, ["v2"] * 3)


async def test_cancel_leaves_things_as_they_are_and_rollback_undoes_them(backend, fleet):
    job, _ = await at_first_gate(backend, fleet)
    assert (await run(backend, CancelJob(stack=fleet.name))).status == "completed"
    assert ((await backend.job(job.id)).status, fleet.releases) == ("failed", ["v1", "v1", "v2"])
    assert (await run(backend, RollbackJob(stack=fleet.name))).revision == 1
    assert fleet.releases == ["v1"] * 3
    history = await backend.history(fleet.name)
    assert [(r.revision, r.completed, r.current) for r in history] == [(1, True, True), (2, False, False)]


async def test_rollback_passes_over_revisions_that_repeat_the_present_one(backend, fleet):
    for release in ("v1", "v1"):
        await run(backend, fleet.job(release))
    assert (await run(backend, RollbackJob(stack=fleet.name))).code == "not_found"
    for release in ("v2", "v2", "v2"):
        await run(backend, fleet.job(release))
    assert (await run(backend, RollbackJob(stack=fleet.name))).revision == 2
    assert fleet.releases == ["v1"] * 3


async def test_retire_and_check(backend, fleet):
    await run(backend, fleet.job("v1"))
    await run(backend, RetireJob(stack=fleet.name, group="web", members=["1"]))
    assert [r.path for r in await backend.resources(fleet.name)] == ["web", "web/0", "web/2"]
    assert not (fleet.folder / "member-1").exists()
    assert (await run(backend, CheckJob(stack=fleet.name))).status == "completed"
    (fleet.folder / "member-2").unlink()
    drifted = await run(backend, CheckJob(stack=fleet.name))
    assert (drifted.status, drifted.reason[:6]) == ("failed", "web/2:")


@pytest.mark.parametrize("name", ["nowhere", "..", "a/outputs", "a?b#c", "%2F", "nul\0", "é"])
async def test_any_unknown_name_is_not_found(backend, name):
    for query in (backend.show, backend.outputs, backend.gates, backend.job):
        with pytest.raises(Refused) as caught:
            await query(name)
        assert caught.value.code == "not_found"
        assert repr(name) in caught.value.reason


async def test_a_job_that_finds_nothing_to_do_says_so(backend, fleet):
    async def answers(job, **fields):
        replies = [await run(backend, job(stack=fleet.name, **fields)) for _ in range(2)]
        assert {reply.status for reply in replies} == {"completed"}
        return [reply.reason.partition(",")[0] for reply in replies]

    await run(backend, fleet.job("v1"))
    assert await answers(PauseJob, action="pause") == ["", "already paused"]
    assert await answers(PauseJob, action="resume") == ["", "neither paused nor held"]
    assert await answers(RetireJob, group="web", members=["1"]) == ["", "already retired"]
    await run(backend, CheckJob(stack=fleet.name, every=3600))
    assert await answers(CheckJob, every=0) == ["", "there was no schedule to end"]


async def test_a_mistyped_stack_gets_the_nearest_name(backend, fleet):
    await run(backend, fleet.job("v1"))
    typed, hint = fleet.name[1:], f"did you mean {fleet.name!r}?"
    assert hint in (await run(backend, CancelJob(stack=typed))).reason
    with pytest.raises(Refused) as caught:
        await backend.show(typed)
    assert hint in caught.value.reason


async def test_no_name_is_suggested_from_another_project_or_of_a_deleted_stack(tmp_path, fleet):
    async with admin_session(settings_for(tmp_path)) as session:
        typed = fleet.name[1:]
        await run(session, fleet.job("v1"))
        stranger = Session(session.engine, Caller.admin("other"))
        assert (await run(stranger, CancelJob(stack=typed))).reason == f"there is no stack {typed!r}"
        await run(session, DeleteJob(stack=fleet.name))
        assert (await run(session, CancelJob(stack=typed))).reason == f"there is no stack {typed!r}"


@pytest.mark.parametrize("typed", ["ustomer-9876", "custmoer-9876", "Customer_9876"])
def test_the_nearest_name_is_found_among_ten_thousand(typed):
    assert suggest(typed, (f"customer-{n}" for n in range(10_000))) == "did you mean 'customer-9876'?"
