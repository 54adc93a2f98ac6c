import asyncio
import json
import time
import uuid
from contextlib import aclosing

import pytest
from hypothesis import given
from hypothesis import strategies as st
from yarl import URL

from stackroll import Client, JobFailed, Refused, Unavailable
from stackroll.client.http import read_messages
from stackroll_schemas.events import Event
from stackroll_schemas.jobs import ApplyJob, PlanJob
from stackroll_schemas.sources import Source
from tests.client.support import SIGN_OFF
from tests.support.templates import hot, simulated
from tests.support.waiting import eventually, free_port

MISSPELT = "heat_template_version: 2027-01-01\nresources:\n  a: {type: OS::Heat::TestResorce}\n"


class Relay:
    """Stands between the client and a server, to lose answers and connections."""

    def __init__(self, port):
        self._port, self._writers = port, []
        self.answers_to_lose = 0

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._join, "127.0.0.1", 0)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self.cut()

    def cut(self):
        while self._writers:
            self._writers.pop().transport.abort()

    async def _join(self, near_reader, near_writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._port)
        self._writers += [near_writer, far_writer]
        copies = self._copy(near_reader, far_writer, False), self._copy(far_reader, near_writer, True)
        await asyncio.gather(*copies, return_exceptions=True)

    async def _copy(self, reader, writer, is_answer):
        while data := await reader.read(65536):
            if is_answer and self.answers_to_lose:
                self.answers_to_lose -= 1
                break
            writer.write(data)
        writer.close()


async def check_the_basics(client, fleet):
    fleet.up("unused")
    assert (await client.apply(fleet.name, fleet.path, parameters={"release": "v1"})).revision == 1
    assert fleet.releases == ["v1"] * 3
    plan = await client.plan(PlanJob(stack=fleet.name, **dict(fleet.job("v2").source)))
    assert {"web/0", "web/1", "web/2"} <= {change.path for change in plan.changes}

    with pytest.raises(Refused) as refused:
        await client.run(ApplyJob(stack=fleet.name, template=MISSPELT, template_name="app.yaml"))
    [problem] = refused.value.diagnostics
    assert (problem.file, problem.line, problem.source) == ("app.yaml", 3, MISSPELT.splitlines()[2])
    assert "OS::Heat::TestResource" in problem.hint

    with pytest.raises(JobFailed) as failed:
        await client.run(ApplyJob(stack=f"{fleet.name}-bad", template=hot({"a": simulated(fail=True)})))
    assert failed.value.reply.reason.startswith("a: ")
    await client.delete(fleet.name)
    assert fleet.releases == []


async def test_the_basics_over_http(client, fleet):
    await check_the_basics(client, fleet)
    assert await client.validate(Source(template=hot())) == []
    assert f"{fleet.name}-bad" in [stack.name for stack in await client.stacks()]


async def test_a_stacks_id_is_a_uuid_that_begins_with_the_time_of_its_making(client, fleet):
    before = int(time.time() * 1000)
    made = uuid.UUID((await client.run(ApplyJob(stack=fleet.name, template=hot()))).stack_id)
    assert made.version == 7
    assert before <= made.int >> 80 <= time.time() * 1000


async def test_a_job_whose_answer_was_lost_takes_effect_once(server, fleet):
    async with Relay(server.port) as relay, Client(f"http://127.0.0.1:{relay.port}", server.token) as client:
        relay.answers_to_lose = 2
        await client.run(fleet.job("v1"))
        assert (relay.answers_to_lose, len(await client.history(fleet.name))) == (0, 1)


async def test_a_follower_misses_and_repeats_nothing_across_lost_connections(server, client, fleet):
    await client.run(fleet.job("v1"))
    later = [fleet.job("v3"), fleet.job("v2")]
    async with Relay(server.port) as relay, Client(f"http://127.0.0.1:{relay.port}", server.token) as cut_off:
        seen = []
        async for event in cut_off.events(fleet.name, follow=True):
            seen.append(event)
            if event.kind == "operation.completed" and event.data["action"] != "DELETE":
                relay.cut()
                await (client.run(later.pop()) if later else client.delete(fleet.name))
    assert seen == [event async for event in client.events(seen[0].stackid)]
    assert sum(event.kind == "operation.completed" for event in seen) == 4


@pytest.mark.parametrize("scheme", ["http", "amqp"])
async def test_patience_runs_out_and_the_error_has_no_password(scheme, fleet):
    async with Client(f"{scheme}://kim:hunter2@127.0.0.1:{free_port()}", patience=0.1) as client:
        with pytest.raises(Unavailable, match="cannot reach") as caught:
            await client.run(fleet.job("v1"))
    assert "hunter2" not in str(caught.value)


@given(
    reasons=st.lists(st.text(st.sampled_from("a\n\r\u2028\x85: é"), max_size=6), max_size=4), data=st.data()
)
def test_a_stream_reads_the_same_however_it_is_cut_into_chunks(reasons, data):
    envelope = dict.fromkeys(("id", "source", "type", "sequence", "project", "stack", "stackid"), "x")
    sent = [(n, Event(**envelope, time=0, data={"reason": reason})) for n, reason in enumerate(reasons, 1)]
    whole = b"".join(b": alive\n\nid: %d\ndata: %b\n\n" % (n, event.encode()) for n, event in sent)
    cuts = sorted(data.draw(st.lists(st.integers(0, len(whole)), max_size=5)))

    async def chunks():
        for start, end in zip([0, *cuts], [*cuts, None], strict=True):
            yield whole[start:end]
        yield b"id: 99\ndata: " + json.dumps("cut short").encode()

    async def read():
        return [item async for _, page in read_messages(chunks()) for item in page]

    assert asyncio.run(read()) == sent


@pytest.fixture
async def brokered(stackroll, broker_url):
    stackroll.env["STACKROLL_BROKER"] = broker_url
    yield await asyncio.to_thread(stackroll.serve, "--no-auth", "--allow-local")
    stackroll.close()


async def test_the_basics_over_amqp_with_the_events_that_http_gives(brokered, broker_url, fleet):
    async with Client(broker_url, project="default") as client, Client(brokered.url) as reader:
        await check_the_basics(client, fleet)
        with pytest.raises(Refused, match="only jobs and live events"):
            await client.stacks()
        async with aclosing(client.events(fleet.name, None, follow=True)) as events:
            first = asyncio.ensure_future(anext(events))
            while not first.done():  # Until it has subscribed.
                await client.run(fleet.job("v1"))
            assert first.result().encode() in [
                e.encode() async for e in reader.events(first.result().stackid)
            ]


@pytest.mark.slow
async def test_an_outcome_comes_over_amqp_after_the_connection_was_lost(brokered, broker_url, fleet):
    broker = URL(broker_url)
    async with Relay(broker.port or 5672) as relay, Client(brokered.url) as other:
        async with Client(str(broker.with_port(relay.port))) as client:
            await client.run(fleet.job("v1"))
            await client.submit(job := fleet.job("v2", SIGN_OFF))
            waiting = asyncio.create_task(client.outcome(job.id))
            for _ in range(2):
                [gate] = await eventually(lambda: other.gates(fleet.name))
                relay.cut()
                await other.approve(gate.gate)
            assert ((await waiting).status, fleet.releases) == ("completed", ["v2"] * 3)
        assert len(await other.history(fleet.name)) == 2
