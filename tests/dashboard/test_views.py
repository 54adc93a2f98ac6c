"""The views that the dashboard reads, from a real engine."""

import json
from itertools import combinations

import httpx
import pytest

from stackroll.api.app import create_app
from stackroll.service.gateway import Gateway
from stackroll.service.watching import layout
from stackroll_schemas.inventory import InventoryFile
from stackroll_schemas.jobs import CheckJob, PauseJob, VerdictJob
from tests.support.engines import admin_session, apply, apply_job, run, settings_for
from tests.support.templates import attr, group, hot, rollout, simulated
from tests.support.waiting import eventually

SIGN_OFF = {"sign_off": {"when": "after_batch"}}
SERVER = {"type": "Fleet::Server", "properties": {"flavor": "small"}}


@pytest.fixture(scope="module")
def app():
    return create_app(gateway=None)


@pytest.fixture
async def session(tmp_path):
    async with admin_session(settings_for(tmp_path), embedded=True) as session:
        yield session


@pytest.fixture
async def view(app, session):
    """Reads a view of the stack `app`, or with a leading slash one of the project."""
    app.state.gateway, transport = Gateway(session.engine, open_to_all=True), httpx.ASGITransport(app)
    async with httpx.AsyncClient(transport=transport, base_url="http://localhost/v1/~/views") as http:

        async def read(name, status=200, **query):
            response = await http.get(name if name.startswith("/") else f"/stacks/app/{name}", params=query)
            assert response.status_code == status, response.text
            return response.json()

        yield read


def after(resource, *needs):
    return resource | {"depends_on": list(needs)}


def web(release, size=5, **policy):
    settings = {"steps": [1, 2], "min_in_service": 3, "gates": SIGN_OFF} | policy
    return hot({"web": group(size, simulated(value=release))}, policies=rollout("web", **settings))


async def at_gate(session, batch, stack="app"):
    async def found():
        return next((gate for gate in await session.gates(stack) if gate.batch == batch), None)

    return await eventually(found, f"the gate of batch {batch}")


async def answer(session, batch, verdict, stack="app"):
    await run(session, VerdictJob(gate=(await at_gate(session, batch, stack)).gate, verdict=verdict))


async def begin_rollout(session, stack="app", **policy):
    await apply(session, web("v1", **policy), stack)
    await session.submit(job := apply_job(web("v2", **policy), stack))
    return job


async def load_racks(session):
    hosts = {
        f"h{n}": {"resources": {"VCPU": 8}, "connect": "local", "topology": {"zone": "a", "rack": f"r{n}"}}
        for n in (2, 10)
    }
    inventory = {"providers": hosts, "flavors": {"small": {"resources": {"VCPU": 1}}}}
    await session.inventory.load(InventoryFile(text=json.dumps(inventory)))


def grid(pool):
    return [
        (batch["state"], {cell["path"]: cell["state"] for cell in batch["members"]["items"]})
        for batch in pool["batches"]["items"]
    ]


def arrows(graph):
    names = [box["tile"]["type" if box["stands_for_type"] else "path"] for box in graph["boxes"]]
    return {(names[arrow["source"]], names[arrow["target"]]) for arrow in graph["arrows"]}


async def test_the_board_puts_first_what_needs_a_person(session, view):
    await begin_rollout(session, "gated", on_abort="hold")
    await begin_rollout(session, "paused")
    await at_gate(session, 1, "paused")
    await run(session, PauseJob(action="pause", stack="paused"))
    await answer(session, 1, "approve", "paused")
    undone = await begin_rollout(session, "undone")
    await answer(session, 1, "abort", "undone")
    await session.outcome(undone.id)
    await session.submit(apply_job(hot({"slow": simulated(wait_secs=-1)}), "busy"))
    await apply(session, hot(), "fine", tags=["Prod"])
    await at_gate(session, 1, "gated")

    board = await view("/board")
    assert [(row["name"], row["state"]) for row in board["stacks"]["items"]] == [
        ("paused", "waiting"),
        ("gated", "waiting"),
        ("undone", "failed"),
        ("busy", "running"),
        ("fine", "complete"),
    ]
    assert [(card["stack"], card["members"]["items"]) for card in board["gates"]["items"]] == [
        ("gated", ["web/4"])
    ]
    assert board["gates"]["items"][0]["on_abort"] == "hold"
    assert (await view("/board", search="prod"))["states"] == {"complete": 1}
    failed = await view("/board", state="failed", offset=500)
    assert ([row["name"] for row in failed["stacks"]["items"]], failed["states"]) == (
        ["undone"],
        board["states"],
    )


