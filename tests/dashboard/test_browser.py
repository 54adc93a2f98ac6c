"""The dashboard in real Chromium, against a real server. What a click did is judged by the members' files."""

import asyncio
import re
import uuid

import pytest
from playwright.async_api import expect

from stackroll import Client
from stackroll_schemas.jobs import ApplyJob
from tests.client.support import SIGN_OFF, Fleet
from tests.support.browser import CHROMIUM, chromium
from tests.support.commands import Stackroll
from tests.support.templates import group, hot, simulated
from tests.support.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")]
expect.set_options(timeout=60_000)

MARKUP = "<img src=x onerror=document.title='run'><b>bold"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """`.server` is running, and `.tokens` has one for each role, under the role's name."""
    with Stackroll(tmp_path_factory.mktemp("site")) as site:
        roles = ("reader", "approver", "member")
        site.tokens = {
            role: site("token", "create", "--role", role, "--name", role).stdout.strip() for role in roles
        }
        site.server = site.serve("--allow-local")
        yield site


@pytest.fixture
async def client(site):
    async with Client(site.server.url, site.tokens["member"]) as client:
        yield client


@pytest.fixture
async def page(site):
    """Every test also shows that no request leaves the origin, no URL has a token, and no script fails."""
    urls, errors = [], []
    async with chromium() as browser:
        page = await browser.new_page(base_url=f"{site.server.url}/ui/")
        page.context.on("request", lambda request: urls.append(request.url))
        page.on("framenavigated", lambda frame: urls.append(frame.url))
        page.on("pageerror", errors.append)
        page.on("console", lambda line: line.type == "error" and errors.append(line.text))
        yield page
    assert urls
    assert [url for url in urls if not url.startswith(f"{site.server.url}/") or "sr_" in url] == []
    assert [error for error in errors if not str(error).startswith("Failed to load")] == []  # A 401, say.


@pytest.fixture
async def fleet(client, tmp_path):
    """At v1."""
    fleet = Fleet(tmp_path, f"fleet-{uuid.uuid4().hex[:8]}")
    await client.run(fleet.job("v1"))
    return fleet


async def sign_in(page, token, place=""):
    await page.goto(f"#/{place}")
    await page.get_by_label("Token").fill(token)
    await page.keyboard.press("Enter")


async def confirm(page, button, confirmation, reason=None):
    await page.get_by_role("button", name=button, exact=True).click()
    if reason:
        await page.get_by_label("Reason").fill(reason)
    await page.get_by_role("dialog").get_by_role("button", name=confirmation).click()
    await expect(page.get_by_role("dialog")).to_have_count(0)


def now(page):
    return page.get_by_role("region", name="Now", exact=True)


def gate(page, batch):
    return page.get_by_role("article", name=f"Gate sign_off of batch {batch}")


async def test_watch_a_rollout_approve_one_batch_and_abort_the_next(site, page, client, fleet):
    await sign_in(page, site.tokens["approver"], f"{fleet.name}/rollout")
    await expect(page.get_by_text("No rollout yet")).to_be_visible()
    await client.submit(job := fleet.job("v2", SIGN_OFF, min_in_service=1))

    await expect(gate(page, 1)).to_contain_text(re.compile(r"web/2.*left.*aborts"))
    await expect(now(page)).to_contain_text("Rolling out revision 2: batch 1 of 2")
    rows = page.get_by_role("region", name="Rollout of revision 2").locator("tbody tr")
    await expect(rows).to_contain_text([re.compile("At a gate.*web/2"), "Plannedweb/1web/0"])
    await expect(rows.first.get_by_role("img", name="2 in service, floor 1")).to_be_visible()
    assert fleet.releases == ["v1", "v1", "v2"]

    await confirm(page, "Approve", "Approve batch 1")
    await expect(gate(page, 2)).to_be_visible()
    assert fleet.releases == ["v2"] * 3

    await confirm(page, "Abort", "Abort batch 2", reason="errors are up")
    await expect(now(page)).to_contain_text(re.compile("Rolled back to revision 1.*approver: errors are up"))
    await expect(rows).to_contain_text(["approved by approver", "aborted by approver"])
    assert ((await client.outcome(job.id)).status, fleet.releases) == ("failed", ["v1"] * 3)


