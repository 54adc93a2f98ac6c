"""Heat's own types, on real workers."""

import json
from email import message_from_string

import pytest
import yaml

from stackroll_schemas.jobs import DeleteJob, PlanJob
from tests.support.engines import apply, apply_job, run
from tests.support.templates import attr, hot, outputs, simulated

DEEP_MIME = "".join(f"Content-Type: multipart/mixed; boundary=b{n}\n\n--b{n}\n" for n in range(1500))


def heat(kind, **properties):
    return {"type": f"OS::Heat::{kind}", "properties": properties}


async def attribute_of(session, resources, *path, **fields):
    reply = await apply(session, hot(resources, outputs=outputs(it=attr(*path))), **fields)
    assert reply.status == "completed", reply.reason
    return (await session.outputs("app")).values["it"]


@pytest.mark.parametrize(("given", "read"), [(5, "5"), (True, "True"), (None, "test_string"), ("", "")])
async def test_text_is_coerced_as_in_heat(session, given, read):
    assert await attribute_of(session, {"a": simulated(value=given)}, "a", "output") == read


@pytest.mark.parametrize(
    ("resource", "words"),
    [
        (simulated(value=1.10), "in quotes"),
        (simulated(fail="yes"), "true or false"),
        (simulated() | {"update_policy": {"rolling_update": {}}}, "takes no update_policy"),
        (simulated(colour=None), "no property 'colour'"),
        (heat("RandomString", length=1, character_sequences=[{"sequence": "x"}]), "length is 1"),
        (heat("MultipartMime", parts=[{"config": "x", "filename": "a\nContent-Type: b"}]), "filename"),
        (heat("MultipartMime", parts=[{"config": DEEP_MIME, "type": "multipart"}]), "at most 100"),
        (heat("Stack", template="{}", context={"region_name": "Far"}), "another region"),
        (heat("Stack", template="{}", context={"credential_secret_id": "c"}), "credential_secret_id"),
        (heat("Stack", template=json.dumps(hot(resource={}))), "unknown section 'resource'"),
    ],
)
async def test_a_wrong_property_is_refused_with_its_cause(session, resource, words):
    reply = await apply(session, hot({"a": resource}))
    assert reply.status == "refused"
    assert words in reply.reason


async def test_a_null_inside_a_property_is_its_default(session):
    key = heat("RandomString", length="6", character_classes=[{"class": "octdigits", "min": None}])
    value = await attribute_of(session, {"key": key}, "key", "value")
    assert len(value) == 6
    assert set(value) <= set("01234567")


async def test_a_multipart_takes_in_configs_by_their_ids(session):
    script = {"config": "echo é", "filename": "go.sh", "subtype": "x-shellscript"}
    parts = [
        {"config": {"get_resource": "cloud"}},
        {"config": {"get_resource": "inner"}, "type": "multipart"},
    ]
    resources = {
        "cloud": heat("CloudConfig", cloud_config={"packages": ["git"]}),
        "inner": heat("MultipartMime", parts=[script]),
        "all": heat("MultipartMime", parts=parts),
    }
    cloud, shell = message_from_string(await attribute_of(session, resources, "all", "config")).get_payload()
    assert cloud.get_payload().startswith("#cloud-config\n")
    assert yaml.safe_load(cloud.get_payload()) == {"packages": ["git"]}
    assert (shell.get_content_type(), shell.get_filename()) == ("text/x-shellscript", "go.sh")
    assert shell.get_payload(decode=True).decode() == "echo é"


async def test_a_secret_in_a_config_stays_secret_in_the_multipart(session):
    resources = {
        "script": heat("SoftwareConfig", config={"get_param": "secret"}),
        "all": heat("MultipartMime", parts=[{"config": {"get_resource": "script"}}]),
    }
    hidden = {"secret": {"type": "string", "hidden": True, "default": "marker-123"}}
    await apply(session, hot(resources, parameters=hidden))
    resources["user"] = simulated(value=attr("all", "config"))
    reply = await run(session, PlanJob(stack="app", template=hot(resources, parameters=hidden)))
    assert {item.name: item.new for item in reply.plan.changes[0].properties}["value"] == "******"


async def test_a_stack_resource_runs_its_template_with_files_beside_it(session):
    inner = hot(
        {"a": simulated(value={"list_join": [" ", [{"get_file": "word"}, {"get_param": "name"}]]})},
        parameters={"name": {"type": "string"}},
        outputs=outputs(said=attr("a", "output")),
    )
    stack = heat("Stack", template={"get_file": "in/t.yaml"}, parameters={"name": "you"})
    files = {"in/t.yaml": json.dumps(inner), "in/word": "hello"}
    assert await attribute_of(session, {"s": stack}, "s", "outputs", files=files) == {"said": "hello you"}


async def test_a_delay_that_would_outlast_the_timeout_fails_at_once(session):
    reply = await apply(session, hot({"wait": heat("Delay", min_wait=900)}), timeout=600)
    assert "outlast" in reply.reason


async def test_a_delete_does_not_wait_for_a_delay(session):
    first = apply_job(hot({"wait": heat("Delay", min_wait=900)}))
    await session.submit(first)
    assert (await run(session, DeleteJob(stack="app"))).status == "completed"
    assert (await session.outcome(first.id)).status == "superseded"
