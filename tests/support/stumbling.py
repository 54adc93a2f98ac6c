"""Drives a bench at random. A seed repeats one story."""

import pytest


def seeds(quick, thorough):
    slow = [pytest.param(seed, marks=pytest.mark.slow) for seed in range(quick, thorough)]
    return pytest.mark.parametrize("seed", [*range(quick), *slow])


def stumble(bench, random, steps, *, failing=(), aborts=False):
    """Run tasks in any order, answer gates, and crash. Some tasks with a verb in `failing` fail."""
    for _ in range(steps):
        roll = random.random()
        if roll < 0.03:
            bench.check_store()
            bench.crash()
        elif bench.queued and (roll < 0.5 or not bench.running):
            bench.claim(random.choice(bench.queued))
        elif bench.running:
            task = random.choice(bench.running)[0]
            bench.finish(task.path, fail=task.verb in failing and random.random() < 0.04)
        elif bench.open_gates:
            verdict = "abort" if aborts and random.random() < 0.05 else "approve"
            bench.submit("verdict", gate=random.choice(bench.open_gates).id, verdict=verdict)
        else:
            return
