"""Answers that a healthy cloud cannot be made to give, in the shapes of the services' API references."""

import asyncio
import email.utils
import math
import time
from types import SimpleNamespace

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stackroll_workers.openstack import client
from stackroll_workers.openstack.client import Cloud
from stackroll_workers.openstack.collection import SERVERS
from stackroll_workers.openstack.errors import (
    CloudError,
    Conflict,
    NotFound,
    QuotaExceeded,
    Unanswered,
    Unavailable,
)
from stackroll_workers.openstack.nova.watching import look_again

ROOT = "http://127.0.0.1/v2"


class Login:
    tls, project_id, tokens = False, "p", 0

    async def token(self, rejected=None):
        self.tokens += rejected is not None
        return f"token-{self.tokens}"

    async def endpoint(self, service_type):
        return ROOT


def cloud_that(*answers):
    """The last answer repeats. `.asked` has the requests."""
    cloud = Cloud(Login())
    cloud.asked = []

    def answer(request):
        cloud.asked.append(
            httpx.Request(request.method, request.url, headers=request.headers, content=request.content)
        )
        next_answer = answers[min(len(cloud.asked), len(answers)) - 1]
        if isinstance(next_answer, Exception):
            raise next_answer
        return next_answer(request) if callable(next_answer) else next_answer

    cloud.http = httpx.AsyncClient(transport=httpx.MockTransport(answer))
    return cloud


def ok(**body):
    return httpx.Response(200, json=body)


def neutron_error(status, kind):
    return httpx.Response(status, json={"NeutronError": {"type": kind, "message": "no", "detail": ""}})


def nova_error(status, name, message, **headers):
    return httpx.Response(status, json={name: {"code": status, "message": message}}, headers=headers)


GONE = nova_error(404, "itemNotFound", "Instance x could not be found.")


@pytest.fixture
def slept(monkeypatch):
    async def sleep(seconds):
        waits.append(seconds)

    waits = []
    monkeypatch.setattr(asyncio, "sleep", sleep)
    return waits


@pytest.mark.parametrize(
    "link",
    [
        {
            "things_links": [
                {"rel": "previous", "href": "?marker=0"},
                {"rel": "next", "href": "//inner/x?marker=1"},
            ]
        },
        {"next": "/v2/things?marker=1"},
        {"links": {"next": "//inner/v3/things?marker=1"}},
    ],
    ids=["nova", "glance", "keystone"],
)
async def test_every_page_is_read_from_the_catalogs_own_endpoint(link):
    cloud = cloud_that(ok(things=[1], **link), ok(things=[2]))
    assert await cloud.compute.list("things", key="things", name="a") == [1, 2]
    assert cloud.asked[1].url == f"{ROOT}/things?name=a&marker=1"


@pytest.mark.parametrize("as_date", [False, True])
async def test_a_request_waits_as_long_as_it_is_told_to(slept, as_date):
    told = email.utils.formatdate(time.time() + 600, usegmt=True) if as_date else "600"
    cloud = cloud_that(httpx.Response(429, headers={"Retry-After": told}), ok(made=1))
    assert await cloud.compute.post("servers", body={}) == {"made": 1}
    assert slept == [pytest.approx(600, abs=200)]


async def test_a_rejected_token_is_renewed_once():
    cloud = cloud_that(httpx.Response(401), ok(), httpx.Response(401))
    await cloud.compute.get("servers", version="2.52")
    assert [request.headers["X-Auth-Token"] for request in cloud.asked] == ["token-0", "token-1"]
    assert cloud.asked[1].headers["OpenStack-API-Version"] == "compute 2.52"
    with pytest.raises(CloudError, match="401"):
        await cloud.compute.get("servers")
    assert len(cloud.asked) == 4


