"""Signals that are sent while the coordinator is killed."""

import asyncio
import json
from contextlib import suppress

import httpx
import pytest

from tests.guests.support import deployment, heat, ref, script
from tests.support.guests import Guest, inputs_of
from tests.support.templates import attr, hot, outputs
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

COUNT = 50
BASE = {"server": heat("DeployedServer"), "handle": heat("WaitConditionHandle")}
ADDRESSES = outputs(agent=attr("server", "os_collect_config"), handle=attr("handle", "endpoint"))
WAITING = {
    "config": script(outputs=["echo"]),
    "wait": heat("WaitCondition", handle=ref("handle"), timeout=600, count=COUNT),
    **{f"d{n}": deployment(input_values={"n": n}) for n in range(COUNT)},
}
RESULTS = outputs(data=attr("wait", "data"), echoes=[attr(f"d{n}", "echo") for n in range(COUNT)])


@pytest.mark.parametrize("setup", ["stackroll", "clustered"])
async def test_fifty_runs_and_fifty_signals_sent_twice_across_a_kill_lose_nothing(request, setup):
    stackroll = request.getfixturevalue(setup)
    stackroll.env["STACKROLL_LEASE"] = "2"
    server = await asyncio.to_thread(stackroll.serve, "--no-auth")
    async with httpx.AsyncClient(base_url=f"{server.url}/v1/default", trust_env=False, timeout=120) as http:

        async def apply(job, template):
            (
                await http.post(
                    "/jobs", json={"id": job, "action": "apply", "stack": "app", "template": template}
                )
            ).raise_for_status()

        async def outputs_after(job):
            async def status():
                reply = (await http.get(f"/jobs/{job}")).json()
                return reply["status"] not in ("queued", "accepted") and reply

            assert (reply := await eventually(status))["status"] == "completed", reply
            stack = (await http.get("/stacks/app", follow_redirects=True)).json()["stack"]
            return {output["output_key"]: output["output_value"] for output in stack["outputs"]}

        await apply("base", hot(BASE, outputs=ADDRESSES))
        addresses = await outputs_after("base")
        await apply("waiting", hot(BASE | WAITING, outputs=RESULTS))
        guest = Guest(addresses["agent"], http)
        runs = await guest.all_runs(COUNT)
        sends = [lambda run=run: guest.signal(run, echo=inputs_of(run)["n"]) for run in runs]
        sends += [lambda n=n: http.post(addresses["handle"], json={"id": n, "data": n}) for n in range(COUNT)]
        unacknowledged = set(range(len(sends)))

        async def send(number):
            with suppress(httpx.TransportError):
                assert (await sends[number]()).status_code == 200
                unacknowledged.discard(number)
                server.kill()  # At the first answer, with the others under way.

        await asyncio.gather(*map(send, [*range(0, len(sends), 2)] * 2))
        server.wait()
        await asyncio.to_thread(stackroll.serve, "--no-auth", port=server.port)
        # As the agent does: again after a broken connection, and never once it has had a 200.
        await asyncio.gather(*map(send, [*unacknowledged] * 2))

        results = await outputs_after("waiting")
        assert results["echoes"] == list(range(COUNT))
        assert json.loads(results["data"]) == {str(n): n for n in range(COUNT)}
        assert await guest.new_runs() == runs  # The same ids, so an agent would run none again.
