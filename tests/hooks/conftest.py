import uuid

import pytest

from tests.support.engines import admin_session, settings_for


@pytest.fixture
async def session(tmp_path):
    async with admin_session(settings_for(tmp_path)) as session:
        yield session


@pytest.fixture
def queue():
    """A name that no other test's hook has."""
    return f"hook-{uuid.uuid4().hex[:8]}"
