"""A bench that holds the engine to its promises, by what it does to the world.

It goes by the tasks, the gate requests and the events that come out of the core, and by the verdicts
and requests that went in. It never reads what the engine believes about a member.
"""

import math
import re
from fractions import Fraction

from tests.support.bench import Bench

_MEMBER = re.compile(r"(?:tier/)?(?:[ab]/\d+|s)(?=/|$)")


def member_of(path):
    found = _MEMBER.match(path)
    return found and found.group()


def target_of(member):
    return member.removeprefix("tier/")[0]


def share(amount, size):
    return Fraction(int(amount[:-1]) * size, 100) if isinstance(amount, str) else amount


class Witness(Bench):
    def __init__(self, shape):
        self.shape, self.policy = shape, shape.policy
        self.watching = False
        """A first create is not gated, so judging starts after it."""
        self.sizes = set()
        """Each size that the pool has had, or been asked for, since it last settled."""
        self.sick = set()
        """Objects that have failed."""
        self.surprises = 0
        """Members that fell sick, or were forced out, with the engine's next move already decided."""
        self.approved = set()
        self.unapproved = set()
        """Members that were changed on the way forward, and that the after-gate has not passed."""
        self.revisions = {}
        """The releases that each revision asks for."""
        self._taken_back = {}
        """For a member that a rollback was the last to take in hand, the release that it was to have."""
        self._single_begun = self._single_withdrawn = False
        """No balancer shows that an interrupted batch has left a nested single resource half changed."""
        self._sent, self._forward, self._revision = set(), set(), 0
        super().__init__()

    # The world.

    def members(self):
        return {member_of(item.path) for item in self.world.values()} - {None}

    def servers(self, member=None):
        """By key, the object that is a member or is its server."""
        return {
            key: item
            for key, item in self.world.items()
            if (owner := member_of(item.path)) and member in (None, owner) and not item.path.endswith("agent")
        }

    def listed(self):
        lists = next(item for item in self.world.values() if item.path.endswith("lb")).properties["value"]
        return {entry.removeprefix("made-") for entries in lists for entry in entries}

    def in_service(self):
        busy = {member_of(task.path) for task, _ in self.running if self._disturbs(task)}
        listed = self.listed()
        attended = {item.properties["value"] for item in self.world.values() if item.path.endswith("agent")}
        return {
            member
            for key, item in self.servers().items()
            if key not in self.sick
            and (key in attended or not self.shape.nested_members)
            and (member := member_of(item.path)) not in busy
            and (key in listed or target_of(member) == "s")
        }

    def _disturbs(self, task):
        """Anything but a check, or clearing away an old copy."""
        copies = [key for key, item in self.world.items() if item.path == task.path]
        return task.verb in ("create", "update") or (task.verb == "delete" and copies == [task.key])

    # The promises.

    def claim(self, task=None):
        task = task or self.queued[0]
        if not self.watching:
            return super().claim(task)
        before, members = self.in_service(), self.members() | self._being_created()
        if self._single_withdrawn and _is_for_single(task):  # Finishing its change takes nothing more out.
            before.discard(member_of(task.path))
        if granted := super().claim(task):
            self._check_floor(before)
            self._check_ceiling(members)
            self._check_consumer(task)
            self._check_it_is_needed(task)
        return granted

    def _check_floor(self, before):
        left, floor = self.in_service(), math.ceil(share(self.policy["min_in_service"], min(self.sizes)))
        assert len(left) >= min(floor, len(before)) - self.surprises, (
            f"P4: {left} serve, the floor is {floor}"
        )

    def _check_ceiling(self, before):
        members, largest = self.members() | self._being_created(), max(self.sizes)
        ceiling = largest + math.floor(share(self.policy["max_surge"], largest))
        assert len(members) <= max(ceiling, len(before)), f"P4: {members} exist, the ceiling is {ceiling}"

    def _being_created(self):
        return {member_of(task.path) for task, _ in self.running if task.verb == "create"} - {None}

    def _check_consumer(self, task):
        member = member_of(task.path)
        touched = self.servers(member).keys() if member and self._disturbs(task) else {task.key}
        assert not touched & self.listed(), f"the balancer lists {member} during {task.verb} {task.path}"

    def _check_it_is_needed(self, task):
        if member_of(task.path) and task.verb in ("create", "update"):
            twins = {
                key
                for key, item in self.world.items()
                if (item.path, item.properties) == (task.path, task.properties) and key not in self.sick
            }
            assert not twins, f"P8: {task.verb} {task.path}, which is as it should be"

    def _check_gates(self, task):
        member, gates = member_of(task.path), self.policy["gates"]
        asked = [gate for gate in self.gates.values() if gate.operation == task.operation]
        unanswered = [gate for gate in asked if not gate.outcome and not self._has_passed(gate)]
        assert not unanswered, f"P5: {task.verb} {task.path} while {unanswered[0].name} is unanswered"
        if "drain" in gates and self._disturbs(task) and (task.verb != "delete" or task.key in self.world):
            drained = (gate for gate in asked if gate.name == "drain" and self._has_passed(gate))
            assert any(member in _named_by(gate) for gate in drained), f"P5: {member} was not drained"

    def _has_passed(self, gate):
        silence_approves = self.policy["gates"][gate.name].get("on_timeout") == "approve"
        return gate.id in self.approved or (silence_approves and self.now >= gate.deadline)

    def _commit(self, changes):
        super()._commit(changes)
        for event in changes.events if self.watching else ():
            if event.kind == "operation.started":
                self._revision = event.data["revision"]
                if event.data["action"] != "ROLLBACK":
                    self._forward.add(event.data["operation"])
            elif event.kind in ("gate.approved", "gate.expired") and event.data["name"] == "smoke":
                if self._has_passed(gate := self.gates[event.data["gate"]]):
                    self.unapproved -= _named_by(gate)
            elif event.kind == "batch.started" and event.data["rollback"]:
                releases = self.revisions[self._revision]
                self._taken_back |= {name: releases.get(target_of(name)) for name in event.data["members"]}
            elif event.kind == "batch.closed" and "s" in map(target_of, event.data["members"]):
                self._single_begun &= event.data["outcome"] != "completed"
                self._single_withdrawn = self._single_begun and self.shape.nested_members
            elif event.kind == "operation.completed":
                self._check_all_approved(event.data["action"])
        for task in changes.tasks if self.watching else ():
            if member_of(task.path) and (task.key, task.step) not in self._sent:
                self._sent.add((task.key, task.step))
                self._single_begun |= _is_for_single(task) and self._disturbs(task)
                self._check_gates(task)

    def _check_all_approved(self, action):
        if action == "UPDATE" and "smoke" in self.policy["gates"]:
            missed = [member for member in self.unapproved & self.members() if not self._is_back(member)]
            assert not missed, f"P5: {missed} never passed the after-gate"
        self.unapproved.clear()

    def _is_back(self, member):
        """A rollback asks no after-gate, and what it restored stays restored if it is then superseded."""
        release = self._taken_back.get(member)
        found = {
            (item.properties["value"], item.properties["image"]) for item in self.servers(member).values()
        }
        return release is not None and found == {(release.value, release.image)}

    def _act(self, task, fail):
        if not self.watching:
            return super()._act(task, fail)
        before, member = self.in_service(), member_of(task.path)
        result = super()._act(task, fail)
        if fail and member:
            self.sick.add(task.key)
        elif member and task.verb in ("create", "update") and task.operation in self._forward:
            self.unapproved.add(member)
            self._taken_back.pop(member, None)
        elif task.path.endswith("lb") and not fail:
            self._check_floor(before)
            assert self.listed() <= self.world.keys(), "the balancer lists what does not exist"
        return result


def _is_for_single(task):
    return (member := member_of(task.path)) is not None and target_of(member) == "s"


def _named_by(gate):
    return {"/".join(filter(None, (member["group"], member["name"]))) for member in gate.members}
