"""Whose credentials a stack's tasks get, and when a trust may be deleted."""

from dataclasses import replace

import pytest

from stackroll.converge.facts import TrustDeleted
from stackroll_schemas.authority import Authority
from stackroll_schemas.values import reveal
from tests.support.bench import Bench
from tests.support.templates import hot, thing


def trusting(user, **changes):
    place = {"cloud": "c", "auth_url": "url", "region": "one", "project_id": "p", "project_name": "shop"}
    return Authority(user_id=user, user_name=user, **place | changes).with_trust(f"trust-of-{user}")


class Visited(Bench):
    """Jobs come with whatever `authority` is."""

    authority = None

    def _arrive(self, action, fields):
        return replace(super()._arrive(action, fields), authority=self.authority)

    @property
    def spent(self):
        return [reveal(authority.trust_id) for authority in self.machine.spent_trusts]


@pytest.fixture
def bench():
    bench = Visited()
    bench.authority = trusting("ann")
    bench.apply(hot({"a": thing()}))
    return bench


@pytest.mark.parametrize("change", [{"cloud": "other"}, {"region": "two"}, {"project_id": "q"}])
def test_credentials_for_another_place_are_refused_and_their_trust_is_spent(bench, change):
    bench.authority = trusting("bob", **change)
    assert (bench.do("delete").code, bench.log, bench.spent) == ("forbidden", [], ["trust-of-bob"])


def test_only_an_abandon_needs_no_credentials(bench):
    bench.authority = None
    assert bench.do("delete").code == "forbidden"
    assert (bench.do("delete", abandon=True).status, bench.spent) == ("completed", ["trust-of-ann"])


def test_a_replaced_trust_outlasts_its_running_action_and_a_crash(bench):
    bench.start(hot({"a": thing(), "b": thing()}))
    bench.claim()
    bench.authority = trusting("bob")
    bench.start(hot({"a": thing(), "b": thing(), "c": thing()}))
    assert ([task.authority.trust_id for task in bench.queued], bench.spent) == (["trust-of-bob"], [])
    bench.settle()
    bench.crash()
    assert (set(bench.spent), bench.machine.idle) == ({"trust-of-ann"}, False)
    bench.machine.handle(TrustDeleted(trusting("ann")), bench.now)
    assert bench.machine.idle


def test_a_job_that_counted_on_a_trust_which_has_been_replaced_is_refused(bench):
    bench.authority = trusting("bob")
    bench.apply(hot({"a": thing()}))
    bench.authority = trusting("ann", keeps_trust=True).with_trust(None)
    assert (bench.do("delete").code, bench.log) == ("conflict", [])
