"""The audit finds each kind of wrong that the fault tests rely on it to find."""

import pytest

from tests.faults.world import MEMBERS, World, audit_journal


def script(verb, name, release, key=None):
    return [[edge, verb, name, release, key or name + release] for edge in ("begin", "end")]


def approval(when, *names):
    return [["approve", f"{when}_batch", "forward", "2", *names]]


CREATED = [["submit", "v1"], *(line for name in ("base", *MEMBERS) for line in script("create", name, "v1"))]
CANARY = [["submit", "v2"], *approval("before", "0"), *script("create", "0", "v2")]
WRONGS = {
    "ran twice": script("create", "0", "v1"),
    "made .* twice": script("create", "0", "v1", "another"),
    "deleted while in use": [["submit", "delete"], *script("delete", "base", "v1")],
    "below its floor": [["submit", "v2"], *(line for n in "012" for line in script("delete", n, "v1"))],
    "no approval": [["submit", "v2"], *script("create", "0", "v2")],
    "changed before": [*CANARY, *approval("before", "1"), *script("create", "1", "v2")],
    "completed before": [*CANARY, ["outcome", "completed"]],
}


def test_a_right_journal_passes():
    audit_journal([*CREATED, *CANARY, *approval("after", "0"), ["outcome", "completed"]])


@pytest.mark.parametrize("wrong", WRONGS)
def test_a_wrong_journal_fails(wrong):
    with pytest.raises(AssertionError, match=wrong):
        audit_journal(CREATED + WRONGS[wrong])


def test_an_orphan_fails(tmp_path):
    world = World(tmp_path)
    world.template("app", "v1", "")
    (tmp_path / "objects/app/0 v1 key").touch()
    with pytest.raises(AssertionError, match="the world holds"):
        world.audit("app", None)
