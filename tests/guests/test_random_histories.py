"""Requests, answers, silence and crashes in any order, on the pure core."""

import random

import pytest

from stackroll.converge.addresses import Addresses
from stackroll.converge.errands import errand_of, run_id
from tests.guests.support import EVERY_ACTION, deployment, heat, ref, script
from tests.support.bench import Bench
from tests.support.templates import attr, group, hot, rollout, thing


def random_template(dice):
    def value():
        return {"v": dice.randrange(2)}

    def some(**entries):
        return {name: entry for name, entry in entries.items() if dice.random() < 0.7}

    resources = {
        "server": heat("DeployedServer"),
        "web": group(dice.randint(1, 3), heat("DeployedServer")),
        "handle": heat("WaitConditionHandle"),
        "config": script(inputs=[{"name": "v", "replace_on_change": dice.random() < 0.3}]),
    } | some(
        one=deployment(input_values=value(), actions=EVERY_ACTION),
        each=heat(
            "SoftwareDeploymentGroup",
            servers=attr("web", "refs_map"),
            config=ref("config"),
            input_values=value(),
            actions=EVERY_ACTION,
        ),
        wait=heat("WaitCondition", handle=ref("handle"), timeout=dice.choice([60, 90])),
        thing=thing(value=value(), fail=dice.random() < 0.1),
    )
    components = some(app={"config": "true", "delete": "true", "inputs": value()})
    policies = rollout("web") if dice.random() < 0.5 else {}
    return hot(resources, components=components, hosting=dict.fromkeys(components, "web"), policies=policies)


class Guests(Bench):
    def __init__(self):
        self.seen = {}
        """What each run's id has stood for."""
        super().__init__()

    def _turn(self, *facts):
        self.stack.addresses = Addresses("http://heat.test", 86400, b"secret")
        super()._turn(*facts)
        self.check_store()
        for row, run in self.waiting():
            assert self.stack.header.running, f"{row.path} waits, and no operation does"
            if run:
                assert self.seen.setdefault(run, errand_of(row.guest_run)) == errand_of(row.guest_run)

    def waiting(self):
        rows = [row for row in self.stack.resources.values() if row.task and row.task.wait]
        return [(row, row.guest_run and run_id(self.stack.key(row), row.guest_run)) for row in rows]

    def reply(self, row, run, *, fails=False):
        if run:
            self.submit("signal", resource=row.path, target=run, data={"deploy_status_code": int(fails)})
        else:
            self.submit(
                "signal", resource="handle", data={"id": "1", "status": "FAILURE" if fails else "SUCCESS"}
            )

    def see_through(self, job):
        self.settle()
        while waiting := self.waiting():
            self.reply(*waiting[0])
            self.settle()
        return self.replies[job]


@pytest.mark.parametrize("seed", range(12))
def test_whatever_came_before_a_request_that_the_guests_answer_completes(seed):
    dice, bench = random.Random(seed), Guests()
    bench.start(random_template(dice))
    for _ in range(30):
        waiting = bench.waiting()
        match dice.choice(["answer"] * 6 + ["apply", "apply", "fail", "cancel", "silence", "crash", "work"]):
            case "answer" | "fail" as step if waiting:
                bench.reply(*dice.choice(waiting), fails=step == "fail")
            case "cancel":
                bench.submit("cancel", rollback=dice.random() < 0.5)
            case "silence":
                bench.settle()
                bench.wait(dice.choice([100, 4000]))
            case "crash":
                bench.crash()
            case "work":
                bench.settle()
            case _:
                bench.start(random_template(dice), rollback_on_failure=dice.random() < 0.3)

    last = random_template(dice)
    last["resources"].pop("thing", None)
    if "handle" in bench.stack.current:
        bench.submit("signal", resource="handle", data={"id": "1"})
    assert (reply := bench.see_through(bench.start(last))).status == "completed", reply.reason
    runs = len(bench.seen)
    assert runs
    assert (bench.apply(last).status, len(bench.seen)) == ("completed", runs)
    assert bench.see_through(bench.submit("delete")).status == "completed"
    assert list(bench.stack.current) == [""]