async def test_it_says_that_the_server_is_away_and_catches_up_after_a_restart(site, page, client, fleet):
    await client.submit(fleet.job("v2", SIGN_OFF))
    await sign_in(page, site.tokens["approver"], fleet.name)
    await expect(gate(page, 1)).to_be_visible()
    await expect(page.get_by_role("status")).to_have_text("Live")

    site.server.kill()
    site.server.wait()
    await expect(page.get_by_role("alert")).to_contain_text("does not answer")
    await expect(gate(page, 1)).to_be_visible()
    async with page.expect_response(re.compile("/events/stream"), timeout=90_000):
        site.server = await asyncio.to_thread(site.serve, "--allow-local", port=site.server.port)
    await expect(page.get_by_role("status")).to_have_text("Live")
    await expect(page.get_by_role("alert")).to_have_count(0)

    await client.approve((await client.gates(fleet.name))[0].gate)
    await expect(gate(page, 2)).to_be_visible()
    await confirm(page, "Approve", "Approve batch 2")
    await expect(now(page)).to_contain_text("Updated to revision 2")
    assert fleet.releases == ["v2"] * 3


async def test_the_stream_alone_keeps_the_page_live(site, page, client, fleet):
    await page.clock.set_fixed_time(0)  # So the time for a poll never comes.
    async with page.expect_response(re.compile("/events/stream")):
        await sign_in(page, site.tokens["reader"], fleet.name)
    await client.run(fleet.job("v2"))
    await expect(now(page)).to_contain_text("Updated to revision 2")
    await client.submit(fleet.job("v3", SIGN_OFF))
    await expect(gate(page, 1)).to_contain_text(re.compile("(59 min|1 h).* left"))  # By the server's clock.


async def test_a_reader_cannot_approve(site, page, client, fleet):
    await client.submit(fleet.job("v2", SIGN_OFF))
    await sign_in(page, site.tokens["reader"], fleet.name)
    await expect(gate(page, 1)).to_contain_text("takes the role approver")
    for name in ("Approve", "Abort", "Pause", "Cancel"):
        await expect(page.get_by_role("button", name=name)).to_be_disabled()

    # The button is only a courtesy, and the server is what refuses.
    await page.get_by_role("button", name="Approve").evaluate("button => button.disabled = false")
    await page.keyboard.press("a")
    await page.get_by_role("button", name="Approve batch 1").click()
    await expect(page.get_by_role("alert")).to_contain_text("this token has reader")
    assert ([gate.batch for gate in await client.gates(fleet.name)], fleet.releases) == (
        [1],
        ["v1", "v1", "v2"],
    )


async def test_markup_in_names_reasons_and_output_stays_text(site, page, client):
    def command(script):
        return {"type": "Local::Command", "properties": {"create": script, "env": {"TEXT": MARKUP}}}

    resources = {
        "prints": command('echo "$TEXT"'),
        MARKUP: command('echo "$TEXT" >&2; exit 1') | {"depends_on": "prints"},
    }
    await client.submit(
        job := ApplyJob(stack="markup", template=hot(resources, description=MARKUP), tags=[MARKUP])
    )
    await client.outcome(job.id)

    async def shows_it(part):
        await expect(part.first).to_contain_text(MARKUP)
        await expect(page.locator("main img, main b:text-is('bold')")).to_have_count(0)

    await sign_in(page, site.tokens["reader"])
    await shows_it(page.get_by_role("row").filter(has_text="markup"))
    for place, part in (
        ("graph", ".box.failed"),
        ("resources", ".tiles"),
        ("events", ".timeline .name"),
        ("revisions", "tbody"),
    ):
        await page.goto(f"#/markup/{place}")
        await shows_it(page.locator(part))
    await now(page).get_by_role("link", name=MARKUP).click()
    await shows_it(page.locator("aside h2"))
    await shows_it(page.locator("aside pre.problem"))
    await page.get_by_role("complementary").get_by_role("link", name="prints").click()
    await shows_it(page.locator("aside .output"))


async def test_pause_resume_and_cancel_by_the_keyboard(site, page, client, fleet):
    async def press(*keys, then):
        for key in keys:
            await page.keyboard.press(key)
        await expect(page.get_by_role("dialog")).to_have_count(0)
        await expect(now(page)).to_contain_text(then)

    await client.submit(fleet.job("v2", SIGN_OFF))
    await sign_in(page, site.tokens["member"], fleet.name)
    await expect(gate(page, 1)).to_be_visible()
    await press("p", "Tab", "Enter", then="then a pause")
    await press("a", "Enter", then="paused after batch 1 of 2")
    assert fleet.releases == ["v1", "v1", "v2"]
    await press("p", "Tab", "Enter", then="after batch 2 of 2")
    await press("c", "Space", "Enter", then="Rolled back to revision 1")
    assert fleet.releases == ["v1"] * 3