async def test_a_rollout_has_its_past_its_open_batch_and_its_plan(session, view):
    job = await begin_rollout(session)
    await answer(session, 1, "approve")
    await at_gate(session, 2)
    [pool] = (await view("rollout"))["pools"]["items"]
    assert grid(pool) == [
        ("completed", {"web/4": "complete"}),
        ("open", {"web/3": "complete", "web/2": "complete"}),
        ("planned", {"web/1": "pending", "web/0": "pending"}),
    ]
    assert [batch["in_service"] for batch in pool["batches"]["items"]] == [4, 3, None]
    assert (pool["floor"], pool["members"]) == (3, {"complete": 1, "running": 2, "pending": 2})

    assert (await view("overview"))["gates"]["items"][0]["on_abort"] == "rollback"
    await answer(session, 2, "abort")
    await session.outcome(job.id)
    back = await view("rollout")
    forward = await view("rollout", before=back["earlier"])
    assert (back["action"], forward["status"], forward["earlier"]) == ("ROLLBACK", "FAILED", None)
    [pool] = forward["pools"]["items"]
    verdicts = [[gate["status"] for gate in batch["gates"]] for batch in pool["batches"]["items"]]
    assert (verdicts, pool["in_service"]) == ([["approved"], ["aborted"], []], None)


async def test_members_that_are_being_changed_are_out_of_service(session, view):
    await apply(session, web("v1", steps=[2]))
    endless = web("v2", steps=[2])
    endless["resources"]["web"]["properties"]["resource_def"]["properties"]["wait_secs"] = -1
    await session.submit(apply_job(endless))
    [pool] = (await eventually(lambda: view("rollout")))["pools"]["items"]
    assert (pool["in_service"], pool["size"]) == (3, 5)
    assert grid(pool)[0] == ("open", {"web/4": "running", "web/3": "running"})


async def test_a_long_rollout_is_shown_around_its_latest_batch(session, view):
    await begin_rollout(session, size=40, steps=[1], gates={"late": {"when": "after_batch", "batches": [20]}})
    await at_gate(session, 20)

    async def numbers(**query):
        batches = (await view("rollout", **query))["pools"]["items"][0]["batches"]
        assert batches["total"] == 40
        return [batch["number"] for batch in batches["items"]]

    assert (await numbers(), await numbers(offset=0)) == ([*range(18, 28)], [*range(1, 11)])


async def test_one_of_heats_policies_is_a_rollout_too(session, view):
    policy = {"update_policy": {"rolling_update": {"max_batch_size": 2, "min_in_service": 2}}}
    for release in ("v1", "v2"):
        await apply(session, hot({"web": group(4, simulated(value=release)) | policy}))
    [pool] = (await view("rollout"))["pools"]["items"]
    assert (pool["in_service"], pool["floor"], pool["members"]) == (4, 2, {"complete": 4})


async def test_a_member_fails_with_a_component_on_it_whose_output_is_kept(session, view):
    def source(script):
        return hot(
            {"web": group(2, SERVER)},
            components={"app": {"tool": "script", "config": script}},
            hosting={"app": "web"},
            policies=rollout("web", on_abort="hold"),
        )

    await load_racks(session)
    await apply(session, source("true"))
    await apply(session, source("echo out; echo err >&2; exit 3"))
    [pool] = (await view("rollout"))["pools"]["items"]
    [cell] = pool["batches"]["items"][0]["members"]["items"]
    assert (cell["path"], cell["state"], cell["part"], pool["in_service"]) == (
        "web/1",
        "failed",
        "app/web-1",
        1,
    )
    assert [tile["path"] for tile in (await view("overview"))["failures"]["items"]] == ["app/web-1"]
    instance = await view("resource", path="app/web-1")
    printed = [str(instance["attributes"][name]).strip() for name in ("stdout", "stderr", "exit_code")]
    assert (printed, instance["runs_on"]) == (["out", "err", "3"], "web/1")
    assert arrows(await view("graph")) == {("web", "app")}


