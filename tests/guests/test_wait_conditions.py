import asyncio
import json
import shlex

import pytest

from stackroll.limits import Limits
from stackroll_schemas.values import reveal
from tests.guests.support import heat, open_site, ref
from tests.support.templates import attr, hot, outputs, simulated
from tests.support.waiting import eventually


def waiting(handle="WaitConditionHandle", more=None, **properties):
    condition = heat("WaitCondition", **{"handle": ref("handle"), "timeout": 600} | properties)
    return hot(
        {"handle": heat(handle), "wait": condition} | (more or {}), outputs=outputs(data=attr("wait", "data"))
    )


async def endpoint(site):
    return (await site.attributes("handle"))["endpoint"]


async def data(site):
    return json.loads((await site.session.outputs("app")).values["data"])


async def test_it_waits_for_its_count_of_distinct_signals(site):
    job = await site.start(waiting(count=2))
    url = shlex.split((await site.attributes("handle"))["curl_cli"])[-1]
    for _ in range(2):
        await site.http.post(url, json={"id": "2", "data": "first"})
    [waits] = (await site.session.show("app")).waiting_for
    assert waits.startswith("a signal from the handle 'handle' for wait, until ")
    await site.http.post(url)  # Its number is taken already, and it must not replace that signal.
    await site.end(job)
    assert await data(site) == {"2": "first", "3": None}
    shown = await site.api.get(f"{await site.url()}/resources/handle/metadata")
    assert shown["metadata"]["3"] == {"status": "SUCCESS", "reason": "Signal 3 received", "data": None}


async def test_fifty_signals_at_once_are_all_counted(site):
    job = await site.start(waiting(count=50))
    url = await endpoint(site)
    await asyncio.gather(*(site.http.post(url, json={"data": n}) for n in range(50)))
    await site.end(job)
    assert sorted((await data(site)).values()) == list(range(50))


async def test_signals_count_that_came_before_the_wait_or_through_the_api(site):
    await site.end(await site.start(hot({"handle": heat("WaitConditionHandle")})))
    await site.api.call("POST", f"{await site.url()}/resources/handle/signal", {"data": "early"})
    await site.end(await site.start(waiting()))
    job = await site.start(waiting(count=2))
    await site.http.post(await endpoint(site), json={"data": "late"})
    await site.end(job)
    assert await data(site) == {"1": "early", "2": "late"}


async def test_a_failure_fails_it_without_showing_a_secret_and_a_retry_waits_anew(site):
    template = waiting(more={"key": heat("RandomString")})
    job = await site.start(template)
    key, url = (await site.attributes("key"))["value"], await endpoint(site)
    await site.http.post(url, json={"status": "FAILURE", "reason": f"{key} was refused"})
    assert await site.end(job, "failed") == "wait: it was signalled a failure: ****** was refused"
    assert key not in await site.told()
    job = await site.start(template)
    await site.http.post(url, json={"id": "again"})
    await site.end(job)


async def test_its_timeout_says_how_many_came_and_a_late_signal_counts_on_a_retry(site):
    job = await site.start(waiting(count=2, timeout=1))
    reason = await site.end(job, "failed")
    assert reason == "wait: timed out, waiting for a signal from the handle 'handle' (0 of 2 received)"
    for _ in range(2):
        await site.http.post(await endpoint(site))
    await site.end(await site.start(waiting(count=2, timeout=1)))


async def test_it_does_not_outwait_the_failure_of_what_was_to_signal(site):
    job = await site.start(waiting(more={"server": simulated(fail=True)}))
    assert (await site.end(job, "failed")).startswith("server: ")


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ('{"status": "fine"}', 400, "must be SUCCESS or FAILURE"),
        ('{"Status": "FAILURE"}', 400, "and not 'Status'"),
        ("done", 400, "not valid JSON"),
        (json.dumps({"data": "x" * 1001}), 413, "the signal is past the limit max_attribute_bytes"),
        (json.dumps({"data": "x" * 960}), 413, "would exceed the limit max_attribute_bytes"),
    ],
    ids=["status", "key", "text", "body", "total"],
)
async def test_a_bad_signal_is_refused_and_not_counted(tmp_path, body, status, message):
    async with open_site(tmp_path, limits=Limits(max_attribute_bytes=1000)) as site:
        await site.start(waiting())
        response = await site.http.post(await endpoint(site), content=body)
        assert response.status_code == status
        assert message in response.text
        assert (await site.row("wait")).status == "IN_PROGRESS"


async def test_an_update_handle_has_every_update_wait_anew(site):
    urls = []

    async def new_url():
        row = await site.row("handle")
        return row and row.established and (url := reveal(row.attributes)["endpoint"]) not in urls and url

    for word in ("first", "second"):
        job = await site.start(waiting("UpdateWaitConditionHandle"))
        urls.append(await eventually(new_url))
        await site.http.put(urls[-1], json={"Status": "SUCCESS", "UniqueId": "a", "Data": word, "Reason": ""})
        await site.end(job)
        assert await data(site) == {"a": word}


async def test_its_handle_must_be_one(site):
    job = await site.start(waiting("RandomString"))
    assert "not a wait condition handle" in await site.end(job, "failed")
