"""Taking over what Heat made. Heat's export gives ids, and nothing of the attributes."""

import pytest

from stackroll_schemas.sources import Adopted
from tests.cloud.stacks import down, drift, failure, ref, resource, server, up
from tests.support.templates import attr, hot, outputs
from tests.support.waiting import wait_until


async def test_adopted_objects_are_read_left_as_they_are_and_deleted_with_the_stack(session, project):
    with project.network("lan") as network:
        port = project.api("POST", "network", "/ports", port={"network_id": network})["port"]
        key = project.api("POST", "compute", "/os-keypairs", keypair={"name": "old"})["keypair"]
        volume = project.api("POST", "block_storage", "/volumes", volume={"size": 1})["volume"]
        sdk = project.api.sdk
        kinds = {"image_id": sdk.get_image_id("dummy"), "flavor_id": sdk.get_flavor("m1.tiny").id}
        made = sdk.compute.create_server(name="old", networks=[{"port": port["id"]}], **kinds)
        wait_until(lambda: project.one("servers")["status"] == "ACTIVE", "the server", pause=0.2)
        resources = {
            "key": resource("Nova::KeyPair", name="old", save_private_key=True),
            "volume": resource("Cinder::Volume", size=1),
            "server": server(networks=[{"subnet": "lan"}], key_name=ref("key")),
        }
        values = outputs(
            ip=attr("server", "first_address"), size=attr("volume", "size"), key=attr("key", "private_key")
        )
        adopt = {
            "": Adopted(),
            "key": Adopted(physical_id="old", attributes={"private_key": key["private_key"]}),
            "volume": Adopted(physical_id=volume["id"]),
            "server": Adopted(physical_id=made.id),
        }
        before = project.one("servers")
        given = await up(session, hot(resources, outputs=values), adopt=adopt)
        assert given == {"ip": port["fixed_ips"][0]["ip_address"], "size": "1", "key": key["private_key"]}
        assert (project.one("servers"), await drift(session)) == (before, "")
        await down(session)
        assert project.api("GET", "compute", "/os-keypairs") == {"keypairs": []}


@pytest.mark.parametrize("role", ["admin"])
async def test_another_projects_object_is_neither_adopted_nor_deleted(site, session, project):
    with site.project() as other, other.network("theirs") as network:
        adopt = {"": Adopted(), "net": Adopted(physical_id=network, attributes={"show": {}})}
        reason = await failure(session, hot({"net": resource("Neutron::Net")}), adopt=adopt)
        assert "belongs to another project" in reason
        await down(session)
        assert other.one("networks")["id"] == network
