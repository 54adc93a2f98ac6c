import stat
import sys

import httpx
import psutil
import pytest

from stackroll_schemas.jobs import CheckJob, DeleteJob
from stackroll_schemas.sealing import Keyring
from tests.support.engines import admin_session, apply, run, settings_for
from tests.support.templates import attr, hot, outputs
from tests.support.waiting import free_port, is_listening

HIDDEN = {"secret": {"type": "string", "hidden": True, "default": "marker-123"}}


def local(kind, **properties):
    return {"type": f"Local::{kind}", "properties": properties}


async def test_a_file_is_written_updated_checked_and_removed(session, tmp_path):
    path = tmp_path / "new" / "motd"
    await apply(session, hot({"f": local("File", path=str(path), content="é\n")}))
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == ("é\n".encode(), 0o644)
    await apply(session, hot({"f": local("File", path=str(path), content="two", mode="0750")}))
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("two", 0o750)
    path.write_text("edited")
    assert "has other content" in (await run(session, CheckJob(stack="app"))).reason
    await run(session, DeleteJob(stack="app"))
    assert list(path.parent.iterdir()) == []


@pytest.mark.parametrize(
    ("written", "mode"), [("0644", 0o644), ("644", 0o644), ("0755", 0o755), ("'600'", 0o600)]
)
async def test_a_mode_means_what_it_looks_like(session, tmp_path, written, mode):
    resource = f"{{type: Local::File, properties: {{path: {tmp_path}/f, mode: {written}}}}}"
    await apply(session, f"heat_template_version: wallaby\nresources:\n  f: {resource}")
    assert stat.S_IMODE((tmp_path / "f").stat().st_mode) == mode


async def test_a_file_with_a_secret_is_private(session, tmp_path):
    file = local("File", path=str(tmp_path / "f"), content={"get_param": "secret"})
    await apply(session, hot({"f": file}, parameters=HIDDEN))
    assert stat.S_IMODE((tmp_path / "f").stat().st_mode) == 0o600


async def test_renaming_a_files_resource_keeps_the_file(session, tmp_path):
    for name in ("old", "new"):
        reply = await apply(session, hot({name: local("File", path=str(tmp_path / "f"), content=name)}))
        assert (reply.status, (tmp_path / "f").read_text()) == ("completed", name)


async def test_a_command_runs_each_script_in_turn_and_its_env_stays_text(session, tmp_path):
    def template(word, **scripts):
        scripts = {verb: f'echo "{verb} $WORD" | tee -a log' for verb in ("create", "delete", *scripts)}
        command = local("Command", env={"WORD": word}, cwd=str(tmp_path), **scripts)
        return hot({"c": command}, outputs=outputs(said=attr("c", "stdout")))

    await apply(session, template("$(touch x)"))
    await apply(session, template("b"))
    await apply(session, template("c", update=True))
    assert (await session.outputs("app")).values == {"said": "update c"}
    await run(session, DeleteJob(stack="app"))
    expected = ["create $(touch x)", "create b", "delete $(touch x)", "update c", "delete c"]
    assert (tmp_path / "log").read_text().splitlines() == expected


async def test_a_failing_script_gives_its_code_and_last_words_without_secrets(session):
    command = local(
        "Command", create='echo "no access for $P" >&2; exit 3', env={"P": {"get_param": "secret"}}
    )
    reply = await apply(session, hot({"c": command}, parameters=HIDDEN))
    assert reply.reason == "c: the create script exited with code 3: no access for ******"


def web_server(**properties):
    command = f'exec {sys.executable} -m http.server --bind 127.0.0.1 "$PORT"'
    process = local("Process", command=command, ready={"http": "/"}, **properties)
    return hot({"p": process}, outputs=outputs(url=attr("p", "url"), pid=attr("p", "pid")))


async def test_a_process_serves_until_it_is_deleted(session):
    await apply(session, web_server())
    found = (await session.outputs("app")).values
    async with httpx.AsyncClient(trust_env=False, timeout=60) as client:
        assert (await client.get(found["url"])).status_code == 200
    await run(session, DeleteJob(stack="app"))
    assert not psutil.pid_exists(found["pid"])


async def test_a_process_on_a_fixed_port_can_be_replaced(session):
    port = free_port()
    for release in ("1", "2"):
        assert (await apply(session, web_server(port=port, env={"RELEASE": release}))).status == "completed"
    assert psutil.Process((await session.outputs("app")).values["pid"]).environ()["RELEASE"] == "2"
    assert is_listening(port)


async def test_a_process_that_dies_at_start_fails_with_its_output(session):
    reply = await apply(
        session, hot({"p": local("Process", command="echo bad config >&2; exit 7", ready={})})
    )
    assert reply.reason == "p: the process exited with code 7: bad config"


@pytest.mark.parametrize("kind", ["process", "missing file", "other file", "file on a share"])
async def test_another_machine_does_not_claim_to_have_deleted_what_it_cannot_reach(tmp_path, kind):
    shared = {"database": f"sqlite:///{tmp_path}/store", "key": Keyring.new_key()}
    maker, other = (settings_for(tmp_path / name, **shared) for name in ("maker", "other"))
    path = tmp_path / "motd"
    made = local("Process", command="sleep 600") if kind == "process" else local("File", path=str(path))
    async with admin_session(maker) as session:
        await apply(session, hot({"it": made}))
    if kind == "missing file":
        path.unlink()
    elif kind == "other file":
        path.write_text("the other machine's")

    async with admin_session(other) as session:
        reply = await run(session, DeleteJob(stack="app"))
    assert path.exists() == (kind == "other file")
    if kind != "file on a share":
        assert "is not on this worker's machine" in reply.reason
        async with admin_session(maker) as session:
            reply = await run(session, DeleteJob(stack="app"))
    assert reply.status == "completed"
