import httpx
import pytest

from stackroll.api.app import create_app
from stackroll.service.engine import running_engine
from stackroll.service.gateway import Gateway
from tests.guests.support import PUBLIC_URL, Site
from tests.support.engines import settings_for


@pytest.fixture
async def site(tmp_path):
    async with running_engine(settings_for(tmp_path, public_url=PUBLIC_URL), embedded=True) as engine:
        transport = httpx.ASGITransport(create_app(Gateway(engine, open_to_all=False)))
        async with httpx.AsyncClient(transport=transport, trust_env=False) as http:
            yield await Site.open(engine, http)
