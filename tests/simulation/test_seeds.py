import hashlib
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from stackroll.converge.actions import Actions
from stackroll.converge.leases import Leases
from stackroll.converge.patrol import Patrol
from stackroll.coordinator.tenure import Tenure
from stackroll.store import journal
from stackroll.store.journal import Journal
from tests.simulation.chaos import Broken
from tests.simulation.story import play
from tests.simulation.world import Volume


@pytest.mark.parametrize("seed", range(25))
def test_the_promises_hold(seed):
    play(seed)


@pytest.mark.slow
@pytest.mark.parametrize("first", range(25, 300, 25))
def test_the_promises_hold_for_more_seeds(first):
    for seed in range(first, first + 25):
        play(seed)


def test_a_seed_gives_the_same_trace_twice():
    first, other, second = play(3).trace, play(4).trace, play(3).trace
    assert first == second != other
    assert any("FAULT" in line for line in first)


@pytest.mark.slow
def test_a_seed_gives_the_same_trace_in_another_process():
    program = "from tests.simulation.story import play; print([play(seed).trace for seed in range(10)])"

    def digest(hash_seed):
        env, root = os.environ | {"PYTHONHASHSEED": hash_seed}, Path(__file__).parents[2]
        output = subprocess.check_output([sys.executable, "-c", program], env=env, cwd=root)
        return hashlib.sha256(output).hexdigest()

    assert digest("1") == digest("2")


def no_epoch_check(patch):
    patch.setattr(journal, "fence", lambda connection, seats: None)


def no_lease_check_before_sending(patch):
    patch.setattr(Tenure, "in_doubt", [])


def no_claim(patch):
    patch.setattr(Volume, "claimed", False)


def no_resending_of_tasks(patch):
    take_over = Actions.take_over

    def silently(self, *args, **options):
        take_over(self, *args, **options)
        self._stack.changes.tasks.clear()

    patch.setattr(Actions, "take_over", silently)
    patch.setattr(Leases, "stalled", lambda self, now: False)
    patch.setattr(Leases, "_resend_at", float("inf"))


def _loading_as(patch, change):
    load = Journal.load

    async def changed(self, stack_id):
        return (loaded := await load(self, stack_id)) and change(loaded)

    patch.setattr(Journal, "load", changed)


def no_resending_of_events(patch):
    _loading_as(patch, lambda loaded: replace(loaded, published=loaded.stack.sequence))


def no_resending_of_replies(patch):
    _loading_as(patch, lambda loaded: replace(loaded, unanswered=[]))


def no_mending_after_stale_runs(patch):
    patch.setattr(Actions, "_mend", lambda self, resource_id: None)


def no_scheduled_repairs(patch):
    patch.setattr(Patrol, "_repair", lambda self: None)


@pytest.mark.parametrize(
    ("sabotage", "broken"),
    [
        (no_claim, "P3"),
        pytest.param(no_resending_of_tasks, "P6", marks=pytest.mark.slow),
        (no_resending_of_events, "P7"),
        (no_resending_of_replies, "P1"),
        pytest.param(no_scheduled_repairs, "P6", marks=pytest.mark.slow),
        pytest.param(no_epoch_check, "fencing", marks=pytest.mark.slow),
        pytest.param(no_lease_check_before_sending, "fencing", marks=pytest.mark.slow),
        pytest.param(no_mending_after_stale_runs, "P3", marks=pytest.mark.slow),
    ],
)
def test_the_simulation_fails_without_each_mechanism(monkeypatch, sabotage, broken):
    def search():
        for seed in range(300):  # Those that pass when nothing is taken out.
            play(seed)

    sabotage(monkeypatch)
    with pytest.raises(Broken, match=f"^{broken}"):
        search()
