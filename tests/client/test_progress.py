"""What a watcher is shown of a real stream of events, at any size."""

import io
import json
import re

import pytest

from stackroll.cli.endings import Ending
from stackroll.cli.printing import duration
from stackroll.cli.progress import Lines
from stackroll.cli.tally import Line
from stackroll.store.records import StackRef
from stackroll_schemas.views import StackDetail
from tests.client.support import SIGN_OFF, Terminal, gate_named_in
from tests.support.bench import STACK_ID, Bench
from tests.support.templates import group, hot, rollout, simulated, thing
from tests.support.waiting import wait_until


def events_of(bench, after=0):
    return [StackRef(STACK_ID, "default", "app").event(event) for event in bench.events[after:]]


def watch(bench, after=0, **options):
    display = Lines(stream := io.StringIO(), **options)
    display.show(events_of(bench, after))
    return stream.getvalue().splitlines(), display.tallies.get(STACK_ID)


def pool(value):
    policy = rollout("web", steps=[1, "50%"], min_in_service="50%", pause=30, gates=SIGN_OFF)
    return hot({"web": group(600, thing(value=value))}, policies=policy)


def test_a_large_rollout_keeps_its_batches_and_gates_in_view():
    bench = Bench()
    bench.apply(pool(1))
    created = len(bench.events)
    bench.apply(pool(2))
    bench.answer("approve")
    assert [line.text for line in watch(bench, created)[1].waits(bench.now)] == ["pausing between batches"]
    bench.wait(30)
    bench.settle()
    lines, tally = watch(bench, created)
    assert len(lines) < 420 < len(watch(bench, created, folds=False)[0]) == len(bench.events) - created
    assert "batch 2/3: gate sign_off opened" in lines[-1]
    assert [line.text for line in (*tally.batches(), tally.counts(), *tally.waits(bench.now + 90))] == [
        "roll batch 2/3, 1 of 600 members done, 300 stay in service (floor 300)",
        "301 done, 0 running",
        "gate sign_off waits for a person, 58m30s left",
        f"  stackroll approve|abort {bench.open_gates[0].id}",
    ]
    bench.answer("abort")
    assert watch(bench, created)[1].gates == {}


def test_an_update_with_no_rollout_counts_toward_a_ceiling():
    bench = Bench()
    bench.apply(hot({"web": group(3, thing(value=1)), "same": thing()}))
    created = len(bench.events)
    bench.start(hot({"web": group(3, thing(value=2)), "same": thing()}))
    bench.claim_all()
    bench.finish()
    tally = watch(bench, created)[1]
    stored = {"CREATE_COMPLETE": 1, "UPDATE_COMPLETE": 1, "UPDATE_IN_PROGRESS": 3}
    tally.measure(StackDetail.model_construct(status=bench.status, resources=stored, paused=False))
    assert tally.counts() == Line("1 of up to 5 done, 2 running", 0.2)


def test_a_failure_leads_with_its_cause_and_folds_its_repeats():
    bench = Bench()
    job = bench.start(hot({"web": group(60, thing(fail=True))}))
    accepted = bench.replies[job]
    for _ in range(50):  # The others are withdrawn, which is no failure of theirs.
        bench.claim()
    bench.finish()
    bench.settle()
    ending = Ending(accepted)
    ending.note(events_of(bench))
    assert list(ending.describe(bench.replies[job]))[:2] == [
        "failed: web/0: it was told to fail",
        "  also web/1 and 48 more: it was told to fail",
    ]
    assert sum("web/" in line and "FAILED:" in line for line in watch(bench)[0]) == 20


@pytest.mark.parametrize(
    ("seconds", "text"), [(-3, "0s"), (59.6, "1m"), (90, "1m30s"), (3601, "1h"), (90_000, "1d1h")]
)
def test_durations(seconds, text):
    assert duration(seconds) == text


def test_a_follower_at_a_terminal_sees_the_batch_and_its_gate(stackroll, fleet):
    stackroll(*fleet.up("v1"))
    gate = gate_named_in(stackroll.start(*fleet.up("v2", SIGN_OFF)))
    with Terminal(stackroll, "events", "--follow") as terminal:
        terminal.expect("roll batch 1/2, 0 of 3 members done, 2 stay in service")
        terminal.expect(f"stackroll approve|abort {gate}")
        terminal.type("\x03")
        assert (terminal.exit_code(), "Traceback" in terminal.text) == (130, False)


@pytest.mark.slow
def test_a_create_shows_how_much_is_left_in_a_terminal_and_in_a_pipe(stackroll):
    template = hot({"quick": group(300, simulated()), "slow": simulated(wait_secs=-1)})
    with Terminal(
        stackroll, "up", "app", "-t", stackroll.write("app.json", json.dumps(template))
    ) as terminal:
        follower = stackroll.start("events", "--follow")
        terminal.expect("301 of 302 done, 1 running")
        terminal.expect("create slow")
        assert len(re.findall("CREATE_COMPLETE", terminal.text)) == 30
        wait_until(lambda: follower.log.read_text().count("CREATE_COMPLETE") == 301)
