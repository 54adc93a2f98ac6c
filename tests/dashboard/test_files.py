"""The dashboard's files, as they are served."""

import re
from pathlib import Path

import httpx

import stackroll
from stackroll.api.app import create_app

FOLDER = Path(stackroll.__file__).with_name("dashboard")
FILES = [path for path in FOLDER.rglob("*") if path.is_file()]


async def test_every_file_is_served_with_no_token_and_under_the_policy():
    transport = httpx.ASGITransport(create_app(gateway=None))
    async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as http:
        page = await http.get("/ui", follow_redirects=True)
        assert (page.url.path, page.content) == ("/ui/", (FOLDER / "index.html").read_bytes())
        for path in FILES:
            response = await http.get(f"/ui/{path.relative_to(FOLDER)}")
            policy = response.headers["content-security-policy"]
            assert response.content == path.read_bytes()
            assert set(re.findall(r"'.*?'|\S*[*:]\S*", policy)) == {"'none'", "'self'", "'script'"}
            assert policy.startswith("default-src 'none'")
        assert (await http.get("/ui/%2e%2e/settings.py")).status_code == 404


def test_no_file_parses_markup_or_names_another_host():
    forbidden = r"(?:inner|outer|Adjacent)HTML|document\.write|\beval\(|https?://(?!www\.w3\.org/2000/svg)"
    assert FILES
    assert [path.name for path in FILES if re.search(forbidden, path.read_text(encoding="utf-8"))] == []
