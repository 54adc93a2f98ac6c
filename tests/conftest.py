import gc
import os
import signal

import pytest
import structlog
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from tests.support import services
from tests.support.commands import Stackroll

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# Hypothesis also draws the literals of whichever modules are loaded, so the order of the tests would choose
# their examples. No setting turns that off.
providers._get_local_constants = lambda: providers._local_constants
gc.set_threshold(50_000)
# A run in a script's background ignores SIGINT, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("warning"))


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Count a skipped test as a failure.")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"skipped, under --no-skips: {report.longrepr}"
    return report


@pytest.fixture(autouse=True, scope="session")
def _no_settings_of_the_developer():
    theirs = {name for name in os.environ if name.startswith(("STACKROLL_", "OS_", "OTEL_"))}
    for name in theirs - {"OS_CLIENT_CONFIG_FILE"}:  # It is where TEST_CLOUD is looked up.
        del os.environ[name]


@pytest.fixture(scope="session")
def postgres_server():
    with services.any_postgres() as url:
        yield url


@pytest.fixture
def database_url(postgres_server):
    """An empty PostgreSQL database."""
    with services.new_database(postgres_server) as url:
        yield url


@pytest.fixture(scope="session")
def rabbit_vhost():
    with services.any_rabbit_vhost() as url:
        yield url


@pytest.fixture
def broker_url(rabbit_vhost):
    """A RabbitMQ vhost without the engine's queues."""
    services.empty_vhost(rabbit_vhost)
    return rabbit_vhost


@pytest.fixture
def stackroll(tmp_path):
    """The real command, with a home of its own."""
    with Stackroll(tmp_path) as command:
        yield command


@pytest.fixture
def clustered(stackroll, database_url, broker_url):
    """The real command, set up for PostgreSQL and RabbitMQ."""
    stackroll.env |= {"STACKROLL_DATABASE": database_url, "STACKROLL_BROKER": broker_url}
    yield stackroll
    stackroll.close()
