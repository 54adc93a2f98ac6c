"""Components on a server whose agent polls. The test runs each script as the agent's hook would."""

import os
import subprocess

import pytest

from stackroll.converge import errands
from tests.guests.support import heat
from tests.support.guests import inputs_of
from tests.support.templates import group, hot, rollout


def hosted(**component):
    return hot({"server": heat("DeployedServer")}, components={"app": component}, hosting={"app": "server"})


@pytest.fixture
def play(site, tmp_path):
    async def run_script(guest):
        run = await guest.take()
        assert run["group"] == "script"
        script, prefix = tmp_path / run["id"], tmp_path / f"{run['id']}-outputs"
        script.write_text(run["config"])
        script.chmod(0o700)
        env = inputs_of(run) | {"PATH": os.environ["PATH"], "heat_outputs_path": str(prefix)}
        done = subprocess.run(script, env=env, cwd=tmp_path, capture_output=True, text=True)
        written = {path.suffix[1:]: path.read_text() for path in tmp_path.glob(f"{prefix.name}.*")}
        await guest.signal(
            run, done.returncode, deploy_stdout=done.stdout, deploy_stderr=done.stderr, **written
        )

    async def apply(template, expected="completed"):
        job = await site.start(template)
        await run_script(await site.guest())
        return await site.end(job, expected)

    return apply


async def test_inputs_and_scripts_stay_text_and_outputs_are_as_over_ssh(site, play):
    config = """printf '%s|' "$text" "$listed" "$nothing" 'it'\\''s'; echo 1 >"$heat_outputs_path.out" """
    inputs = {"text": "'; $(touch x)\n", "listed": [1, True], "nothing": None}
    await play(hosted(config=config, inputs=inputs, outputs=["out", "unwritten"]))
    assert await site.attributes("app/server") == {
        "out": "1",
        "unwritten": None,
        "stdout": "'; $(touch x)\n|[1, true]||it's|",
        "stderr": "",
        "exit_code": 0,
    }
    assert (await (await site.guest()).poll())["deployments"] == []


async def test_an_update_script_keeps_outputs_and_the_readiness_check_reads_them(site, play):
    scripts = {
        "config": 'echo kept >"$heat_outputs_path.a"; echo old >"$heat_outputs_path.b"',
        "update": 'echo "$v" >"$heat_outputs_path.b"',
        "ready": {"script": 'echo "$a $b" >>tries; [ "$(wc -l <tries)" != 1 ]', "interval": 0.01},
    }
    for value in ("old", "new"):
        await play(hosted(**scripts, inputs={"v": value}, outputs=["a", "b"]))
    assert (await site.attributes("app/server")).items() >= {"a": "kept", "b": "new"}.items()
    assert (site.engine.settings.home.parent / "tries").read_text() == "kept old\nkept old\nkept new\n"


@pytest.mark.parametrize(
    ("component", "reason"),
    [
        ({"config": "echo no space >&2; exit 7"}, "exited with code 7: no space"),
        ({"config": "exec sleep 600", "timeout": 1}, "it was stopped at its timeout"),
        (
            {"config": "true", "ready": {"script": "false", "timeout": 1, "interval": 0.1}},
            "not ready after 1 s",
        ),
    ],
    ids=["exit", "timeout", "readiness"],
)
async def test_a_failure_says_what_happened(play, component, reason):
    assert (await play(hosted(**component), "failed")).endswith(reason)


async def test_a_change_rolls_and_a_dead_member_can_be_retired_by_force(site, monkeypatch):
    def fleet(release):
        app = {"config": release, "delete": "true"}
        web = {"web": group(2, heat("DeployedServer"))}
        return hot(web, components={"app": app}, hosting={"app": "web"}, policies=rollout("web"))

    job = await site.start(fleet("v1"))
    first, second = guests = [await site.guest(f"web/{n}") for n in range(2)]
    for guest in guests:
        await guest.answer()
    await site.end(job)
    job = await site.start(fleet("v2"))
    run = await second.take()
    assert await first.new_runs() == []
    await second.signal(run)
    await first.answer()
    await site.end(job)

    monkeypatch.setattr(errands, "LAST_CALL_SECONDS", 0.01)
    await site.end(await site.ask("retire", group="web", members=["0"], force=True))
    assert await site.row("web/0") is None