async def test_the_graph_has_the_arrows_of_what_has_not_started(session, view):
    resources = {
        "net": simulated(),
        "db": after(simulated(wait_secs=-1), "net"),
        "web": after(group(3, simulated()), "db", "net"),
        "lb": simulated(value=attr("web", "refs", 0)),
        "apart": simulated(),
    }
    await session.submit(apply_job(hot(resources)))
    graph = await view("graph")
    assert arrows(graph) == {("net", "db"), ("db", "web"), ("web", "lb")}  # That from net to web is implied.
    waiting = await view("resource", path="web")
    assert (waiting["tile"]["state"], waiting["needs"]["total"], waiting["needed_by"]["total"]) == (
        "pending",
        2,
        1,
    )
    for one, other in combinations(graph["boxes"], 2):
        assert (
            abs(one["x"] - other["x"]) > graph["box_width"]
            or abs(one["y"] - other["y"]) > graph["box_height"]
        )
    for arrow in graph["arrows"]:
        start, end = arrow["points"][0][0], arrow["points"][-1][0]
        assert start == pytest.approx(graph["boxes"][arrow["source"]]["x"] + graph["box_width"], abs=2)
        assert end == pytest.approx(graph["boxes"][arrow["target"]]["x"], abs=2)


async def test_a_fold_tells_of_a_failure_deep_inside_and_opens(session, view):
    member = json.dumps(hot({"app": simulated(fail=True)}))
    await apply(session, hot({"web": group(1, {"type": "member.yaml"})}), files={"member.yaml": member})
    [box] = (await view("graph"))["boxes"]
    assert (box["tile"]["state"], box["tile"]["inside"]) == ("failed", {"failed": 1})
    assert await view("graph", inside="web") is None
    assert [tile["path"] for tile in (await view("contents", inside="web"))["tiles"]["items"]] == ["web/0"]
    assert [box["tile"]["path"] for box in (await view("graph", inside="web/0"))["boxes"]] == ["web/0/app"]
    assert (await view("contents", deep=True, search="TESTresource"))["states"] == {"failed": 1}


async def test_drift_shows_on_the_board_and_through_a_fold(session, view, tmp_path):
    file = {"type": "Local::File", "properties": {"path": f"{tmp_path}/f%index%", "content": "right"}}
    await apply(session, hot({"files": group(2, file)}))
    (tmp_path / "f1").write_text("wrong")
    await run(session, CheckJob(stack="app"))
    overview, [box] = await view("overview"), (await view("graph"))["boxes"]
    assert (await view("/board"))["states"] == {"drifted": 1}
    assert ([tile["path"] for tile in overview["drift"]["items"]], overview["failures"]["total"]) == (
        ["files/1"],
        0,
    )
    assert (box["tile"]["state"], box["tile"]["inside"]) == ("drifted", {"complete": 1, "drifted": 1})


async def test_a_rollback_under_way_says_what_caused_it(session, view):
    await begin_rollout(session, gates={"drain": {"when": "before_batch"}})
    await answer(session, 1, "approve")
    await answer(session, 2, "abort")
    await at_gate(session, 1)
    overview = await view("overview")
    assert (overview["status"], overview["gates"]["items"][0]["on_abort"]) == ("ROLLBACK_IN_PROGRESS", "hold")
    assert "'drain' of batch 2 was aborted" in overview["cause"]


async def test_no_view_grows_with_the_stack(session, view):
    flat = {f"r{n}": {"type": "OS::Heat::None", "depends_on": ["web"]} for n in range(300)}
    template = web("v2", size=600, steps=[300], gates={})
    for source in (web("v1", size=600), template | {"resources": template["resources"] | flat}):
        await apply(session, source)
    graph = await view("graph")
    assert (arrows(graph), len(graph["boxes"])) == ({("web", "OS::Heat::None")}, 2)
    members = (await view("contents", inside="web", offset=120))["tiles"]
    assert ([tile["path"] for tile in members["items"]], members["total"]) == (
        [f"web/{n}" for n in range(120, 240)],
        600,
    )
    assert (await view("contents", type="OS::Heat::None"))["tiles"]["total"] == 300
    needed_by = (await view("resource", path="web"))["needed_by"]
    batch = (await view("rollout"))["pools"]["items"][0]["batches"]["items"][0]["members"]
    assert [(len(page["items"]), page["total"]) for page in (needed_by, batch)] == [(12, 300), (200, 300)]


