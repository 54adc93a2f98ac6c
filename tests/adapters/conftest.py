import pytest

from tests.support.engines import settings_for


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    return request.getfixturevalue("database_url") if request.param == "postgres" else None


@pytest.fixture(params=["in-process", "rabbitmq"])
def broker(request):
    return request.getfixturevalue("broker_url") if request.param == "rabbitmq" else None


@pytest.fixture
def settings(tmp_path, database, broker):
    """Each pair of a store and a bus."""
    return settings_for(tmp_path, database=database, broker=broker)
