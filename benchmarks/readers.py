"""How much readers of the event stream slow the creation of a large stack.

    python -m benchmarks.readers [--readers 200] [--resources 10000]

The readers follow the project from its start, and check that every position comes once and in order.
They run at the lowest priority, so that their own work takes no processor from the server.
"""

import asyncio
import http.client
import os
import re
import statistics
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing

from benchmarks.setups import duration, one_server, parser_for, peak_mebibytes
from stackroll import Client
from stackroll_schemas.jobs import ApplyJob
from tests.support.templates import group, hot, simulated
from tests.support.waiting import wait_until

POSITION = re.compile(rb"\nid: (\d+)")


def follow(stream):
    """Gives the number of events."""
    last, rest, ended = 0, b"\n", False
    while not ended:
        chunk = stream.read1(1 << 20)
        assert chunk, "the stream was cut"
        text = rest + chunk
        end = text.rfind(b"\n\n") + 1
        positions = list(map(int, POSITION.findall(text, 0, end)))
        assert positions == list(range(last + 1, last + 1 + len(positions))), f"a gap after {last}"
        last, rest = last + len(positions), text[end:]
        ended = b"stackroll.operation.completed" in text[max(0, end - 2000) : end]
    return last


def crowd(port, count, ready):
    os.setsid()  # Linux may share the processors out by session first.
    os.nice(19)
    streams = []
    for _ in range(count):
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request("GET", "/v1/default/events/stream?after=0")
        streams.append(connection.getresponse())
    ready.touch()
    with ThreadPoolExecutor(max(count, 1)) as threads:
        return set(threads.map(follow, streams))


async def create(url, resources):
    job = ApplyJob(stack="app", template=hot({"all": group(resources, simulated())}))
    async with Client(url) as client:
        await client.stacks()
        began = time.perf_counter()
        await client.run(job)
        return time.perf_counter() - began


def trial(readers, resources):
    with one_server() as command, ProcessPoolExecutor(1) as process, closing(command):
        ready = command.folder / "ready"
        counts = process.submit(crowd, command.server.port, readers, ready)
        wait_until(ready.exists)
        seconds, ended = asyncio.run(create(command.server.url, resources)), time.perf_counter()
        assert counts.result() == ({2 * resources + 4} if readers else set()), counts.result()
        return seconds, time.perf_counter() - ended, peak_mebibytes(command.server)


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--readers", type=int, default=200)
    parser.add_argument("--resources", type=int, default=10_000)
    options = parser.parse_args()
    pairs = [[trial(count, options.resources) for count in (0, options.readers)] for _ in range(5)]
    (alone, _, bare), (watched, lag, peak) = (
        map(statistics.median, zip(*trials, strict=True)) for trials in zip(*pairs, strict=True)
    )
    print(f"no readers: {duration(alone)}, {bare:.0f} MiB")
    print(f"{options.readers} readers: {duration(watched)} ({watched / alone - 1:+.0%}), {peak:.0f} MiB")
    print(f"none missed an event, and the last had them all {duration(lag)} after the end")


if __name__ == "__main__":
    main()
