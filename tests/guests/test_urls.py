"""What a signed URL is good for, and for how long."""

import time

import pytest

from stackroll.converge import conditions
from stackroll.errors import Refused
from stackroll.service import upkeep
from stackroll.settings import Settings
from stackroll_schemas.sealing import Keyring
from stackroll_schemas.values import MASK
from tests.guests.support import deployed, deployment, heat, open_site, ref, script
from tests.support.engines import admin_session, apply, settings_for
from tests.support.guests import inputs_of
from tests.support.templates import attr, hot, outputs, simulated
from tests.support.waiting import eventually

DAY = 86400


async def test_each_url_is_good_for_one_thing(site):
    await site.start(deployed(more={"other": heat("DeployedServer")}))
    guest, other = await site.guest(), await site.guest("other")
    signal_url = inputs_of(await guest.take())["deploy_signal_id"]
    assert (await other.poll())["deployments"] == []

    subject, expiry, signature = guest.url.rsplit(".", 2)
    polls = [
        signal_url.replace("/signal/", "/metadata/"),
        f"{other.url.rsplit('.', 2)[0]}.{expiry}.{signature}",
        f"{subject}.0.{signature}",
        f"{subject}.{expiry}.{'0' * 32}",
        "http://heat.test/guests/metadata/%00",
    ]
    assert {(await site.http.get(url)).status_code for url in polls} == {404}
    signals = [guest.url.replace("/metadata/", "/signal/"), signal_url.replace("-1.", "-2.")]
    assert {(await site.http.post(url)).status_code for url in signals} == {404}
    assert (await site.http.post(signal_url, json={"unset_hook": "pre-create"})).status_code == 403
    assert (await site.row("app")).status == "IN_PROGRESS"


async def test_a_poll_has_the_templates_metadata_and_no_last_modified(site):
    stated = {"role": "db", "os-collect-config": {"polling_interval": 5, "collectors": ["local"]}}
    await site.end(await site.start(hot({"server": heat("DeployedServer") | {"metadata": stated}})))
    guest = await site.guest()
    settings = {
        "polling_interval": 5,
        "collectors": ["local", "request"],
        "request": {"metadata_url": guest.url},
    }
    assert await guest.poll() == {"role": "db", "os-collect-config": settings, "deployments": []}
    assert (await site.api.get(f"{await site.url()}/resources/server/metadata"))[
        "metadata"
    ] == await guest.poll()
    for response in (await site.http.head(guest.url), await site.http.get(guest.url)):
        assert (response.status_code, response.headers.get("last-modified")) == (200, None)


async def test_an_agent_that_takes_the_renewed_url_outlives_its_first(site, monkeypatch):
    await site.end(await site.start(hot({"server": heat("DeployedServer")})))
    guest, now = await site.guest(), time.time()
    first = guest.url
    for days in (300, 600, 900):
        monkeypatch.setattr(time, "time", lambda days=days: now + days * DAY)
        guest.url = (await guest.poll())["os-collect-config"]["request"]["metadata_url"]
    assert (await site.http.get(first)).status_code == 410


async def test_a_handles_url_works_only_around_an_operation(site, monkeypatch):
    def waiting(count):
        wait = heat("WaitCondition", handle=ref("handle"), timeout=600, count=count)
        return hot({"handle": heat("WaitConditionHandle"), "wait": wait})

    job = await site.start(waiting(1))
    url = (await site.attributes("handle"))["endpoint"]
    await site.http.post(url)
    await site.end(job)
    assert (await site.http.post(url)).status_code == 200

    monkeypatch.setattr(conditions, "MAX_WAIT_SECONDS", 0)
    assert (await site.http.post(url)).status_code == 410
    assert len(conditions.signals_of(await site.row("handle"))) == 2
    await site.end(await site.ask("signal", resource="handle"))

    job = await site.start(waiting(4))
    assert (await site.http.post(url)).status_code == 200
    await site.end(job)


async def test_urls_outlive_a_rotation_of_the_key(tmp_path):
    old, new = Keyring.new_key(), Keyring.new_key()
    async with open_site(tmp_path, key=old) as site:
        guest = await site.create(deployed())
    await upkeep.rekey(settings_for(tmp_path, key=f"{new},{old}"))
    async with open_site(tmp_path, key=new) as site:
        guest.http, job = site.http, await site.start(deployed(input_values={"v": 2}))
        await guest.answer()
        await site.end(job)


async def test_no_url_or_secret_is_in_events_logs_the_store_or_a_readers_view(site, tmp_path, capsys):
    more = {"key": heat("RandomString"), "handle": heat("WaitConditionHandle")}
    more["user"] = simulated(value=attr("handle", "curl_cli"))
    job = await site.start(
        deployed(script(outputs=["dsn"]), more, input_values={"key": attr("key", "value")})
    )
    inputs = inputs_of(run := await (guest := await site.guest()).take())
    await site.attributes("user")
    said = f"{inputs['key']} {inputs['deploy_signal_id']}"
    await guest.signal(run, 1, deploy_stderr=said, deploy_stdout=said, dsn=said)
    reason = await site.end(job, "failed")

    reader, stack = await site.api.caller("reader"), await site.url()
    views = [await reader.get(f"{stack}/resources{tail}") for tail in ("?with_detail=1", "/server/metadata")]
    stored = b"".join(
        path.read_bytes() for path in (tmp_path / "home").glob("stackroll.db*") if path.is_file()
    )
    seen = f"{reason} {await site.told()} {views} {capsys.readouterr()} {stored}"
    urls = (guest.url, inputs["deploy_signal_id"], (await site.attributes("handle"))["endpoint"])
    assert "exited with code 1" in seen
    assert [secret for secret in (inputs["key"], *(url[-32:] for url in urls)) if secret in seen] == []


