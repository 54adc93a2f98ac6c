import asyncio
import json
import re
import shutil
import signal
import subprocess
from contextlib import asynccontextmanager

import httpx
import pytest
import yaml

from stackroll.api.app import create_app
from stackroll.errors import Unavailable
from stackroll.monitoring import meter
from stackroll.monitoring.scraping import ServerMetrics
from stackroll.service.access import Caller, create_token
from stackroll.service.gateway import Gateway
from stackroll.service.session import Session
from stackroll_schemas.jobs import CheckJob, VerdictJob
from tests.hooks.support import start_rollout
from tests.monitoring.support import Scrape, scrape
from tests.support.commands import ROOT
from tests.support.engines import admin_session, apply, apply_job, run, settings_for
from tests.support.templates import group, hot, simulated
from tests.support.waiting import eventually, free_port, wait_until

ALERTS = ROOT / "examples/monitoring/alerts.yaml"
needs_promtool = pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")


@asynccontextmanager
async def metered(folder, workers=True, **settings):
    """Gives a session, and a function that scrapes everything."""
    measuring = meter.Meter()
    async with admin_session(
        settings_for(folder, **settings), listeners=[measuring], workers=workers
    ) as session:
        session.metrics = ServerMetrics(session.engine, measuring)

        async def look():
            if workers:  # A turn is counted after its commit, so the store can tell of it first.
                await session.settle()
            return Scrape(await session.metrics.of_everything())

        yield session, look


def in_project(session, name):
    return Session(session.engine, Caller.admin(name))


async def test_operations_and_tasks_are_counted_and_a_wait_for_a_slot_is_told_from_the_work(tmp_path):
    async with metered(tmp_path, concurrency=1) as (session, look):
        await apply(session, hot({"web": group(3, simulated(wait_secs=0.05))}))
        await apply(session, hot({"a": simulated(fail=True)}), "other")
        seen = await look()
    assert [seen("operations_total", action="create", outcome=o) for o in ("completed", "failed")] == [1, 1]
    assert [seen("task_results_total", verb="create", outcome=o) for o in ("succeeded", "failed")] == [3, 1]
    assert (seen("task_latency_seconds_count"), seen("worker_results_total"), seen("tasks")) == (4, 4, 0)
    # Lower bounds only: the three ran in turn, so between them they waited for three runs.
    waited = seen("task_queue_wait_seconds_sum")
    assert min(waited, seen("task_latency_seconds_sum") - waited) > 0.14
    assert (seen("stacks", status="CREATE_FAILED"), seen("stacks"), seen("ready")) == (1, 2, 1)


async def test_gates_holds_and_drift(tmp_path):
    async with metered(tmp_path) as (session, look):
        job = await start_rollout(session, {"sign_off": {"timeout": "1h"}}, on_abort="hold")
        [gate] = await eventually(session.gates)
        seen = await look()
        assert seen("open_gates", transport="person") == 1
        assert seen("oldest_open_gate_seconds") > 0
        assert seen("oldest_open_gate_seconds") + seen("next_gate_deadline_seconds") == pytest.approx(3600)
        await run(session, VerdictJob(gate=gate.gate, verdict="abort"))
        await session.outcome(job)
        page = {"type": "Local::File", "properties": {"path": str(tmp_path / "page")}}
        await apply(session, hot({"page": page}), "site")
        (tmp_path / "page").unlink()
        await run(session, CheckJob(stack="site"))
        seen = await look()
    assert (seen("open_gates"), seen("gate_wait_seconds_count", outcome="aborted")) == (0, 1)
    assert (seen("stopped_stacks", state="held"), seen("operations_total", outcome="held")) == (1, 1)
    assert (seen("findings", kind="drifted"), seen("task_results_total", outcome="drifted")) == (1, 1)


async def test_a_missing_worker_and_events_that_cannot_be_passed_on(tmp_path, monkeypatch):
    async with metered(tmp_path, workers=False) as (session, look):
        journal, released = session.engine.store.journal, asyncio.Event()
        extend_feed = journal.extend_feed

        async def slowly(*arguments):
            await released.wait()
            await extend_feed(*arguments)

        monkeypatch.setattr(journal, "extend_feed", slowly)
        await session.submit(apply_job(hot({"a": simulated(), "b": simulated()})))
        await eventually(lambda: session.metrics.meter._stacks, "the first turn to be counted")
        seen = await look()
        assert (seen("tasks", state="queued"), seen("outbox_events")) == (2, 3)
        assert min(seen("oldest_queued_task_seconds"), seen("outbox_lag_seconds")) > 0
        released.set()
        await eventually(lambda: all(o.fed for o in session.engine.coordinator.owned.values()))
        assert (await look())("outbox_lag_seconds") == 0


