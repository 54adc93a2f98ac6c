import pytest

from tests.support.hosting import HostingBench


@pytest.fixture
def bench():
    bench = HostingBench()
    yield bench
    bench.check_store()
