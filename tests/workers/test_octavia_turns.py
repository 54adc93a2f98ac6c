from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from stackroll_workers.openstack.errors import Conflict
from stackroll_workers.openstack.octavia.common import _in_turn
from stackroll_workers.resource_type import PermanentError

BALANCER = "3aeeaef7-2507-4b84-ba16-1a2b3c4d5e6f"
LOCKED = f"Load Balancer {BALANCER} is immutable and cannot be updated."


@pytest.mark.parametrize(
    ("said", "status", "outcome"),
    [
        (LOCKED, "PENDING_UPDATE", nullcontext()),
        (LOCKED, "ERROR", pytest.raises(PermanentError, match="is in status ERROR")),
        ("Another listener is already using protocol_port 80", "ACTIVE", pytest.raises(Conflict)),
    ],
)
async def test_a_request_waits_its_turn_only_if_that_can_come(said, status, outcome):
    refusals = [Conflict(said), Conflict(said)]

    async def request():
        if refusals:
            raise refusals.pop()
        return "made"

    async def get(*path, version):
        return {"loadbalancer": {"id": path[-1], "provisioning_status": status}}

    with outcome:
        assert await _in_turn(SimpleNamespace(load_balancer=SimpleNamespace(get=get)), request) == "made"
