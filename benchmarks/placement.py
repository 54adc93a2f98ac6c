"""Times a search of the providers, and the placement of a large stack.

    python -m benchmarks.placement [--placement-url URL --placement-token TOKEN]

With an OpenStack Placement service, it gives that the same providers, times its allocation_candidates
in the same run, and removes them again.
"""

import argparse
import asyncio
import http.client
import json
import random
import statistics
import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import structlog

from stackroll_schemas.inventory import InventoryFile
from tests.support.commands import Stackroll
from tests.support.engines import admin_session, apply, settings_for
from tests.support.templates import group, hot

TAGS = ("STORAGE_DISK_SSD", "HW_CPU_X86_AVX2", "HW_NIC_SRIOV")
FLAVOR = {"resources": {"VCPU": 2, "MEMORY_MB": 2048}, "requires": TAGS[:1], "prefers": TAGS[1:2]}


def make_inventory(count, rng):
    providers = {
        f"host-{n}": {
            "resources": {"VCPU": rng.choice([32, 64]), "MEMORY_MB": 131072},
            "tags": [tag for tag in TAGS if rng.random() < 0.5],
            "topology": {"zone": f"z{n % 500 % 5}", "rack": f"r{n % 500}"},
        }
        for n in range(count)
    }
    return {"providers": providers, "flavors": {"fast": FLAVOR}}


class Http:
    def __init__(self, url, headers):
        self._root, self._headers = urlsplit(url), headers | {"Content-Type": "application/json"}

    def call(self, method, path, body=None):
        connection = http.client.HTTPConnection(self._root.netloc)
        connection.request(
            method, self._root.path.rstrip("/") + path, body and json.dumps(body), self._headers
        )
        reply = connection.getresponse()
        data = reply.read()
        connection.close()
        assert reply.status < 300, data
        return data

    def time(self, path):
        """The median of 30 requests, and the last answer."""
        seconds = []
        for _ in range(31):
            began, data = time.perf_counter(), self.call("GET", path)
            seconds.append(time.perf_counter() - began)
        return statistics.median(seconds[1:]), json.loads(data)


@contextmanager
def loaded_into(placement, providers):
    made = []
    try:
        for name, provider in providers.items():
            made.append(key := str(uuid.uuid4()))
            placement.call("POST", "/resource_providers", {"name": f"{name}-{key}", "uuid": key})
            totals = {kind: {"total": total} for kind, total in provider["resources"].items()}
            for generation, (part, content) in enumerate(
                {"inventories": totals, "traits": provider["tags"]}.items()
            ):
                body = {"resource_provider_generation": generation, part: content}
                placement.call("PUT", f"/resource_providers/{key}/{part}", body)
        yield set(made)
    finally:
        for key in made:
            placement.call("DELETE", f"/resource_providers/{key}")


def time_search(folder, inventory, options):
    with Stackroll(folder) as stackroll:
        token = stackroll("token", "create", "--role", "admin").stdout.strip()
        server = Http(f"{stackroll.serve().url}/v1/default", {"X-Auth-Token": token})
        server.call("POST", "/inventory", {"text": json.dumps(inventory)})
        ours, found = server.time(f"/resource_providers?resources=VCPU=2&requires={TAGS[0]},{TAGS[1]}")
    print(f"two-tag search over 1,000 providers, by HTTP: {ours * 1000:.1f} ms, {len(found)} found")
    if options.placement_url:
        headers = {"X-Auth-Token": options.placement_token, "OpenStack-API-Version": "placement 1.39"}
        placement = Http(options.placement_url, headers)
        with loaded_into(placement, inventory["providers"]) as made:
            theirs, answer = placement.time(
                f"/allocation_candidates?resources=VCPU:2&required={TAGS[0]},{TAGS[1]}"
            )
        assert len(made & answer["provider_summaries"].keys()) == len(found)
        print(f"OpenStack Placement: {theirs * 1000:.1f} ms, {theirs / ours:.1f} times as long")


async def time_placement(folder, inventory):
    def rules(name):
        return {"type": "placement", "targets": [name], "spread": {"by": "rack"}, "pack": {"by": "zone"}}

    member = {"type": "Fleet::Server", "properties": {"flavor": "fast"}}
    everywhere = {"type": "placement", "targets": ["all"], "spread": {"by": "rack", "max_per": 2}}
    shapes = {
        "one group, two to a rack": hot({"all": group(1000, member)}, policies={"apart": everywhere}),
        "50 groups, each in one zone and one to a rack": hot(
            {f"g{n}": group(20, member) for n in range(50)},
            policies={f"g{n}": rules(f"g{n}") for n in range(50)},
        ),
    }
    async with admin_session(settings_for(folder)) as session:
        await session.inventory.load(InventoryFile(text=json.dumps(inventory)))
        for number, (shape, template) in enumerate(shapes.items()):
            began, reply = time.perf_counter(), await apply(session, template, f"s{number}")
            assert reply.status == "completed", reply.reason
            print(f"1,000 servers on 10,000 hosts ({shape}): {time.perf_counter() - began:.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--placement-url")
    parser.add_argument("--placement-token")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    options = parser.parse_args()
    rng = random.Random(options.seed)
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("warning"))
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        time_search(Path(one), make_inventory(1000, rng), options)
        asyncio.run(time_placement(Path(other), make_inventory(10_000, rng)))


if __name__ == "__main__":
    main()