async def test_a_dialog_answers_only_the_gate_that_it_was_opened_for(site, page, client, fleet):
    await client.submit(fleet.job("v2", SIGN_OFF))
    await sign_in(page, site.tokens["approver"], f"{fleet.name}/graph?inside=gone")
    await expect(page.get_by_text("There is no resource 'gone'")).to_be_visible()  # The gate is still there.
    await gate(page, 1).get_by_role("button", name="Abort").click()
    await client.approve((await client.gates(fleet.name))[0].gate)
    await expect(page.locator("article.gate")).to_contain_text("batch 2 of 2")
    await page.get_by_role("button", name="Abort batch 1").click()
    await expect(page.get_by_role("alert")).to_contain_text("member approved it")
    assert [gate.batch for gate in await client.gates(fleet.name)] == [2]


async def test_find_a_stack_and_open_a_group_of_its_graph(site, page, client):
    template = hot({"net": simulated(), "web": group(150, simulated()) | {"depends_on": "net"}})
    await client.run(ApplyJob(stack="findable", template=template))
    await sign_in(page, site.tokens["reader"])
    await expect(page.get_by_role("searchbox")).to_be_visible()
    await page.keyboard.type("/findab")
    await expect(page).to_have_url(re.compile("search=findab$"))
    await expect(page.locator("main[aria-busy]")).to_have_count(0)
    await expect(page.get_by_role("searchbox")).to_be_focused()
    await expect(page.locator("tbody tr")).to_have_count(1)
    await page.get_by_role("link", name="findable").press("Enter")

    await expect(page.locator(".graph .box")).to_contain_text(["net", "web150 resources"])
    for key in ("j", "j", "Enter"):
        await page.keyboard.press(key)
    await page.get_by_role("link", name="Next").click()
    await page.get_by_role("link", name="web/149").click()
    await expect(page.get_by_role("complementary")).to_contain_text("CREATE_COMPLETE")
    await page.keyboard.press("Escape")
    await expect(page.get_by_role("complementary")).to_have_count(0)


async def test_see_what_a_revision_changed_and_go_back(site, page, client, fleet):
    await client.run(fleet.job("v2"))
    await sign_in(page, site.tokens["member"], f"{fleet.name}/revisions")
    await page.get_by_role("button", name="Changes", exact=True).click()
    await expect(page.get_by_role("dialog")).to_contain_text('release"v1""v2"')
    await page.keyboard.press("Escape")
    await confirm(page, "Roll back to revision 1", "Roll back")
    await eventually(lambda: fleet.releases == ["v1"] * 3)


async def test_find_drift_and_repair_it(site, page, fleet):
    (fleet.folder / "member-1").write_text(MARKUP)
    await sign_in(page, site.tokens["member"], fleet.name)
    await confirm(page, "Check for drift", "Check")
    await now(page).get_by_role("link", name="web/1").click()
    await expect(page.get_by_role("complementary")).to_contain_text(f"contentWantedv1Found{MARKUP}")
    await confirm(page, "Repair", "Repair")
    await eventually(lambda: fleet.releases == ["v1"] * 3)
    await expect(now(page)).not_to_contain_text("rifted")


async def test_a_wrong_token_is_refused_and_a_revoked_one_is_signed_out(site, page):
    await sign_in(page, "sr_wrong")
    await expect(page.get_by_role("alert")).to_contain_text("unknown")
    await sign_in(page, site("token", "create", "--role", "reader", "--name", "leaver").stdout.strip())
    await expect(page.get_by_role("banner")).to_contain_text("leaver")
    await page.reload()
    await expect(page.get_by_role("banner")).to_contain_text("leaver")

    site(
        "token",
        "revoke",
        next(token["id"] for token in site.json("token", "list") if token["name"] == "leaver"),
    )
    # The second read overtakes the first, and both are refused.
    await page.evaluate("location.hash = '#/?state=running'; location.hash = '#/?state=failed'")
    await expect(page.get_by_role("alert")).to_contain_text("no longer accepted")
    assert await page.evaluate("sessionStorage.length + localStorage.length") == 0
