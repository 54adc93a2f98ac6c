import pytest
from cryptography.hazmat.primitives.serialization import load_pem_private_key, load_ssh_public_key

from tests.cloud.stacks import down, drift, failure, ref, resource, server, up
from tests.support.templates import attr, hot, outputs

PUBLIC_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIHvaqYE8Edxhp76sVJoZqbQtcJNbAfzQ3NeHMWdq68gZ me"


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


def key_pair(project, name):
    return project.api("GET", "compute", f"/os-keypairs/{name}")["keypair"]


def key_names(project):
    return [entry["keypair"]["name"] for entry in project.api("GET", "compute", "/os-keypairs")["keypairs"]]


@pytest.mark.parametrize("name", ["my key", "me@example.json"])
async def test_a_key_pair(session, project, name):
    values = outputs(public=attr("k", "public_key"), private=attr("k", "private_key"), name=ref("k"))
    made = await up(
        session, hot({"k": resource("Nova::KeyPair", name=name, save_private_key=True)}, outputs=values)
    )
    private = load_pem_private_key(made["private"].encode(), None)
    assert load_ssh_public_key(key_pair(project, name)["public_key"].encode()) == private.public_key()
    assert made["name"] == name

    resources = {
        "k": resource("Nova::KeyPair", name=name, public_key=PUBLIC_KEY),
        "s": server(key_name=ref("k")),
    }
    assert await up(session, hot(resources, outputs=values)) == {
        "public": PUBLIC_KEY,
        "private": "",
        "name": name,
    }
    assert key_pair(project, name)["public_key"].startswith(PUBLIC_KEY)
    assert project.one("servers")["key_name"] == name

    assert not await drift(session)
    project.api("DELETE", "compute", f"/os-keypairs/{name}")
    project.api("POST", "compute", "/os-keypairs", keypair={"name": "my key"})
    assert await drift(session)
    project.api("DELETE", "compute", "/os-keypairs/my key")
    await down(session)
    assert key_names(project) == []


async def test_a_key_that_was_there_before_is_neither_taken_over_nor_deleted(session, project):
    project.api("POST", "compute", "/os-keypairs", keypair={"name": "mine", "public_key": PUBLIC_KEY})
    template = hot({"k": resource("Nova::KeyPair", name="mine", public_key=PUBLIC_KEY)})
    assert "already exists" in await failure(session, template)
    await down(session)
    assert key_names(project) == ["mine"]
    project.api("DELETE", "compute", "/os-keypairs/mine")


@pytest.mark.parametrize("role", ["admin"])
async def test_a_flavor(session, project):
    def flavors():
        listed = project.admin("GET", "compute", "/flavors/detail?is_public=false")["flavors"]
        return [flavor for flavor in listed if flavor["name"] == project.name]

    async def flavor(**properties):
        given = {"name": project.name, "vcpus": 1, "ram": 64, "is_public": False} | properties
        await up(session, hot({"f": resource("Nova::Flavor", **given)}))
        (found,) = flavors()
        access = project.admin("GET", "compute", f"/flavors/{found['id']}/os-flavor-access")["flavor_access"]
        return found, [entry["tenant_id"] for entry in access]

    first, allowed = await flavor(extra_specs={"a:b": 1, "c": "d"})
    assert (first["extra_specs"], allowed) == ({"a:b": "1", "c": "d"}, [project.id])
    other = project.admin.sdk.current_project_id
    second, allowed = await flavor(extra_specs={"c": "e"}, tenants=[other])
    assert (second["id"], second["extra_specs"], allowed) == (first["id"], {"c": "e"}, [other])
    third, _ = await flavor(ram=128, swap=8, ephemeral=1, flavorid=project.id, extra_specs={"c": "e"})
    assert (third["id"], third["ram"], third["OS-FLV-EXT-DATA:ephemeral"]) == (project.id, 128, 1)

    assert not await drift(session)
    project.admin("DELETE", "compute", f"/flavors/{project.id}/os-extra_specs/c")
    assert "extra_specs" in await drift(session)
    await down(session)
    assert flavors() == []
