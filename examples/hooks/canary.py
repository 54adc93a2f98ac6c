"""Judge a canary by its error rate in Prometheus, once it has served enough requests to tell.

    gates: {canary: {when: after_batch, batches: [1], queue: canary, timeout: 5m, max_wait: 1h}}

PROMETHEUS_URL is the server's root. A member's `address` attribute is its `instance` label.
"""

import json
import os

import httpx

from stackroll.hooks import GateQuestion, Verdict, abort, approve, hook, wait

ENOUGH_REQUESTS = 200
TOLERATED_ERROR_RATE = 0.01


async def requests_served(address: str, status: str = ".*") -> float:
    """Since the process started, which was in this batch."""
    query = f'sum(http_requests_total{{instance={json.dumps(address)}, code=~"{status}"}})'
    async with httpx.AsyncClient(base_url=os.environ["PROMETHEUS_URL"]) as prometheus:
        reply = (await prometheus.get("/api/v1/query", params={"query": query})).raise_for_status()
    return sum(float(series["value"][1]) for series in reply.json()["data"]["result"])


@hook
async def canary(request: GateQuestion) -> Verdict:
    for member in request.members:
        if member.attributes.new is None:  # It is leaving.
            continue
        address = member.attributes.new["address"]
        if (served := await requests_served(address)) < ENOUGH_REQUESTS:
            return wait(f"{member.path} has served {served:.0f} of {ENOUGH_REQUESTS} requests", retry_in=15)
        if (rate := await requests_served(address, "5..") / served) > TOLERATED_ERROR_RATE:
            return abort(f"{member.path} failed {rate:.1%} of {served:.0f} requests")
    return approve(f"no member failed more than {TOLERATED_ERROR_RATE:.0%} of its requests")


if __name__ == "__main__":
    canary.run(queue="canary")
