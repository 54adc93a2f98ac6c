"""Times the dashboard in Chromium, from a browser that has never seen it until a view is on the screen.

    python -m benchmarks.dashboard [--resources 10000] [--stacks 10000]

`fleet` is a group whose rollout waits at a gate, and `flat` has as many resources in one template.
Each view counts once it is drawn with the gate's buttons, if there is a gate. The target is 2 s.
"""

import asyncio
import json
import statistics
import time

from benchmarks.setups import duration, one_server, parser_for, print_heading, print_row
from stackroll import Client
from stackroll_schemas.inventory import InventoryFile
from stackroll_schemas.jobs import ApplyJob
from tests.support.browser import chromium
from tests.support.templates import group, hot, rollout, simulated
from tests.support.waiting import eventually

RUNS, PRODUCERS, HOSTS = 5, 32, 200
PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
VIEWS = {
    "The list of stacks": ("", ".stacks a"),
    "A rollout at its gate": ("fleet", ".batch-open .cells a"),
    "Its graph": ("fleet/graph", ".graph .box"),
    "Its group, opened": ("fleet/graph?inside=web", ".tiles .box"),
    "One member": ("fleet/graph?resource=web/0", ".panel .facts"),
    "Its events": ("fleet/events", ".timeline li"),
    "The graph of a flat template": ("flat", ".graph .box"),
    "Servers by rack": ("servers/placement", ".domain .cells a"),
}


def fleet(release, size):
    gates = {"sign_off": {"when": "after_batch", "batches": [10]}}
    resources = {"net": simulated(), "web": group(size, simulated(value=release)) | {"depends_on": "net"}}
    policies = rollout("web", steps=["1%"], min_in_service="90%", gates=gates)
    return ApplyJob(stack="fleet", template=hot(resources, policies=policies))


async def populate(client, size, stacks):
    hosts = {
        f"h{n}": {"resources": {"VCPU": size}, "topology": {"rack": f"r{n // 20}"}} for n in range(HOSTS)
    }
    inventory = {"providers": hosts, "flavors": {"small": {"resources": {"VCPU": 1}}}}
    await client.inventory.load(InventoryFile(text=json.dumps(inventory)))
    server = {"type": "Fleet::Server", "properties": {"flavor": "small"}}
    await client.run(ApplyJob(stack="servers", template=hot({"all": group(size, server)})))
    flat = {f"r{n}": simulated() | {"depends_on": [f"r{n // 2}"] if n else []} for n in range(size)}
    await client.run(ApplyJob(stack="flat", template=hot(flat)))

    async def produce(first):
        for number in range(first, stacks, PRODUCERS):
            await client.run(ApplyJob(stack=f"small-{number}", template=hot()))

    await asyncio.gather(*map(produce, range(PRODUCERS)))
    await client.run(fleet("v1", size))
    await client.submit(fleet("v2", size))
    await eventually(lambda: client.gates("fleet"), "the gate", timeout=600)


async def visit(browser, url, drawn):
    """The seconds that it took, and the bytes of the views that it read."""
    async with await browser.new_context() as context:
        page = await context.new_page()
        began = time.perf_counter()
        await page.goto(url, wait_until="commit")
        await page.wait_for_function("selector => document.querySelector(selector)", arg=drawn)
        await page.evaluate(PAINTED)
        seconds = time.perf_counter() - began
        read = await page.evaluate(
            "performance.getEntriesByType('resource').map(r => [r.name, r.decodedBodySize])"
        )
        return seconds, sum(size for name, size in dict(read).items() if "/views/" in name)


async def measure(url, size, stacks):
    async with Client(url) as client:
        await populate(client, size, stacks)
    print_heading(f"{size:,} resources, {stacks:,} stacks", "First visit", "Median", "Data read")
    async with chromium() as browser:
        for name, (place, drawn) in VIEWS.items():
            times, sizes = zip(
                *[await visit(browser, f"{url}/ui/#/{place}", drawn) for _ in range(RUNS)], strict=True
            )
            print_row(
                name, duration(times[0]), duration(statistics.median(times)), f"{max(sizes) / 1000:.0f} kB"
            )


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--resources", type=int, default=10_000)
    parser.add_argument("--stacks", type=int, default=10_000)
    options = parser.parse_args()
    if options.resources < 10:
        parser.error("--resources must be at least 10, since the gate is that of the tenth batch")
    with one_server() as command:
        asyncio.run(measure(command.server.url, options.resources, options.stacks))


if __name__ == "__main__":
    main()
