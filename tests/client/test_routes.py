"""The native routes, as a program with only an HTTP library meets them."""

import asyncio
import json
import re

import httpx
import jsonschema
import pytest

from stackroll.api.app import create_app
from stackroll.api.heat import events, resources, stacks
from stackroll.service.access import create_token, revoke_token
from stackroll.service.gateway import Gateway
from stackroll_schemas.jobs import JOB_MODELS
from tests.client.support import SIGN_OFF
from tests.hooks.support import serving
from tests.support.engines import admin_session, settings_for
from tests.support.templates import hot, simulated
from tests.support.waiting import eventually


def messages(text):
    return re.findall(r"^id: (\d+)\ndata: (.*)\n\n", text, re.MULTILINE)


async def read_until(chunks, words):
    text = ""
    while words not in text or not text.endswith("\n\n"):
        text += await anext(chunks)
    return text


async def test_a_long_poll_ends_with_the_job_or_with_its_time(http, client, fleet):
    created = await http.post("/jobs?wait=60", json=fleet.job("v1").model_dump())
    assert (created.status_code, created.json()["status"], fleet.releases) == (200, "completed", ["v1"] * 3)
    job = fleet.job("v2", SIGN_OFF).model_dump() | {"id": f"../{fleet.name}?#"}
    assert (await http.post("/jobs?wait=0.05", json=job)).status_code == 202
    waiting = asyncio.create_task(client.outcome(job["id"]))
    [gate] = await eventually(lambda: client.gates(fleet.name))
    assert not waiting.done()
    assert (await http.post(f"/gates/{gate.gate}", json={"verdict": "abort"})).status_code == 200
    assert (await waiting).status == "failed"


@pytest.mark.parametrize(
    ("body", "headers", "status", "words"),
    [
        (b"{", {}, 400, "not valid JSON"),
        (b'{"action": "aply"}', {}, 400, "did you mean 'apply'?"),
        (b'{"action": "check", "stack": "none"}', {}, 404, "no stack"),
        (b'{"action": "check", "stack": "none"}', {"Authorization": "Bearer x"}, 401, "token"),
    ],
)
async def test_every_refusal_of_a_job_is_a_reply(http, body, headers, status, words):
    response = await http.post("/jobs", content=body, headers=headers)
    assert (response.status_code, response.json()["status"]) == (status, "refused")
    assert words in response.json()["reason"]


@pytest.mark.parametrize(
    "path",
    ["/jobs/x?wait=nan", "/jobs/x?wait=1e9", "/events/stream?after=-1", f"/events/stream?after={2**70}"],
)
async def test_a_bad_query_is_refused(http, path):
    assert (await http.get(path)).status_code == 400


async def test_every_native_route_needs_a_token_of_the_project(http, server):
    document = (await http.get(f"{server.url}/openapi.json")).json()
    tried = 0
    for path, method, _ in native_operations(document):
        body = {"verdict": "approve"} if "gate" in path else {"action": "check", "stack": "x"}
        for project, headers, status in (("shop", {"Authorization": ""}, 401), ("other", {}, 403)):
            url = server.url + path.format(project=project, stack="x", gate="x", job_id="x")
            assert (await http.request(method, url, json=body, headers=headers)).status_code == status, url
        tried += 1
    assert tried >= 12


async def test_a_stream_resumes_without_a_gap_and_has_the_bytes_of_the_cli(
    http, client, server, remote, fleet
):
    await client.run(fleet.job("v1"))
    query = {"stack": fleet.name}
    async with http.stream("GET", "/events/stream", params=query, headers={"Last-Event-ID": "0"}) as stream:
        assert stream.headers["content-type"].startswith("text/event-stream")
        first = messages(await read_until(stream.aiter_text(), "operation.completed"))
    await client.run(fleet.job("v2"))
    resumed = {"Last-Event-ID": first[2][0]}
    async with http.stream("GET", "/events/stream", params=query, headers=resumed) as stream:
        await client.delete(fleet.name)
        whole = first[:3] + messages((await stream.aread()).decode())  # It ends with the stack.

    assert [int(position) for position, _ in whole] == list(range(1, len(whole) + 1))
    stack_id = json.loads(whole[0][1])["stackid"]
    for command in (remote, server.command):
        printed = command("events", stack_id, "--json", env={"STACKROLL_PROJECT": "shop"}).stdout
        assert printed.splitlines() == [data for _, data in whole]
    again = await http.get("/events/stream", params={"stack": stack_id, "after": len(whole)})
    assert again.status_code == 204


async def test_a_stream_with_no_position_starts_at_the_present(http, client, fleet):
    await client.run(fleet.job("v1"))
    async with http.stream("GET", "/events/stream", params={"stack": fleet.name}) as stream:
        await client.run(fleet.job("v2"))
        text = await read_until(stream.aiter_text(), "operation.completed")
    position, first = messages(text)[0]
    assert text.startswith(f"id: {int(position) - 1}\n\n")
    assert json.loads(first)["data"]["revision"] == 2


