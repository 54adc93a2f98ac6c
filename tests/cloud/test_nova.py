from tests.cloud.stacks import down, drift, resource, up
from tests.support.templates import hot


async def test_a_server_group(session, project):
    await up(session, hot({"g": resource("Nova::ServerGroup", name="web")}))
    first = project.one("server_groups")
    assert (first["name"].split()[0], first["policy"]) == ("web", "anti-affinity")

    await up(session, hot({"g": resource("Nova::ServerGroup", rules={"max_server_per_host": "2"})}))
    second = project.one("server_groups")
    assert (second["id"] != first["id"], second["rules"]) == (True, {"max_server_per_host": 2})

    assert not await drift(session)
    project.api("DELETE", "compute", f"/os-server-groups/{second['id']}")
    assert "no longer exists" in await drift(session)
    await down(session)