async def test_a_secret_that_a_failed_update_prints_is_kept_from_readers(site):
    guest = await site.create(deployed())
    job = await site.start(
        deployed(more={"key": heat("RandomString")}, input_values={"key": attr("key", "value")})
    )
    key = inputs_of(run := await guest.take())["key"]
    await guest.signal(run, 1, deploy_stderr=f"{key} is refused")
    await site.end(job, "failed")
    assert key not in str((await site.row("app")).attributes)


async def test_a_secret_of_an_earlier_deployment_is_masked_after_a_restart(tmp_path):
    more = {"key": heat("RandomString"), "first": deployment(input_values={"key": attr("key", "value")})}
    template = deployed(more=more)
    later = template["resources"].pop("app")
    async with open_site(tmp_path) as site:
        guest = await site.create(template)
        key = (await site.attributes("key"))["value"]
    async with open_site(tmp_path) as site:
        template["resources"]["app"] = later
        guest.http, job = site.http, await site.start(template)
        await guest.answer(1, deploy_stderr=f"{key} is in app.conf")
        assert (await site.end(job, "failed")).endswith(f"{MASK} is in app.conf")


async def test_a_poll_reads_only_its_own_servers_rows(site, monkeypatch):
    others = {
        f"other{n}": heat("SoftwareDeployment", server=f"s{n}", signal_transport="NO_SIGNAL")
        for n in range(20)
    }
    guest = await site.create(deployed(more=others))
    await site.session.settle()
    codec, read = site.engine.store.codec, []
    monkeypatch.setattr(
        codec, "unpack", lambda *given, unpack=codec.unpack: read.append(row := unpack(*given)) or row
    )
    await guest.poll()
    assert [row.path for row in read] == ["server", "app"]


async def test_a_scaling_policy_has_a_signed_url(site):
    web = heat("AutoScalingGroup", min_size=1, max_size=3, resource=heat("None"))
    more = heat(
        "ScalingPolicy",
        auto_scaling_group_id=ref("web"),
        adjustment_type="exact_capacity",
        scaling_adjustment=3,
    )
    await site.end(
        await site.start(hot({"web": web, "more": more}, outputs=outputs(size=attr("web", "current_size"))))
    )
    response = await site.http.post((await site.attributes("more"))["alarm_url"], json={"alarm_id": "cpu"})
    assert response.status_code == 200

    async def has_grown():
        return (await site.session.outputs("app")).values == {"size": 3}

    await eventually(has_grown)


def with_every_kind_of_url():
    web = heat("AutoScalingGroup", min_size=1, max_size=9, resource=heat("None"))
    steps = {"adjustment_type": "exact_capacity", "scaling_adjustment": 1}
    policy = heat("ScalingPolicy", auto_scaling_group_id=ref("web"), **steps)
    return {
        "web": web,
        "policy": policy,
        "handle": heat("WaitConditionHandle"),
        "server": heat("DeployedServer"),
    }


@pytest.mark.parametrize("path", ["policy", "handle", "server"])
async def test_a_url_is_revoked_by_replacing_its_resource_and_ends_with_it(site, path):
    async def present_url():
        found = await site.attributes(path)
        return (await site.guest()).url if path == "server" else found.get("alarm_url") or found["endpoint"]

    async def status(url):
        return (await site.http.request("GET" if path == "server" else "POST", url)).status_code

    template = hot(with_every_kind_of_url())
    await site.end(await site.start(template))
    assert await status(old := await present_url()) == 200
    await site.end(await site.ask("mark", resource=path, unhealthy=True))
    assert await status(old) == (404 if path == "policy" else 200)
    await site.end(await site.start(template))
    assert (await status(old), await status(new := await present_url())) == (404, 200)
    await site.end(await site.ask("delete"))
    await site.end(await site.start(template))
    assert await status(new) == 404


async def test_a_replaced_policy_that_a_failed_update_leaves_takes_no_alarm(site):
    resources = with_every_kind_of_url()
    await site.end(await site.start(hot(resources)))
    url = (await site.attributes("policy"))["alarm_url"]
    resources["other"] = resources["web"]
    resources["policy"]["properties"]["auto_scaling_group_id"] = ref("other")
    resources["last"] = simulated(fail=True) | {"depends_on": "policy"}
    await site.end(await site.start(hot(resources)), "failed")
    assert (await site.http.post(url)).status_code == 404


async def test_with_no_public_address_a_template_for_guests_is_refused(tmp_path):
    async with admin_session(settings_for(tmp_path), embedded=True) as session:
        sections = {"components": {"agent": {"config": "true"}}, "hosting": {"agent": "server"}}
        reply = await apply(
            session, deployed(more={"handle": heat("WaitConditionHandle")}, sections=sections)
        )
    assert (reply.status, len(reply.diagnostics)) == ("refused", 4)
    assert all(found.line and "STACKROLL_PUBLIC_URL" in found.hint for found in reply.diagnostics)


@pytest.mark.parametrize(
    "url", ["heat.example", "ftp://heat", "http://user:pw@heat", "http://heat/?a=1", "http://h/'"]
)
def test_a_public_address_must_be_a_plain_url(monkeypatch, url):
    monkeypatch.setenv("STACKROLL_PUBLIC_URL", url)
    with pytest.raises(Refused, match="STACKROLL_PUBLIC_URL"):
        Settings.from_environment()
