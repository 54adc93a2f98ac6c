"""Validates the HOT templates in some folders and, with TEST_CLOUD, deploys and deletes those that pass.

usage: python -m tests.cloud.corpus FOLDER_OR_FILE...

It is for public collections, which are not part of the project. A template gets parameters and nothing else.
"""

import asyncio
import os
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

import structlog
import yaml

from stackroll.errors import Refused
from stackroll.gathering import gather
from stackroll_schemas.jobs import ApplyJob, CheckJob, DeleteJob
from tests.cloud.octavia import running_octavia
from tests.cloud.projects import Site
from tests.cloud.stacks import lan, neutron, ref, resource, server, up
from tests.support.engines import admin_session, run, settings_for
from tests.support.templates import attr, hot, outputs

TIMEOUT_SECONDS = 90
_FOREIGN_TYPE = re.compile(r"unknown resource type '[^']*::")
_WAITS_FOR_A_GUEST = re.compile(r"type: *['\"]?\S*::(WaitCondition|\w+Deployment(s|Group)?)\b")

GIVEN = hot(
    lan(name="given", cidr="10.77.0.0/24")
    | {
        "router": neutron("Router", external_gateway_info={"network": "public"}),
        "interface": neutron("RouterInterface", router=ref("router"), subnet=ref("subnet")),
        "group": neutron("SecurityGroup"),
        "ip": neutron("FloatingIP", floating_network="public"),
        "key": resource("Nova::KeyPair", name="given"),
        "volume": resource("Cinder::Volume", size=1),
        "server": server(),
        "servers": resource("Nova::ServerGroup", policies=["soft-affinity"]),
        "balancer": resource("Octavia::LoadBalancer", vip_subnet=ref("subnet")),
        "pool": resource(
            "Octavia::Pool", loadbalancer=ref("balancer"), protocol="TCP", lb_algorithm="SOURCE_IP"
        ),
    },
    outputs=outputs(
        **{
            name: ref(name)
            for name in ("net", "subnet", "router", "group", "ip", "volume", "server", "servers", "pool")
        },
        public_key=attr("key", "public_key"),
    ),
)
"""What templates expect a project to have."""


def parameters_for(text, given):
    """By each parameter's name. A default is kept, unless it names something in its author's cloud."""
    in_the_cloud = {
        r"(public|external|ext|floating)_?net": "public",
        r"flavor|instance_type": "m1.small",
        r"image(_?id|_?name)?$": "dummy",
        r"public_key|ssh_keys": given["public_key"],
        r"key_?name|^key$|ssh_key|key_?pair": "given",
        r"subnet(_?id)?$": given["subnet"],
        r"net(work)?(_?id)?$": given["net"],
        r"availability_zone": "rack-a",
    }
    otherwise = {
        r"sec(urity)?_?group": given["group"],
        r"(server|affinity)_?group": given["servers"],
        r"pool(_?id)?$": given["pool"],
        r"router": given["router"],
        r"floating_?ip|fip": given["ip"],
        r"volume_?id": given["volume"],
        r"(server|instance)(_?id)?$": given["server"],
        r"cidr|whitelist": "10.78.0.0/24",
        r"size|length": "8",
        r"gateway": "10.78.0.1",
        r"start": "10.78.0.10",
        r"end$": "10.78.0.99",
        r"(^|_)ip($|_)|address|dns": "10.77.0.77",
    }
    chosen = {}
    for name, declared in (yaml.safe_load(text).get("parameters") or {}).items():
        required = declared.get("default") is None
        rules = in_the_cloud | (otherwise if required else {})
        value = next((value for rule, value in rules.items() if re.search(rule, name, re.I)), None)
        plain = {"number": 1, "boolean": False, "json": {}}
        if declared["type"] in plain or value is None:
            value = plain.get(declared["type"], "Example1") if required else None
        if value is not None:
            chosen[name] = value
    return chosen


async def validate(session, path):
    try:
        await session.validate(gather(path))
    except Refused as refusal:
        said = [f"{found.file}:{found.line}: {found.message}" for found in refusal.diagnostics]
        foreign = next(filter(_FOREIGN_TYPE.search, said), None)
        return ("has another type", foreign) if foreign else ("invalid", "; ".join(said) or refusal.reason)
    return "valid", ""


async def deploy(session, project, path, given):
    source = gather(path, parameters=parameters_for(path.read_text(), given))
    if any(map(_WAITS_FOR_A_GUEST.search, [source.template, *source.files.values()])):
        return "needs a guest that boots", ""
    before = {item["id"] for _, item in project.leftovers()}
    fields = {name: getattr(source, name) for name in source.model_fields_set}
    replies = [await run(session, ApplyJob(stack="it", timeout=TIMEOUT_SECONDS, **fields))]
    if replies[0].status == "completed":
        replies.append(await run(session, CheckJob(stack="it")))
    if replies[0].status != "refused":
        replies.append(await run(session, DeleteJob(stack="it")))
    if left := [kind for kind, item in project.leftovers() if item["id"] not in before]:
        return "leaves something", f"{left}: {[reply.reason for reply in replies]}"
    if failed := next((reply for reply in replies if reply.status != "completed"), None):
        return "does not deploy", failed.reason
    return "deploys and deletes", ""


async def tally(paths, attempt):
    verdicts = {}
    for path in paths:
        verdicts[path], reason = await attempt(path)
        print(f"{verdicts[path]}: {path} {reason:.400}", flush=True)
    print(f"Of {len(paths)}: {dict(Counter(verdicts.values()).most_common())}")
    return verdicts


async def main(places, folder):
    files = sorted(path for place in places for path in (place, *place.rglob("*")) if path.is_file())
    paths = [path for path in files if re.search(rb"(?m)^heat_template_version", path.read_bytes())]
    settings = settings_for(folder, lend_to=("*",), public_url="http://127.0.0.1:8004")
    async with admin_session(settings) as session:
        verdicts = await tally(paths, lambda path: validate(session, path))
        if "TEST_CLOUD" not in os.environ:
            return
        with Site(os.environ["TEST_CLOUD"]) as site, running_octavia(site, folder), site.project() as project:
            os.environ.update(project.environment(folder))
            given = await up(session, GIVEN)
            valid = [path for path in paths if verdicts[path] == "valid"]
            await tally(valid, lambda path: deploy(session, project, path, given))
            await run(session, DeleteJob(stack="app"))


if __name__ == "__main__":
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("critical"))
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(list(map(Path, sys.argv[1:])), Path(scratch)))
