import pytest

from tests.faults.cluster import Cluster
from tests.faults.soak import LEASE, STACKS_AT_ONCE, soak


@pytest.mark.slow
@pytest.mark.timeout(600)
async def test_a_short_soak(tmp_path, postgres, rabbit):
    async with Cluster(tmp_path, postgres, rabbit, lease=LEASE, pause=0.1).running() as cluster:
        findings = await soak(cluster, seed=1, count=8, say=print)
    assert findings.operations >= 4 * STACKS_AT_ONCE