@pytest.mark.parametrize(
    ("method", "answer"),
    [
        ("POST", httpx.ConnectError("refused")),
        ("POST", httpx.Response(503, text="<html><body><h1>503</h1></body></html>")),
        (
            "POST",
            nova_error(409, "conflictingRequest", "Cannot 'resize' instance x while it is in task_state y"),
        ),
        (
            "PUT",
            httpx.Response(409, json={"faultstring": "Load Balancer x is immutable and cannot be updated."}),
        ),
        ("DELETE", neutron_error(409, "NetworkInUse")),
        ("DELETE", httpx.ReadTimeout("")),
        ("GET", httpx.Response(502)),
        ("POST", nova_error(413, "overLimit", "This request was rate-limited.", **{"Retry-After": "5"})),
    ],
)
async def test_what_will_pass_is_tried_again(slept, method, answer):
    cloud = cloud_that(answer, answer, ok(done=True))
    assert await cloud.network.request(method, ("things",)) == {"done": True}


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        (httpx.ReadTimeout(""), Unanswered),
        (httpx.Response(504), Unanswered),
        (neutron_error(409, "IpAddressAlreadyAllocated"), Conflict),
        (neutron_error(409, "OverQuota"), QuotaExceeded),
        (nova_error(403, "forbidden", "Quota exceeded for cores: Requested 2"), QuotaExceeded),
        (nova_error(413, "overLimit", "VolumeLimitExceeded: Maximum", **{"Retry-After": "0"}), QuotaExceeded),
        (nova_error(406, "computeFault", "Version 2.67 is not supported by the API."), CloudError),
        (httpx.Response(307, headers={"Location": "/elsewhere"}), CloudError),
    ],
)
async def test_a_create_that_may_have_worked_or_never_will_is_sent_once(answer, error):
    cloud = cloud_that(answer, ok())
    with pytest.raises(error) as caught:
        await cloud.network.post("things", body={})
    assert (type(caught.value), len(cloud.asked)) == (error, 1)


async def test_a_service_that_stays_down_is_given_up(monkeypatch):
    monkeypatch.setattr(client, "PATIENCE_SECONDS", 0)
    with pytest.raises(Unavailable, match="Nova cannot be reached: refused"):
        await cloud_that(httpx.ConnectError("refused")).compute.get("servers")


@pytest.mark.parametrize("service", ["compute", "volume", "network", "load_balancer"])
@pytest.mark.parametrize("body", [{"text": "404 page not found"}, {"json": {"message": "no route"}}])
async def test_a_404_that_is_not_the_services_own_does_not_mean_gone(monkeypatch, service, body):
    monkeypatch.setattr(client, "PATIENCE_SECONDS", 0)
    with pytest.raises(Unavailable, match="is its address right"):
        await getattr(cloud_that(httpx.Response(404, **body)), service).delete("things", "x")


@given(st.text(st.sampled_from("a./?#&=%\\ \né")))
def test_text_stays_one_segment_and_one_value(text):
    cloud = cloud_that(ok())
    try:
        asyncio.run(cloud.network.get("ports", text, "tags", name=text))
    except NotFound:
        assert not cloud.asked
    else:
        url = cloud.asked[0].url
        assert (url.path.split("/"), dict(url.params)) == (["", "v2", "ports", text, "tags"], {"name": text})


async def test_waiting_servers_share_one_listing_and_a_missing_one_is_asked_for():
    servers = [{"id": str(number), "tags": [f"stackroll:{number}"]} for number in range(30)]
    cloud = cloud_that(ok(servers=[server | {"status": "ACTIVE"} for server in servers[1:]]), GONE)
    pauses = [60] * 29 + [0.01]
    looks = (look_again(cloud, server, pause) for server, pause in zip(servers, pauses, strict=True))
    gone, *seen = await asyncio.gather(*looks, return_exceptions=True)
    assert (type(gone), [server["id"] for server in seen]) == (
        NotFound,
        [server["id"] for server in servers[1:]],
    )
    assert [request.url.path for request in cloud.asked] == ["/v2/servers/detail", "/v2/servers/0"]


async def test_a_servers_name_is_not_a_pattern():
    listed = [{"id": "1", "name": "a(b"}, {"id": "2", "name": "a-b"}]
    cloud = cloud_that(ok(servers=listed))
    assert await SERVERS.id_of(cloud, "a(b") == "1"
    assert cloud.asked[0].url.params["name"] == "a.b"


@pytest.mark.parametrize(("deadline", "expected"), [(0, ["made", "ended"]), (math.inf, ["ended"])])
async def test_a_task_that_runs_out_of_time_ends_after_what_it_has_asked_for(monkeypatch, deadline, expected):
    """Or the delete that follows would find nothing. One that is stopped otherwise is tried again."""

    async def send(http, request):
        task.cancel()
        for _ in range(100):
            await asyncio.sleep(0)
        happened.append("made")
        return ok()

    async def login(ctx):
        return Login()

    async def create():
        try:
            async with client.connect(SimpleNamespace(task=SimpleNamespace(deadline=deadline))) as cloud:
                await cloud.compute.post("servers", body={})
        finally:
            happened.append("ended")

    monkeypatch.setattr(httpx.AsyncClient, "send", send)
    monkeypatch.setattr(client, "login", login)
    happened, task = [], asyncio.create_task(create())
    await asyncio.wait([task])
    assert (task.cancelled(), happened) == (True, expected)
