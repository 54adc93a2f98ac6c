"""What the Local types would otherwise lose without a word: a file that was there, the start of an output."""

import pytest

from stackroll_workers.local import Command, File
from stackroll_workers.local.command import MAX_STDOUT_BYTES
from tests.support.attempts import attempt_at


@pytest.fixture
def context(tmp_path):
    def make(key, stack="one", **fields):
        return attempt_at(tmp_path, key=key, stack_id=stack, stack=stack, **fields)

    return make


@pytest.fixture
def motd(tmp_path):
    (tmp_path / "etc").mkdir()
    return tmp_path / "etc/motd"


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


async def test_a_file_that_was_there_outlives_the_stack(context, motd):
    want = File.Properties(path=str(motd), content="managed")
    for text in ("precious", "dearer still"):
        motd.write_text(text)
        await File().create(context("a"), want)
        assert motd.read_text() == "managed"
        await File().delete(context("a", verb="delete", physical_id=str(motd)), want)
    kept = {"motd.before-stackroll": "precious", "motd.before-stackroll.1": "dearer still"}
    assert contents(motd.parent) == kept


async def test_only_another_stack_sets_a_managed_file_aside(context, motd):
    for key in ("first", "its replacement"):
        await File().create(context(key), File.Properties(path=str(motd), content=key))
    assert contents(motd.parent) == {"motd": "its replacement"}
    await File().create(context("b", stack="two"), File.Properties(path=str(motd), content="other"))
    assert contents(motd.parent) == {"motd": "other", "motd.before-stackroll": "its replacement"}


async def test_what_a_failed_create_did_not_write_is_not_deleted(context, motd):
    want = File.Properties(path=str(motd), content="managed")
    await File().create(context("first"), want)
    await File().delete(context("its failed replacement", verb="delete"), want)
    assert contents(motd.parent) == {"motd": "managed"}


async def test_the_same_content_is_not_set_aside(context, motd):
    motd.write_text("managed")
    await File().create(context("a"), File.Properties(path=str(motd), content="managed"))
    assert contents(motd.parent) == {"motd": "managed"}


async def test_a_long_output_says_that_it_was_cut(context):
    script = f"printf '%100s%s%{MAX_STDOUT_BYTES - 4}s' start hunter2hunter2 end"
    done = await Command().create(context("a"), Command.Properties(create=script))
    assert done.attributes["stdout"].split() == ["[110", "bytes", "left", "out]", "ter2", "end"]


@pytest.mark.parametrize("project_is_gone", [False, True])
async def test_delete_does_not_run_where_down_was_typed(context, tmp_path, monkeypatch, project_is_gone):
    project, elsewhere = tmp_path / "project", tmp_path / "elsewhere"
    (elsewhere / "data").mkdir(parents=True)
    project.mkdir()
    want = Command.Properties(create="mkdir data", delete="rm -rf data")
    monkeypatch.chdir(project)
    await Command().create(context("a"), want)
    assert (project / "data").exists()

    monkeypatch.chdir(elsewhere)
    if project_is_gone:
        project.rename(tmp_path / "moved")
    await Command().delete(context("a", verb="delete", step=2, physical_id="a"), want)
    assert (elsewhere / "data").exists()
    assert not (project / "data").exists()
    assert list((tmp_path / "local/origins").iterdir()) == []