async def test_a_layout_that_takes_too_long_gives_way_to_the_list(session, view, monkeypatch):
    monkeypatch.setattr(layout, "_PATIENCE_SECONDS", 0)
    monkeypatch.setattr(layout, "_lay_out", layout._lay_out.__wrapped__)
    await apply(session, hot({"a": simulated(), "b": after(simulated(), "a")}))
    assert await view("graph") is None


async def test_the_timeline_pages_back_to_the_first_event(session, view):
    await apply(session, hot({"web": group(60, simulated()), "bad": after(simulated(fail=True), "web")}))
    first = await view("timeline")
    second = await view("timeline", before=first["earlier"])
    stored = [int(event.sequence) async for event in session.events("app")]
    assert [entry["sequence"] for page in (first, second) for entry in page["entries"]] == stored[::-1]
    assert second["earlier"] is None
    failures = (await view("timeline", only="failures"))["entries"]
    assert [entry["kind"] for entry in failures] == ["operation.failed", "resource.failed"]
    assert {entry["data"]["resource"] for entry in (await view("timeline", inside="web/1"))["entries"]} == {
        "web/1"
    }


async def test_servers_are_shown_by_rack_or_by_another_level(session, view):
    await load_racks(session)
    apart = {"apart": {"type": "placement", "targets": ["db"], "spread": {"by": "rack"}}}
    await apply(session, hot({"db": group(2, SERVER)}, policies=apart))
    hosts = {row.path: row.attributes["host"] for row in await session.resources("app") if "/" in row.path}

    async def domains(**query):
        return [
            (
                domain["name"],
                [
                    hosts[cell["path"]]
                    for host in domain["hosts"]["items"]
                    for cell in host["servers"]["items"]
                ],
            )
            for domain in (await view("placement", **query))["domains"]["items"]
        ]

    assert await domains() == [("r2", ["h2"]), ("r10", ["h10"])]
    assert await domains(by="zone") == [("a", ["h2", "h10"])]


async def test_changes_are_against_the_revision_that_was_reached_and_show_no_secret(session, view):
    async def revise(release, password, notes, *, hidden=True, fail=False):
        parameters = {"release": {"type": "string"}, "password": {"type": "string", "hidden": hidden}}
        template = hot({"db": simulated(value={"get_param": "password"}, fail=fail)}, parameters=parameters)
        given = {"release": release, "password": password}
        await apply(session, template, parameters=given, files={"notes": notes})

    async def changes(revision):
        found = await view("changes", revision=revision)
        return found["base"], {"/".join(c["path"]): (c["old"], c["new"]) for c in found["changes"]["items"]}

    await revise("v1", "s3cret", "s3cret", hidden=False)
    await revise("v2", "s3cret", "s3cret", fail=True)
    await revise("v3", "s3cret", "s3cret too")
    assert await changes(1) == (None, {})
    assert await changes(3) == (
        1,
        {
            "parameters/release": ('"v1"', '"v3"'),
            "parameters/password": ("******", "******"),
            "template/parameters/password/hidden": ("false", "true"),
            "files/notes": ("******", "******"),
        },
    )
    assert (await view("resource", path="db"))["attributes"] == {"output": "******"}
    assert (await view("overview"))["parameters"]["password"] == "******"


@pytest.mark.parametrize(
    ("name", "query", "status"),
    [
        ("/stacks/none/overview", {}, 404),
        ("graph", {"inside": "none"}, 404),
        ("contents", {"inside": "none"}, 404),
        ("resource", {"path": ""}, 404),
        ("resource", {"path": "a\0"}, 400),
        ("changes", {"revision": 2**70}, 404),
        ("timeline", {"before": 2**70}, 400),
        ("timeline", {"only": "some"}, 400),
        ("/board", {"offset": -1}, 400),
    ],
)
async def test_a_bad_question_is_refused(session, view, name, query, status):
    await apply(session, hot())
    assert (await view(name, status, **query))["error"]["message"]
