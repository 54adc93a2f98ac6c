"""Settings that are refused before any cloud is asked."""

import pytest

from stackroll_workers.openstack.credentials import Credentials
from stackroll_workers.resource_type import PermanentError


async def test_a_clouds_file_that_does_not_parse_is_named_and_not_quoted(tmp_path, monkeypatch):
    path = tmp_path / "clouds.yaml"
    path.write_text("clouds:\n  unheard-of:\n    auth:\n\tpassword: hunter2\n")
    monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(path))
    monkeypatch.setenv("OS_CLOUD", "unheard-of")
    with pytest.raises(PermanentError) as caught:
        await Credentials().own()
    assert str(caught.value).endswith(f"{path} is not valid YAML at line 4")
