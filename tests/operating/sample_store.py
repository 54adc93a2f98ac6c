"""A store with one of everything in it, and the check that it is whole.

    python -m tests.operating.sample_store

records the present schema's fixture. Once a release has it, a fixture is never recorded again.
"""

import asyncio
import gzip
import json
import tempfile
from pathlib import Path

from stackroll.service import upkeep
from stackroll.service.access import authenticate, create_token
from stackroll.store.tables import SCHEMA_REVISION
from stackroll_schemas.jobs import DeleteJob, RollbackJob, VerdictJob
from tests.support.engines import admin_session, apply, apply_job, run, settings_for
from tests.support.templates import attr, group, hot, outputs, rollout, simulated
from tests.support.waiting import eventually

FIXTURES = Path(__file__).parents[1] / "fixtures" / "stores"
FIXTURE_KEY = "b25seS1mb3ItdGhlLXN0b3JlZC10ZXN0LWZpeHR1cmU="


def fleet(release):
    member = hot(
        {"app": simulated(value=release), "key": {"type": "OS::Heat::RandomString"}},
        outputs=outputs(release=attr("app", "output"), key=attr("key", "value")),
    )
    template = hot(
        {"web": group(3, {"type": "member.json"}), "copy": simulated(value=attr("web", "resource.0.key"))},
        parameters={"password": {"type": "string", "hidden": True}},
        policies=rollout("web", gates={"sign_off": {"when": "after_batch", "batches": [1], "timeout": "1d"}}),
        outputs=outputs(
            releases=attr("web", "release"),
            keys=attr("web", "key"),
            copy=attr("copy", "output"),
            password={"get_param": "password"},
        ),
    )
    return {
        "template": template,
        "files": {"member.json": json.dumps(member)},
        "parameters": {"password": "pw-1"},
    }


async def fill(settings):
    """A stack whose rollout waits at a gate, a deleted stack, and a token."""
    async with admin_session(settings) as session:
        await apply(session, hot({"a": simulated()}), "gone")
        await run(session, DeleteJob(stack="gone"))
        await apply(session, **fleet("v1"), id="first")
        await session.submit(apply_job(**fleet("v2"), id="second"))
        await eventually(session.gates)
        await session.settle()
        _, token = await create_token(session.engine.store, "default", "member", "robot")
        await apply(session, hot(outputs=outputs(token=token)), "notes")
        await session.settle()


async def assert_whole(settings):
    """Everything reads as it was stored, and the waiting rollout can be finished and rolled back."""
    async with admin_session(settings) as session:
        assert {stack.name: stack.status for stack in await session.stacks()} == {
            "app": "UPDATE_IN_PROGRESS",
            "notes": "CREATE_COMPLETE",
        }
        token = (await session.outputs("notes")).values["token"]
        assert (await authenticate(session.engine.store, token)).name == "robot"
        assert (await session.job("first")).status == "completed"
        before = (await session.outputs("app")).values
        assert (before["releases"], before["password"], before["copy"]) == (
            ["v1"] * 3,
            "pw-1",
            before["keys"][0],
        )

        [gate] = await session.gates()
        assert (await run(session, VerdictJob(gate=gate.gate, verdict="approve"))).status == "completed"
        assert (await session.outcome("second")).status == "completed"
        assert (await session.outputs("app")).values == before | {"releases": ["v2"] * 3}
        last = await run(session, RollbackJob(stack="app"))
        assert (await session.outputs("app")).values == before

        await session.settle()
        assert [int(event.sequence) async for event in session.events("app")] == [
            *range(1, last.sequence + 1)
        ]
        assert {event.stack async for event in session.events()} == {"app", "gone", "notes"}


async def _record():
    with tempfile.TemporaryDirectory() as folder:
        settings = settings_for(Path(folder), key=FIXTURE_KEY)
        await fill(settings)
        await upkeep.back_up(settings, backup := Path(folder) / "backup")
        (FIXTURES / f"{SCHEMA_REVISION}.db.gz").write_bytes(gzip.compress(backup.read_bytes(), mtime=0))


if __name__ == "__main__":
    asyncio.run(_record())
