"""The hooks in examples/hooks. The guide's test runs smoke.py."""

import asyncio
import runpy
import tempfile
from pathlib import Path

import httpx
import pytest
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse

from stackroll.hooks import BatchEnding, GateQuestion
from tests.hooks.support import HAPROXY, ending, needs_haproxy, question, serving
from tests.support.commands import ROOT
from tests.support.waiting import eventually, free_port, is_listening

REQUEST = question(
    members=[{"group": "web", "name": "0", "action": "update", "attributes": {"new": {"address": "web0:80"}}}]
)


def example(name):
    return runpy.run_path(str(ROOT / f"examples/hooks/{name}.py"))


@pytest.mark.parametrize(
    ("served", "failed", "verdict"),
    [
        (None, None, "wait"),
        (199, 199, "wait"),
        (200, None, "approve"),
        (200, 2, "approve"),
        (200, 3, "abort"),
    ],
)
async def test_a_canary_is_judged_once_it_has_served_enough(monkeypatch, served, failed, verdict):
    async def prometheus(scope, receive, send):
        counts = {
            f'sum(http_requests_total{{instance="web0:80", code=~"{status}"}})': count
            for status, count in ((".*", served), ("5..", failed))
        }
        count = counts[Request(scope).query_params["query"]]
        result = [] if count is None else [{"metric": {}, "value": [0, str(count)]}]
        await JSONResponse({"status": "success", "data": {"result": result}})(scope, receive, send)

    async with serving(prometheus) as url:
        monkeypatch.setenv("PROMETHEUS_URL", url)
        assert (await example("canary")["canary"].decide(GateQuestion(**REQUEST["data"]))).verdict == verdict


@needs_haproxy
async def test_a_member_is_drained_until_its_requests_end_and_is_then_put_back(monkeypatch):
    held, release = [], asyncio.Event()

    def server(name):
        async def answer(scope, receive, send):
            if scope["path"] == "/slow" and name == "0":
                held.append(name)
                await release.wait()
            await PlainTextResponse(name)(scope, receive, send)

        return serving(answer)

    async def who_serves():
        return {(await client.get("/")).text for _ in range(6)}

    port, module, request = free_port(), example("drain"), GateQuestion(**REQUEST["data"])
    async with server("0") as first, server("1") as second, httpx.AsyncClient(timeout=60) as client:
        client.base_url = f"http://127.0.0.1:{port}"
        with tempfile.TemporaryDirectory() as folder:  # A socket's path must be short.
            monkeypatch.setenv("HAPROXY_SOCKET", f"{folder}/admin")
            lines = ["global", "maxconn 64", f"stats socket {folder}/admin level admin"]
            lines += ["listen web", "mode http", "balance roundrobin", f"bind 127.0.0.1:{port}"]
            lines += [f"server {n} 127.0.0.1:{httpx.URL(url).port}" for n, url in enumerate((first, second))]
            (config := Path(folder, "config")).write_text("\n".join(lines) + "\n")
            haproxy = await asyncio.create_subprocess_exec(HAPROXY, "-q", "-db", "-f", config)
            try:
                await eventually(lambda: is_listening(port), "HAProxy")
                slow = asyncio.gather(client.get("/slow"), client.get("/slow"))
                await eventually(lambda: held)
                assert (await module["drain"].decide(request)).verdict == "wait"
                assert await who_serves() == {"1"}
                release.set()
                assert [reply.status_code for reply in await slow] == [200, 200]

                async def approves():
                    return (await module["drain"].decide(request)).verdict == "approve"

                await eventually(approves)
                await module["restore"](BatchEnding(**ending(REQUEST, "aborted")["data"]))
                assert await who_serves() == {"0", "1"}
                request.members[0].name = "7"
                assert (await module["drain"].decide(request)).verdict == "abort"
            finally:
                haproxy.kill()
                await haproxy.wait()
