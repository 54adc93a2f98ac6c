"""The published schemas are current, and true of what the engine sends."""

import json
import re
from functools import reduce
from operator import getitem
from typing import get_args

import pytest
from jsonschema import Draft202012Validator

from stackroll_schemas.__main__ import documents
from stackroll_schemas.event_data import EVENT_DATA
from stackroll_schemas.events import EventKind
from stackroll_schemas.jobs import CheckJob, PauseJob, SignalJob, VerdictJob
from tests.client.support import SIGN_OFF, Fleet
from tests.support.commands import ROOT
from tests.support.engines import admin_session, apply, apply_job, run, settings_for
from tests.support.templates import hot, simulated
from tests.support.waiting import eventually

FOLDER = ROOT / "schemas"


def validator(name):
    return Draft202012Validator(json.loads((FOLDER / f"json/{name}.json").read_text()))


def test_the_files_are_current():
    on_disk = {path.relative_to(FOLDER).as_posix(): path.read_text() for path in FOLDER.glob("**/*.json")}
    made = documents()
    stale = [name for name in on_disk | made if on_disk.get(name) != made.get(name)]
    assert not stale, "run: python -m stackroll_schemas schemas"


@pytest.mark.parametrize("path", sorted(FOLDER.glob("**/*.json")), ids=lambda path: path.stem)
def test_every_reference_leads_somewhere(path):
    document = json.loads(text := path.read_text())
    for reference in re.findall(r'"\$ref": "#/(.*?)"', text):
        assert reduce(getitem, reference.split("/"), document)


def test_the_schema_of_a_job_refuses_what_the_engine_does():
    job = validator("job")
    assert job.is_valid({"action": "check", "stack": "app"})
    for wrong in ({"stack": "app"}, {"action": "check"}, {"action": "check", "stack": "app", "forse": 1}):
        assert not job.is_valid(wrong)


async def cause_every_kind_of_event(session, fleet):
    await run(session, fleet.job("v1"))
    await session.submit(job := fleet.job("v2", SIGN_OFF, on_abort="hold"))
    for verdict in ("wait", "approve", "abort"):
        [gate] = await eventually(session.gates)
        await run(session, VerdictJob(gate=gate.gate, verdict=verdict))
    yield await session.outcome(job.id)
    yield await run(session, fleet.job("v3", {"late": {"when": "before_batch", "timeout": 0.01}}))
    yield await apply(session, hot({"a": simulated(fail=True)}), "failing")
    for action in ("pause", "resume"):
        yield await run(session, PauseJob(action=action, stack="failing"))

    pool = {"min_size": 1, "max_size": 2, "resource": simulated()}
    grow = {"adjustment_type": "change_in_capacity", "scaling_adjustment": 1}
    resources = {
        "pool": {"type": "OS::Heat::AutoScalingGroup", "properties": pool},
        "grow": {
            "type": "OS::Heat::ScalingPolicy",
            "properties": grow | {"auto_scaling_group_id": {"get_resource": "pool"}},
        },
    }
    hooked = {"resource_registry": {"resources": {"grow": {"hooks": "pre-create"}}}}
    yield await session.submit(job := apply_job(hot(resources), environment=hooked))

    async def paused():
        return [event async for event in session.events("app") if event.kind == "resource.paused"]

    await eventually(paused)
    await run(session, SignalJob(stack="app", resource="grow", data={"unset_hook": "pre-create"}))
    await session.outcome(job.id)
    yield await run(session, SignalJob(stack="app", resource="grow"))

    await run(session, (files := Fleet(fleet.folder / "checked", "checked")).job("v1"))
    for content, drifted in (("edited", 1), ("v1", 0)):
        (files.folder / "member-0").write_text(content)
        await run(session, CheckJob(stack="checked", every=60))
        while (await session.show("checked")).checks.drifted != drifted:
            await session.engine.coordinator.start_due_checks()
            await session.settle()
        yield await run(session, CheckJob(stack="checked", every=0))
    await session.settle()


async def test_every_kind_of_event_has_the_data_that_its_schema_says(tmp_path, fleet):
    async with admin_session(settings_for(tmp_path)) as session:
        replies = [reply async for reply in cause_every_kind_of_event(session, fleet)]
        events = [event for stack in await session.stacks() async for event in session.events(stack.name)]

    assert {event.kind for event in events} == set(EVENT_DATA) == set(get_args(EventKind))
    for event in events:
        model = EVENT_DATA[event.kind]
        assert set(event.data) == set(model.model_fields), event.kind
        model.model_validate(event.data, strict=True)
    schema = validator("event")
    for sample in {event.kind: json.loads(event.encode()) for event in events}.values():
        schema.validate(sample)
        assert not schema.is_valid(sample | {"data": {"operation": 1}})
    for reply in replies:
        validator("reply").validate(reply.model_dump(mode="json"))