async def test_a_scrape_outlasts_the_store(tmp_path, monkeypatch):
    async def unavailable(*_):
        raise Unavailable("it is down")

    async with metered(tmp_path) as (session, look):
        await apply(session, hot({"a": simulated()}))
        assert (await look())("store_up") == 1
        with monkeypatch.context() as patch:
            patch.setattr(session.engine.store.database, "read", unavailable)
            seen = await look()
    assert (seen("store_up"), seen("operations_total")) == (0, 1)


async def test_a_token_sees_its_own_project_and_a_stranger_none(tmp_path):
    async with metered(tmp_path) as (session, _):
        for project in ("shop", "bank"):
            await start_rollout(in_project(session, project), {"sign_off": {}}, f"{project}-stack")
            await eventually(in_project(session, project).gates)
        await session.settle()
        _, token = await create_token(session.engine.store, "shop", "reader", None)
        app = create_app(Gateway(session.engine, open_to_all=False), session.metrics)
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://server") as client:
            stranger = Scrape((await client.get("/metrics")).text)
            own = Scrape((await client.get("/metrics", headers={"Authorization": f"Bearer {token}"})).text)
            assert (await client.get("/metrics", headers={"Authorization": "Bearer x"})).status_code == 401
    assert (own("open_gates"), own("operations_total"), own("task_results_total")) == (1, 1, 3)
    assert not re.search("bank|shop-stack|stackroll_worker", own.text)
    assert stranger("ready") == 1
    assert not [s for f in stranger.families for s in f.samples if s.labels]


async def test_the_series_are_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(meter, "MAX_PROJECTS", 1)
    async with metered(tmp_path) as (session, look):
        for project in ("one", "two", "three"):
            await apply(in_project(session, project), hot({"a": simulated()}))
        seen = await look()
    assert [seen("operations_total", project=name) for name in ("one", "two", "(other)")] == [1, 0, 2]


async def test_the_manual_has_every_metric_and_the_alerts_use_no_other(tmp_path):
    async with metered(tmp_path) as (_, look):
        exported = set(re.findall(r"^# TYPE stackroll_(\w+)", (await look()).text, re.MULTILINE))
    page = (ROOT / "docs/monitoring.md").read_text(encoding="utf-8").partition("## Alerts")[0]
    assert set(re.findall(r"^\| `([a-z_]+)` \|", page, re.MULTILINE)) == exported
    assert set(re.findall(r"stackroll_(\w+?)(?:_bucket)?\b", ALERTS.read_text())) <= exported


@needs_promtool
async def test_prometheus_takes_the_format(tmp_path):
    async with metered(tmp_path) as (session, look):
        await start_rollout(session, {"sign_off": {}})
        await eventually(session.gates)
        text = (await look()).text
    checked = subprocess.run(["promtool", "check", "metrics"], input=text, text=True, capture_output=True)
    assert checked.returncode == 0, checked.stderr


@needs_promtool
def test_each_alert_fires_when_it_should_and_not_before():
    cases = ROOT / "tests/monitoring/alert_cases.yaml"
    checked = subprocess.run(["promtool", "test", "rules", cases], text=True, capture_output=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr
    rules = {
        rule["alert"] for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]
    }
    assert set(re.findall(r'labels: .*alertname="(\w+)"', cases.read_text())) == rules


@pytest.mark.slow
def test_a_cluster_shows_a_lost_worker_on_ports_of_their_own(clustered):
    clustered.env["STACKROLL_LEASE"] = "2"
    of_server, of_worker = (f"127.0.0.1:{free_port()}" for _ in range(2))
    token = clustered("token", "create", "--role", "member").stdout.strip()
    server = clustered.serve("--no-workers", "--metrics-listen", of_server)
    worker = clustered.worker("--metrics-listen", of_worker)
    template = clustered.write("app.json", json.dumps(hot({"a": simulated(wait_secs=-1)})))
    clustered.start("up", "app", "-t", template, env={"STACKROLL_URL": server.url, "STACKROLL_TOKEN": token})
    wait_until(lambda: scrape(f"http://{of_server}")("tasks", state="leased", project="default") == 1)
    assert scrape(f"http://{of_worker}")("worker_running_tasks") == 1
    assert (scrape(server.url)("tasks"), scrape(server.url, token)("tasks")) == (0, 1)
    worker.send_signal(signal.SIGKILL)
    wait_until(lambda: scrape(server.url)("leases_expired_total") == 1, "the lease to expire")
    assert scrape(server.url, token)("tasks", state="queued") == 1
