"""No route gives a reader or an approver the value of a hidden parameter, wherever it was written."""

import json
import re

from stackroll.api.app import create_app
from stackroll.service.gateway import Gateway
from tests.support.bench import Bench
from tests.support.templates import group, hot, outputs, simulated

PIN = {"get_param": "pin"}
VIEWS = "/views/stacks/app"


def hiding(default):
    return hot(
        {"user": simulated(value=PIN)},
        parameters={"pin": {"type": "string", "hidden": True, "default": default}},
        outputs=outputs(pin=PIN),
    )


def request(revision):
    def secret(where):
        return f"marker-{where}-{revision}"

    def inline(template, **parameters):
        return {"type": "OS::Heat::Stack", "properties": {"template": template, "parameters": parameters}}

    inner = {"type": "inner.yaml", "properties": {"pin": secret("passed")}}
    template = hiding(secret("default"))
    template["parameters"] |= {name: {"type": "string", "hidden": True} for name in ("given", "set", "filed")}
    template["resources"] |= {
        "nested": inner,
        "defaulted": {"type": "My::Inner"},
        "members": group(1, inner),
        "grid": group(1, group(1, inner)),
        "chain": {
            "type": "OS::Heat::ResourceChain",
            "properties": {"resources": ["inner.yaml"], "resource_properties": {"pin": secret("chained")}},
        },
        "scaled": {
            "type": "OS::Heat::AutoScalingGroup",
            "properties": {"min_size": 1, "max_size": 1, "resource": inner},
        },
        "inline": inline(json.dumps(hiding(secret("inline"))), pin=secret("inline-passed")),
        "included": inline({"get_file": "inner.yaml"}, pin=secret("included")),
    }
    environment = {
        "parameters": {"set": secret("set")},
        "parameter_defaults": {"filed": secret("filed")},
        "resource_registry": {"My::Inner": "inner.yaml"},
    }
    return {
        "template": template,
        "parameters": {"given": secret("given")},
        "environment_files": ["env.yaml"],
        "files": {
            "inner.yaml": json.dumps(hiding(secret("nested-default"))),
            "env.yaml": json.dumps(environment),
        },
    }


def test_no_plan_or_stored_row_shows_a_hidden_value():
    bench = Bench()
    bench.apply(**request(1))
    plan = bench.plan(**request(2))
    assert {"members", "chain", "scaled", "grid"} <= {change.path for change in plan.changes}
    assert b"marker" not in plan.model_dump_json().encode() + b"".join(bench._rows.values())


async def test_no_route_shows_a_hidden_value(heat):
    stack = await heat.create(**request(1))
    await heat.update(stack, **request(2))
    assert (await heat.get(f"{stack}/template"))["parameters"]["pin"]["default"] == "marker-default-2"

    listed = (await heat.get(f"{stack}/resources?nested_depth=5"))["resources"]
    links = [link for resource in listed for link in resource["links"]]
    urls = {link["href"] + tail for link in links if link["rel"] == "self" for tail in ("", "/metadata")}
    tails = ("", "/template", "/environment", "/files", "/export", "/outputs", "/outputs/pin", "/events")
    urls |= {link["href"] + tail for link in links if link["rel"] != "self" for tail in tails}
    urls |= {f"{stack}/resources?nested_depth=5&with_detail=1", "/events/stream?follow=false"}
    urls |= {f"{VIEWS}/resource?path={row['path']}" for row in await heat.get(f"{VIEWS}/resources")}
    for route, methods in create_app(Gateway(heat.engine, open_to_all=False)).openapi()["paths"].items():
        url = re.sub(r"^/v1/{\w+}", "", route).replace("{stack}", "app")
        if "get" in methods and route.startswith("/v1/") and "{" not in url and "stream" not in url:
            urls.add(f"{url}?revision=2&deep=1" if url.startswith(VIEWS) else url)

    caller = await heat.caller("approver")  # It may do all that a reader may.
    answers = {url: await caller.send("GET", url, follow_redirects=True) for url in sorted(urls)}
    assert "******" in answers[f"{stack}/template"].text
    assert any(answer.is_success for url, answer in answers.items() if "/changes" in url)
    assert {
        url: re.findall(r"marker[\w-]*", a.text) for url, a in answers.items() if "marker" in a.text
    } == {}
