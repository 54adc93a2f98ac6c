"""Runs the examples of docs/hooks.md as they are written, but for the ports and the queue's name."""

import asyncio
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from starlette.responses import Response

from stackroll.api.app import create_app
from stackroll.service.gateway import Gateway
from tests.hooks.support import SECRET, Recorder, ending, question, roll, serving, signed, start_rollout
from tests.support.commands import ROOT
from tests.support.waiting import eventually, free_port, is_listening

GUIDE = (ROOT / "docs/hooks.md").read_text()
BLOCKS = dict(re.findall(r"```\w+\n(?=(?:#!\S+\n)?# (\S+)\n)(.*?)```", GUIDE, re.DOTALL))
PROGRAMS = str(Path(sys.executable).parent)

SITE = """
heat_template_version: 2027-01-01
parameters: {url: {type: string}}
resources:
  web: {type: member.yaml, properties: {url: {get_param: url}}}
"""
MEMBER = """
heat_template_version: 2027-01-01
parameters: {url: {type: string}}
resources:
  server: {type: OS::Heat::TestResource, properties: {value: {get_param: url}}}
outputs: {url: {value: {get_attr: [server, output]}}}
"""


async def site(scope, receive, send):
    await Response(status_code=500 if scope["path"] == "/broken" else 200)(scope, receive, send)


def test_every_block_is_one_that_runs_here_and_every_example_exists():
    assert set(BLOCKS) == {"smoke.py", "serve", "try", "policy.yaml", "service.py", "answer", "probe.sh"}
    assert GUIDE.count("```") == 2 * len(BLOCKS)
    assert BLOCKS["smoke.py"] == "# smoke.py\n" + (ROOT / "examples/hooks/smoke.py").read_text()
    for link in re.findall(r"\]\((\.\./[^)]+)\)", GUIDE):
        assert (ROOT / "docs" / link).exists()


@pytest.mark.slow
async def test_the_first_hook_is_served_tried_and_asked_both_ways(stackroll, broker_url, queue):
    port = free_port()
    stackroll.env |= {"STACKROLL_BROKER": broker_url, "PATH": PROGRAMS + os.pathsep + os.environ["PATH"]}
    async with serving(site) as url:

        def block(name):
            text = BLOCKS[name].replace("http://127.0.0.1:8080", url.rstrip("/"))
            text = re.sub(r"\b9000\b", str(port), text)
            return re.sub(r"(queue\W+)smoke", rf"\1{queue}", text)

        for name, text in [("site.yaml", SITE), ("member.yaml", MEMBER)]:
            stackroll.write(name, text)
        for name in ("smoke.py", "policy.yaml"):
            stackroll.write(name, block(name))
        log = stackroll.folder / "hooks.log"
        where = {"cwd": stackroll.folder, "env": stackroll.env}
        with log.open("w") as output:
            hooks = await asyncio.create_subprocess_shell(
                block("serve") + "wait", stdout=output, stderr=output, start_new_session=True, **where
            )
        try:
            await eventually(lambda: is_listening(port) and '"listening"' in log.read_text(), "the hooks")
            tried = await asyncio.to_thread(subprocess.check_output, ["sh", "-ec", block("try")], **where)
            assert tried.split() == [b"approve"] * 2

            await asyncio.to_thread(stackroll.serve, "--no-auth", "--allow-hook-host", "127.0.0.1")
            up = ("up", "site", "-t", "site.yaml", "-e", "policy.yaml", "--yes", "-p")
            for page, code in (("v1", 0), ("v2", 0), ("broken", 1)):
                done = await asyncio.to_thread(stackroll, *up, f"url={url}{page}", code=code)
            assert "web answered 500" in done.stdout + done.stderr
        finally:
            os.killpg(hooks.pid, signal.SIGKILL)
            await hooks.wait()


async def test_the_mounted_hook_undoes_what_it_did(monkeypatch):
    monkeypatch.setenv("STACKROLL_HOOK_SECRET", SECRET)
    exec(BLOCKS["service.py"], service := {})
    request = question(members=[{"group": "web", "name": "0", "action": "update"}])
    async with httpx.AsyncClient(transport=httpx.ASGITransport(service["app"])) as client:
        for event, silenced in ((request, {"web/0"}), (ending(request), set())):
            body, headers = signed(event)
            await client.post("http://hook/hooks/silence", content=body, headers=headers)
            assert service["silenced"] == silenced


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
async def test_a_later_verdict_by_curl(session):
    api = create_app(Gateway(session.engine, open_to_all=False))
    async with serving(api) as server, serving(hook := Recorder(202)) as url:
        job = await start_rollout(session, {"smoke": {"url": url}}, count=1)
        request = await hook.request()
        given = {"STACKROLL_URL": server.rstrip("/"), "GATE": request["gate"], "TOKEN": request["token"]}
        curl = await asyncio.create_subprocess_shell(BLOCKS["answer"], env=os.environ | given)
        assert await curl.wait() == 0
        assert (await session.outcome(job)).status == "completed"


async def test_the_probe_aborts_during_a_freeze(session, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("probe.sh").write_text(BLOCKS["probe.sh"])
    Path("probe.sh").chmod(0o755)
    gates = {"probe": {"run": ["./probe.sh"]}}
    assert (await roll(session, gates)).status == "completed"
    (tmp_path / "change-freeze").touch()
    assert "changes are frozen" in (await roll(session, gates, stack="other")).reason
