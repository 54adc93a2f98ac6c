import pytest

from tests.support.bench import Bench


@pytest.fixture
def bench():
    bench = Bench()
    yield bench
    bench.check_store()
    assert [event.sequence for event in bench.events] == list(range(1, len(bench.events) + 1))
