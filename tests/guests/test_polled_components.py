"""Components on a server whose agent polls. The test runs each script as the agent's hook would."""

import json
import os
import signal
import subprocess
import tempfile

import pytest

from stackroll.converge import errands
from stackroll.converge.patrol import AT_ONCE
from tests.guests.support import heat, open_site
from tests.support.guests import inputs_of
from tests.support.templates import group, hot, rollout
from tests.support.waiting import eventually


def hosted(**component):
    return hot({"server": heat("DeployedServer")}, components={"app": component}, hosting={"app": "server"})


@pytest.fixture
def run_script(tmp_path):
    """The account's home is `tmp_path`."""

    async def as_the_hook_does(guest):
        run = await guest.take()
        assert run["group"] == "script"
        script, prefix = tmp_path / run["id"], tmp_path / f"{run['id']}-outputs"
        script.write_text(run["config"])
        script.chmod(0o700)
        env = inputs_of(run) | {"PATH": os.environ["PATH"], "HOME": tmp_path, "heat_outputs_path": prefix}
        done = subprocess.run(
            script, env=env, cwd=tempfile.gettempdir(), capture_output=True, text=True, timeout=60
        )
        written = {path.suffix[1:]: path.read_text() for path in tmp_path.glob(f"{prefix.name}.*")}
        assert len(json.dumps([done.stdout, done.stderr, written])) < 950_000, "the agent would send nothing"
        await guest.signal(
            run, done.returncode, deploy_stdout=done.stdout, deploy_stderr=done.stderr, **written
        )

    return as_the_hook_does


@pytest.fixture
def play(site, run_script):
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
        ({"config": "echo mine >&2; exit 124", "timeout": 600}, "exited with code 124: mine"),
        ({"config": "seq 400000 | tee /dev/stderr; exit 1"}, "399999\n400000"),
        ({"config": "seq 400000 >$heat_outputs_path.a", "outputs": ["a"]}, "the limit of 256 KiB"),
        (
            {"config": "true", "ready": {"script": "false", "timeout": 1, "interval": 0.1}},
            "not ready after 1 s",
        ),
    ],
    ids=["exit", "timeout", "like a timeout", "much printed", "large output", "readiness"],
)
async def test_a_failure_says_what_happened(play, component, reason):
    assert (await play(hosted(**component), "failed")).endswith(reason)


async def test_a_script_knows_where_it_is_as_over_ssh_and_may_leave_a_daemon(site, play, tmp_path):
    config = 'sleep 600 & echo $! >daemon; echo "$deploy_resource_name $deploy_stack_id"'
    await play(hosted(config=config))
    os.kill(int((tmp_path / "daemon").read_text()), signal.SIGKILL)
    stack = (await site.session.find("app")).ref.id
    assert (await site.attributes("app/server"))["stdout"] == f"app/server app/{stack}"


CHECKED = {
    "config": "echo up >$heat_outputs_path.file; touch up; echo made",
    "ready": 'test -e "$file"',
    "outputs": ["file"],
}


async def test_a_check_runs_the_readiness_script_once_and_a_repair_the_config(
    site, play, run_script, tmp_path
):
    await play(hosted(**CHECKED))
    guest, before = await site.guest(), await site.attributes("app/server")
    job = await site.ask("check")
    await run_script(guest)
    await site.end(job)

    (tmp_path / "up").unlink()
    job = await site.ask("check")
    await run_script(guest)
    assert await site.end(job, "failed") == "app/server: its readiness check fails"
    assert await site.attributes("app/server") == before
    assert not (tmp_path / "up").exists()

    job = await site.ask("check", repair=True)
    for _ in ("check", "update"):
        await run_script(guest)
    await site.end(job)
    assert (tmp_path / "up").exists()


async def test_a_check_that_is_not_answered_finds_no_drift_and_holds_nothing_up(site, play, monkeypatch):
    await play(hosted(**CHECKED))
    guest, check = await site.guest(), await site.ask("check")
    await guest.take()
    await site.end(await site.start(hosted(**CHECKED | {"delete": "true"})))
    await site.end(check, "superseded")
    assert (await guest.poll())["deployments"] == []

    monkeypatch.setattr(errands, "LAST_CALL_SECONDS", -60)
    assert "it could not be checked: timed out" in await site.end(await site.ask("check"), "failed")
    assert not (await site.row("app/server")).drifted


async def start_scheduled_check(site, path, **fields):
    async def as_a_servers_timer_does():
        await site.engine.coordinator.start_due_checks()
        return (await site.row(path)).guest_run.action == "CHECK"

    await site.end(await site.ask("check", every=3600, **fields))
    await eventually(as_a_servers_timer_does, "the scheduled check to begin")


async def end_of_check(site):
    async def ended():
        checks = (await site.session.find("app")).header.checks
        return checks.checked_at and checks

    return await eventually(ended, "the scheduled check to end")


async def test_a_scheduled_check_asks_the_agent_and_repairs(site, play, run_script, tmp_path):
    await play(hosted(**CHECKED | {"ready": 'echo $deploy_action >>asked; test -e "$file"'}))
    (tmp_path / "up").unlink()
    await start_scheduled_check(site, "app/server", repair=True)
    guest = await site.guest()
    for _ in ("check", "update"):
        await run_script(guest)
    assert (tmp_path / "asked").read_text().split() == ["CREATE", "CHECK", "UPDATE"]
    assert (tmp_path / "up").exists()
    assert "drift.found" in await site.told()


async def checked_fleet(site, size):
    web = {"web": group(size, heat("DeployedServer"))}
    job = await site.start(hot(web, components={"app": CHECKED}, hosting={"app": "web"}))
    guests = [await site.guest(f"web/{n}") for n in range(size)]
    for guest in guests:
        await guest.answer()
    await site.end(job)
    await start_scheduled_check(site, "app/web-0")
    return guests


async def test_agents_answer_a_scheduled_check_side_by_side_and_across_a_restart(tmp_path):
    async with open_site(tmp_path) as site:
        guests = await checked_fleet(site, AT_ONCE + 1)
        runs = [await guest.take() for guest in guests]
    async with open_site(tmp_path) as site:
        for number, (guest, run) in enumerate(zip(guests, runs, strict=True)):
            guest.http = site.http
            await guest.signal(run, int(number == 3))
        rows = [await site.row(f"app/web-{number}") for number in range(len(guests))]
        assert [row.name for row in rows if row.drifted or row.task] == ["web-3"]
        assert {(row.action, row.status) for row in rows} == {("CREATE", "COMPLETE")}


async def test_a_scheduled_check_gives_way_to_an_operation_and_its_late_answer_is_ignored(site):
    [guest] = await checked_fleet(site, 1)
    run = await guest.take()
    await site.end(await site.ask("suspend"))
    assert (await guest.poll())["deployments"] == []
    await guest.signal(run, 1)
    assert (await site.row("app/web-0")).finding is None


async def test_a_scheduled_check_that_is_not_answered_ends_and_finds_no_drift(site, monkeypatch):
    monkeypatch.setattr(errands, "LAST_CALL_SECONDS", -59.9)
    [guest] = await checked_fleet(site, 1)
    checks = await end_of_check(site)
    assert (checks.drifted, checks.unchecked) == (0, 1)
    assert "waiting for a signal from the agent" in (await site.row("app/web-0")).finding.reason
    assert (await guest.poll())["deployments"] == []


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
