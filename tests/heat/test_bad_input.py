import uuid

from stackroll.api.app import create_app
from stackroll.service.gateway import Gateway
from tests.heat.templates import FILES, TREE, hot

ODD_VALUES = (
    7,
    -1,
    1e99,
    True,
    "",
    "\x00",
    "{",
    "- a",
    [],
    [7],
    ["\x00"],
    {"a": 7},
    {"resources": 7},
    {"\x00": "\x00"},
)
FIELDS = (
    *(
        "stack_name",
        "template",
        "files",
        "environment",
        "environment_files",
        "parameters",
        "clear_parameters",
    ),
    *("tags", "timeout_mins", "disable_rollback", "adopt_stack_data", "template_url", "files_container"),
)


def assert_heat_answer(response):
    assert response.status_code < 500
    if response.status_code >= 400:
        assert response.json()["code"] == response.status_code
        assert response.json()["error"]["message"]


async def test_no_field_of_a_body_gives_a_server_error(heat):
    stack = await heat.create(hot())
    for field in FIELDS:
        for number, value in enumerate(ODD_VALUES):
            body = {"stack_name": f"s-{field}-{number}", "template": hot(), field: value}
            url = "/stacks" if field in ("adopt_stack_data", "stack_name") else "/stacks/preview"
            assert_heat_answer(await heat.send("POST", url, body))
            assert_heat_answer(await heat.send("PATCH", f"{stack}/preview", {field: value}))


async def test_no_part_of_adopt_data_gives_a_server_error(heat):
    for number, value in enumerate(ODD_VALUES):
        parts = [
            {key: value}
            for key in ("template", "files", "environment", "tags", "sealed_values", "template_name")
        ]
        parts += [
            {"resources": {"r": entry}} for entry in (value, {"resource_id": value}, {"resources": value})
        ]
        for index, part in enumerate(parts):
            data = {"template": hot({"r": {"type": "OS::Heat::None"}}), "resources": {}} | part
            body = {"stack_name": f"s-{number}-{index}", "adopt_stack_data": data}
            assert_heat_answer(await heat.send("POST", "/stacks", body))


async def test_wrong_addresses_and_queries_are_refused_by_name(heat):
    stack = await heat.create(TREE, files=FILES)
    leaf = (await heat.resources(stack))["first"]["physical_resource_id"]
    missing = (
        "nope",
        "%00",
        leaf,
        uuid.uuid4(),
        f"{stack[-36:-8]}ffffffff",
        f"other/{stack[-36:]}",
        "app/snapshots",
    )
    for url in (
        *(f"/stacks/{identity}" for identity in missing),
        *(f"{stack}/{part}/{name}" for part in ("resources", "outputs") for name in ("nope", "%00")),
        *(f"{stack}/resources/{name}/events" for name in ("nope", "%00")),
        f"{stack}/resources/first/events/{stack[-36:-12]}ffffffffffff",
        f"{stack}/events?marker=nope",
        "/stacks?marker=nope",
        "/resource_types/Nope",
        "/template_versions/nope/functions",
        "/software_configs/%00",
    ):
        await heat.refusal("GET", url, status=404)
    for url, name in (
        ("/stacks", "limit"),
        ("/stacks", "sort_dir"),
        (f"{stack}/events", "nested_depth"),
        (stack, "resolve_outputs"),
    ):
        assert name in await heat.refusal("GET", f"{url}?{name}=-7")
    for body in (None, {"fly": None}, {"check": None, "suspend": None}):
        assert "exactly one" in await heat.refusal("POST", f"{stack}/actions", body)
    assert "mark_unhealthy" in await heat.refusal("PATCH", f"{stack}/resources/first", {})
    assert "takes no signal" in await heat.refusal("POST", f"{stack}/resources/first/signal")
    assert "fetches nothing" in await heat.refusal(
        "POST", "/validate", {"template_url": "http://example.test/t"}
    )


async def test_a_client_that_leaves_during_its_upload_is_no_bug(heat):
    arriving = iter([{"type": "http.request", "body": b"{", "more_body": True}, {"type": "http.disconnect"}])
    sent = []

    async def receive():
        return next(arriving)

    async def send(message):
        sent.append(message)

    request = {
        "type": "http",
        "method": "POST",
        "path": "/v1/demo/validate",
        "query_string": b"",
        "headers": [],
    }
    await create_app(Gateway(heat.engine, open_to_all=True))(request, receive, send)
    assert sent[0]["status"] == 400
