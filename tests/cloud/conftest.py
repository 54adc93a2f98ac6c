"""Tests against a real OpenStack. TEST_CLOUD names an administrator's entry in clouds.yaml."""

import os
from pathlib import Path

import pytest

from tests.cloud.people import act_as
from tests.cloud.projects import Site
from tests.support.engines import admin_session, settings_for


def pytest_itemcollected(item):
    if Path(__file__).parent in item.path.parents:
        item.add_marker(pytest.mark.cloud)


@pytest.fixture(scope="session")
def site():
    if "TEST_CLOUD" not in os.environ:
        pytest.skip("set TEST_CLOUD to an administrator's entry in clouds.yaml")
    with Site(os.environ["TEST_CLOUD"]) as site:
        yield site


@pytest.fixture
def role():
    """Override or parametrize it to act as `admin`."""
    return "member"


@pytest.fixture
def project(site, role, tmp_path, monkeypatch):
    """A new project, whose user's credentials are in the environment. The test must leave it empty."""
    with site.project(role) as project:
        for name in [name for name in os.environ if name.startswith("OS_")]:
            monkeypatch.delenv(name)
        for name, value in project.environment(tmp_path).items():
            monkeypatch.setenv(name, value)
        yield project


@pytest.fixture
async def session(project, tmp_path):
    """An engine that acts as the project's user."""
    async with admin_session(settings_for(tmp_path, lend_to=("*",))) as session:
        yield session


@pytest.fixture
def stackroll(project, stackroll, tmp_path):
    """The real command, with the credentials of the project's user."""
    act_as(stackroll, project.environment(tmp_path))
    return stackroll
