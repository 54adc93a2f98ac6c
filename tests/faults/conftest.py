import pytest

from tests.faults.cluster import Cluster, private_rabbit
from tests.support.services import PrivatePostgres

LEASE = 3


@pytest.fixture(scope="session")
def postgres():
    with PrivatePostgres() as server:
        yield server


@pytest.fixture(scope="session")
def rabbit():
    with private_rabbit() as server:
        yield server


@pytest.fixture
async def cluster(tmp_path, postgres, rabbit):
    async with Cluster(tmp_path, postgres, rabbit, lease=LEASE).running(workers=1) as running:
        yield running
