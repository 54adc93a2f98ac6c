"""What the local types find, and what the worker makes of it."""

import shutil

import pytest

from stackroll_schemas.jobs import CheckJob, MarkJob
from stackroll_workers.local.file import File
from stackroll_workers.resource_type import Drift
from tests.drift.test_commands import file
from tests.support.engines import admin_session, apply, run, settings_for
from tests.support.templates import hot


@pytest.fixture
async def session(tmp_path):
    async with admin_session(settings_for(tmp_path)) as session:
        yield session


async def failures(session):
    return [(e.subject, e.data["reason"]) async for e in session.events("app") if e.kind == "resource.failed"]


@pytest.mark.parametrize(
    ("mode", "content"), [("0600", b"private"), ("0644", b"\xff"), ("0644", b"x" * 20_000)]
)
async def test_content_that_is_private_binary_or_long_is_repaired_and_not_shown(
    session, tmp_path, mode, content
):
    await apply(session, hot({"page": file(page := tmp_path / "page", "text", mode=mode)}))
    page.write_bytes(content)
    reply = await run(session, CheckJob(stack="app", repair=True))
    assert reply.findings[0].differences[0].found == f"({len(content)} bytes, not shown)"
    assert (reply.status, page.read_text()) == ("completed", "text")


async def test_a_file_that_cannot_be_looked_at_has_not_drifted(session, tmp_path):
    await apply(session, hot({"page": file(page := tmp_path / "page", "text")}))
    page.unlink()
    page.symlink_to(page)
    reply = await run(session, CheckJob(stack="app", repair=True))
    assert (reply.status, reply.findings[0].kind, page.is_symlink()) == ("failed", "unchecked", True)


async def test_a_process_that_another_machine_started_has_not_drifted(session, tmp_path):
    await apply(session, hot({"web": {"type": "Local::Process", "properties": {"command": "sleep 600"}}}))
    records = tmp_path / "home/local/processes"
    shutil.move(records, tmp_path / "elsewhere")
    try:
        reply = await run(session, CheckJob(stack="app", repair=True))
        assert (reply.findings[0].kind, list(records.glob("*/group"))) == ("unchecked", [])
    finally:
        shutil.rmtree(records, ignore_errors=True)
        shutil.move(tmp_path / "elsewhere", records)


async def test_replacing_or_renaming_a_file_at_its_path_reports_no_failure(session, tmp_path):
    page = file(tmp_path / "page", "text")
    await apply(session, hot({"page": page}))
    await run(session, MarkJob(stack="app", resource="page"))
    await apply(session, hot({"page": page}))
    await apply(session, hot({"renamed": page}))
    assert await failures(session) == [("page", "marked unhealthy")]
    assert (tmp_path / "page").read_text() == "text"
    await apply(session, hot({"renamed": page, "rival": page}))
    assert (await failures(session))[1:] == [("renamed", "'rival' has taken over its object")]


async def test_an_update_gets_what_was_found_even_if_the_model_would_refuse_it(
    session, tmp_path, monkeypatch
):
    async def check(self, ctx, have):
        raise Drift(found={"mode": "rwx"})

    async def update(self, ctx, have, want):
        given.append((have.mode, want.mode, have.content))
        return await self.create(ctx, want)

    given = []
    await apply(session, hot({"page": file(tmp_path / "page", "text", mode="0644")}))
    monkeypatch.setattr(File, "check", check)
    monkeypatch.setattr(File, "update", update)
    assert (await run(session, CheckJob(stack="app", repair=True))).status == "completed"
    assert given == [("rwx", "0644", "text")]
