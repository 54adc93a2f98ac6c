"""What must hold for any pair of templates. The stacks are random, and a seed repeats one."""

import json
import re
from collections import Counter
from copy import copy
from random import Random
from typing import get_args

import pytest

from stackroll.converge.reading import member_order
from stackroll_schemas.tasks import Verb
from stackroll_schemas.values import MASK, UNKNOWN, mask, reveal
from stackroll_workers.software.model import OVER_SSH
from tests.support.bench import STACK_ID, Bench
from tests.support.random_stacks import RandomStack
from tests.support.stumbling import seeds, stumble

KEY = re.compile(f"{STACK_ID[:-8]}[0-9a-f]{{8}}")


WATCHED = ("Test::Thing", "Test::Server", OVER_SSH)
VERBS = get_args(Verb)
with_or_without_components = pytest.mark.parametrize("components", [False, True])


def keys_in(value):
    return set(KEY.findall(json.dumps(value)))


class WatchedBench(Bench):
    """Its workers look at the world, and fail the test if an id is used too early or for too long."""

    def __init__(self):
        self._made = set()
        super().__init__()

    def claim(self, task=None):
        task = task or self.queued[0]
        if (granted := super().claim(task)) and task.type in WATCHED:
            if task.verb in ("create", "update"):
                self._made.add(task.key)
                missing = (keys_in(task.properties) & self._made) - self.world.keys()
                assert not missing, f"{task.path} starts with the id of an object that does not exist"
            elif task.verb == "delete":
                users = [item.path for item in self.world.values() if task.key in keys_in(item.properties)]
                users += [other.path for other, _ in self.running if task.key in keys_in(other.properties)]
                assert not users, f"{task.path} is deleted while in use by {users}"
        return granted

    def report(self, result):
        self.world = {key: item for key, item in self.world.items() if key in self._made}  # Not strings.
        super().report(result)


def picture(bench):
    """The world and the outputs, with ids and the names of scaled members made comparable."""
    stack, names = bench.stack, {"": ""}
    for path in sorted(filter(None, stack.current)):
        outer, _, name = path.rpartition("/")
        if stack.current[outer].type == "OS::Heat::AutoScalingGroup":
            members = sorted(
                (member.name for member in stack.children(stack.current[outer])), key=member_order
            )
            name = members.index(name)
        names[path] = f"{names[outer]}/{name}"
    by_key = {stack.key(resource): names[path] for path, resource in stack.current.items()}
    assert len(stack.resources) == len(stack.current), "a replaced copy is left"
    assert len({item.path for item in bench.world.values()}) == len(bench.world), "a duplicate is left"
    world = {names[item.path]: item.properties for item in bench.world.values()}
    types = {names[path]: resource.type for path, resource in stack.current.items()}
    return json.loads(KEY.sub(lambda found: by_key[found[0]], json.dumps([world, types, bench.outputs])))


def afresh(source):
    bench = WatchedBench()
    assert bench.apply(**source).status == "completed"
    return picture(bench)


def actions_since(before, stack):
    done = dict.fromkeys(before.keys() - stack.current.keys(), "delete")
    for path, resource in stack.current.items():
        if path not in before:
            done[path] = "create"
        elif before[path].id != resource.id:
            done[path] = "replace"
        elif path and resource.operation == stack.operation.id:
            done[path] = "update"
    return done


def check_plan(plan, before, bench):
    done, planned = actions_since(before, bench.stack), {change.path: change for change in plan.changes}
    assert done.keys() <= planned.keys()
    assert not set(plan.unchanged) & {line.partition(" ")[2] for line in bench.log}
    for path, change in planned.items():
        if change.certain:
            assert done.get(path) == change.action, path
        else:
            assert done.get(path) in (None, "update", change.action), path
            inside = [other for other in plan.changes if f"{other.path}/".startswith(f"{path}/")]
            assert repr(UNKNOWN) in json.dumps([[item.new for item in c.properties] for c in inside]), path
        for item in change.properties:
            if item.name == "connect":
                assert {item.old, item.new} <= {None, MASK}
                continue
            assert item.old == mask(before[path].properties.get(item.name) if path in before else None)
            if repr(UNKNOWN) not in json.dumps(item.new):
                assert item.new == mask(bench.stack.current[path].properties.get(item.name)), path
        if change.action == "replace" and not change.reason:
            assert any(item.forces_replacement for item in change.properties), path
    verbs = {
        "create": ["create"],
        "update": ["update"],
        "replace": ["create", "delete"],
        "delete": ["delete"],
    }
    things = {path for path, resource in before.items() if resource.type == "Test::Thing"}
    things &= {path for path, resource in bench.stack.current.items() if resource.type == "Test::Thing"}
    expected = Counter(f"{verb} {path}" for path in things & done.keys() for verb in verbs[done[path]])
    assert Counter(line for line in bench.log if line.partition(" ")[2] in things) == expected


def check_depends_on(template, log):
    turns = [line.partition(" ")[2].partition("/")[0] for line in log if not line.startswith("delete")]
    for name, resource in template["resources"].items():
        if name in turns:
            assert resource.get("depends_on") not in turns[turns.index(name) :]


@seeds(20, 120)
@with_or_without_components
def test_plan_says_what_up_does_and_up_ends_as_if_made_afresh(seed, components):
    stack, bench = RandomStack(Random(seed), components=components), WatchedBench()
    for _ in range(3):
        source = stack.source
        before = {path: copy(resource) for path, resource in bench.stack.current.items()}
        plan = bench.plan(**source)
        assert bench.apply(**source).status == "completed", bench.stack.operation.reason
        check_plan(plan, before, bench)
        check_depends_on(source["template"], bench.log)
        assert picture(bench) == afresh(source)

        assert bench.plan(**source).changes == []
        events, outputs = len(bench.events), reveal(bench.outputs)
        bench.apply(**source)
        assert (bench.log, bench.outputs) == ([], outputs)
        assert [event.kind for event in bench.events[events:]] == ["operation.started", "operation.completed"]
        bench.check_store()
        stack.edit()
    assert bench.do("delete").status == "completed"
    assert bench.world == {}


@seeds(40, 300)
@with_or_without_components
def test_nothing_is_used_too_early_or_deleted_in_use_whatever_interrupts(seed, components):
    random = Random(seed)
    stack, bench = RandomStack(random, reorders=False, components=components), WatchedBench()
    bench.apply(**stack.source)
    for _ in range(random.randint(1, 4)):
        stack.edit()
        bench.start(**stack.source, rollback_on_failure=random.random() < 0.3)
        stumble(bench, random, random.choice([2, 6, 20, 100]), failing=VERBS)
        if random.random() < 0.2:
            bench.submit("cancel", rollback=random.random() < 0.5)
            stumble(bench, random, 10, failing=VERBS)
    if random.random() < 0.6:
        assert bench.apply(**stack.source, join=False).status == "completed", bench.stack.operation.reason
        assert picture(bench) == afresh(stack.source)
    assert bench.do("delete").status == "completed", bench.stack.operation.reason
    assert bench.world == {}
