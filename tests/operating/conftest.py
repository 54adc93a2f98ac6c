import pytest

from stackroll_schemas.sealing import Keyring
from tests.support.engines import settings_for


@pytest.fixture(params=["sqlite", "postgres"])
def settings(request, tmp_path):
    database = request.getfixturevalue("database_url") if request.param == "postgres" else None
    return settings_for(tmp_path, database=database, key=Keyring.new_key())