async def test_a_position_from_a_former_stack_of_that_name_is_refused(http, client, fleet):
    await client.run(fleet.job("v1"))
    response = await http.get("/events/stream", params={"stack": fleet.name, "after": 5000})
    assert (response.status_code, response.json()["error"]["type"]) == (410, "expired")


async def test_a_reader_who_resumes_by_name_never_strays_into_the_next_stack(http, client, fleet):
    async def read(stack, after):
        return await http.get("/events/stream", params={"stack": stack, "after": after, "follow": False})

    earlier = []
    for _ in range(3):
        await client.run(fleet.job("v1"))
        response = await read(fleet.name, 0)
        whole = messages(response.text)
        position = whole[1][0]
        for stack in (fleet.name, response.headers["stack-id"]):
            assert messages((await read(stack, position)).text) == whole[2:]
        assert [(await read(fleet.name, old)).status_code for old in earlier] == [410] * len(earlier)
        earlier.append(position)
        await client.delete(fleet.name)


async def test_an_idle_stream_is_kept_alive_until_its_token_is_revoked(tmp_path, monkeypatch):
    monkeypatch.setattr("stackroll.api.native.events.KEEP_ALIVE_SECONDS", 0.02)
    async with (
        admin_session(settings_for(tmp_path)) as session,
        serving(create_app(Gateway(session.engine, open_to_all=False))) as url,
        httpx.AsyncClient(base_url=url, trust_env=False, timeout=60) as http,
    ):
        made, token = await create_token(session.engine.store, "p", "reader", None)
        headers = {"Authorization": f"Bearer {token}"}
        async with http.stream("GET", "/v1/p/events/stream", headers=headers) as stream:
            lines = stream.aiter_lines()
            assert [await anext(lines) for _ in range(8)] == ["id: 0", "", *[": alive", ""] * 3]
            await revoke_token(session.engine.store, made.id)
            assert {line async for line in lines} <= {": alive", ""}


@pytest.mark.slow
async def test_streams_and_long_polls_end_in_good_order_when_the_server_stops(stackroll):
    server = await asyncio.to_thread(stackroll.serve, "--no-auth")
    job = {"action": "apply", "stack": "app", "template": hot({"a": simulated(wait_secs=100)})}
    async with httpx.AsyncClient(base_url=f"{server.url}/v1/default", timeout=60) as http:
        polling = asyncio.create_task(http.post("/jobs?wait=100", json=job))
        async with http.stream("GET", "/events/stream?after=0") as stream:
            chunks = stream.aiter_text()
            await read_until(chunks, "resource.started")
            server.terminate()
            async for _ in chunks:  # A cut connection would raise.
                pass
        assert (await polling).json()["status"] == "accepted"
    assert await asyncio.to_thread(server.wait, 60) == 0


def native_operations(document):
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            if {"jobs", "views", "events"} & set(operation.get("tags", ())):
                yield path, method, operation


async def test_the_openapi_document_describes_what_the_routes_take_and_give(http, server, fleet):
    document = (await http.get(f"{server.url}/openapi.json")).json()

    def fits(value, schema):
        return jsonschema.Draft202012Validator(schema | {"components": document["components"]}).is_valid(
            value
        )

    def schema(part):
        return part["content"]["application/json"]["schema"]

    job = fleet.job("v1").model_dump()
    bodies = {
        "jobs": job,
        "plans": {"stack": fleet.name, "template": hot()},
        "validations": {"template": hot()},
        "{gate}": {"verdict": "approve"},
    }
    await http.post("/jobs?wait=60", json=job)
    for path, method, operation in native_operations(document):
        declared = {parameter["name"] for parameter in operation["parameters"] if parameter["in"] == "path"}
        assert declared == set(re.findall(r"{(\w+)}", path))
        body = bodies[path.rpartition("/")[2]] if method == "post" else None
        if body:
            assert fits(body, schema(operation["requestBody"]))
            assert not fits(body | {"unheard_of": 1}, schema(operation["requestBody"]))
        if not path.endswith("stream"):
            url = server.url + path.format(project="shop", stack=fleet.name, gate="none", job_id=job["id"])
            response = await http.request(method, url, json=body)
            assert response.is_success or path.endswith("{gate}")
            answers = operation["responses"]
            assert fits(response.json(), schema(answers.get(str(response.status_code), answers["4XX"]))), path
    options = schema(document["paths"]["/v1/{project}/jobs"]["post"]["requestBody"])["anyOf"]
    assert {option["title"] for option in options} == {model.__name__ for model in JOB_MODELS.values()}


async def test_the_openapi_document_names_the_filters_of_each_listing(http, server):
    paths = (await http.get(f"{server.url}/openapi.json")).json()["paths"]
    for ending, listing in (
        ("}/stacks", stacks.Listing),
        ("}/stacks/detail", stacks.Listing),
        ("_id}/resources", resources.Listing),
        ("_id}/events", events.Listing),
    ):
        [operation] = [methods["get"] for path, methods in paths.items() if path.endswith(ending)]
        assert {p["name"] for p in operation["parameters"] if p["in"] == "query"} == set(listing.model_fields)
