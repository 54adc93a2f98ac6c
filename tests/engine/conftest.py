import pytest

from tests.support.engines import admin_session, settings_for


@pytest.fixture
async def session(tmp_path):
    async with admin_session(settings_for(tmp_path)) as session:
        yield session
