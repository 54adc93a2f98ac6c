"""What is ours to take over or delete, and what must not be repeated. The cloud's answers are scripted."""

import json
from contextlib import nullcontext
from types import SimpleNamespace

import httpx
import pytest

from stackroll_workers.openstack import base
from stackroll_workers.openstack.cinder import attachment
from stackroll_workers.openstack.cinder.volume import Volume
from stackroll_workers.openstack.errors import CloudError
from stackroll_workers.openstack.neutron.networks import Net
from stackroll_workers.openstack.neutron.qos import QoSBandwidthLimitRule
from stackroll_workers.openstack.nova import server
from stackroll_workers.openstack.nova.block_devices import BlockDevice
from stackroll_workers.openstack.nova.flavor import Flavor
from stackroll_workers.openstack.nova.interfaces import Interface
from stackroll_workers.openstack.nova.key_pair import KeyPair
from stackroll_workers.openstack.nova.server_properties import encoded
from stackroll_workers.openstack.nova.wiring import Wiring
from stackroll_workers.resource_type import Context, PermanentError
from tests.workers.test_openstack_client import GONE, cloud_that, neutron_error, nova_error, ok


def context(**task):
    given = {"key": "K", "stack": "app", "path": "r", "physical_id": None, "attributes": None} | task
    return Context(SimpleNamespace(**given), None, "")


def sent(cloud):
    return [json.loads(request.content) for request in cloud.asked if request.content]


def deleted(cloud):
    return [request.url.raw_path.decode() for request in cloud.asked if request.method == "DELETE"]


@pytest.mark.parametrize(("given", "owner"), [({}, "p"), ({"tenant_id": "q"}, "q")])
async def test_another_projects_object_is_not_ours_though_it_has_our_mark(given, owner):
    cloud = cloud_that(ok(networks=[{"project_id": name, "description": "[stackroll:K]"} for name in "pq"]))
    (found,) = await Net().made_earlier(cloud, context(), Net.Properties(**given))
    assert found["project_id"] == owner


async def test_a_server_to_which_our_tag_was_copied_is_not_deleted(monkeypatch):
    names = {"ours": "web", "twin": "web", "copy": "web-clone"}
    listed = [{"id": key, "name": name, "tags": ["stackroll:K"]} for key, name in names.items()]
    cloud = cloud_that(ok(servers=listed), *[GONE] * 4, ok(ports=[]))
    monkeypatch.setattr(base, "connect", lambda ctx: nullcontext(cloud))
    have = server.Server.Properties(name="web", flavor="f", image="i")
    await server.Server().delete(context(physical_id="ours"), have)
    assert sorted(deleted(cloud)) == ["/v2/servers/ours", "/v2/servers/twin"]


async def remove_key_pair(answer):
    cloud = cloud_that(answer, ok())
    ctx = context(physical_id="k", attributes={"public_key": "ours", "show": {"user_id": "ann"}})
    await KeyPair().remove(cloud, ctx, KeyPair.Properties(name="k"), "k")
    assert cloud.asked[0].url.params["user_id"] == "ann"
    return deleted(cloud)


async def test_only_the_key_pair_that_was_made_is_deleted():
    ours = {"public_key": "ours [stackroll:K]", "user_id": "ann"}
    assert await remove_key_pair(ok(keypair=ours)) == ["/v2/os-keypairs/k?user_id=ann"]
    assert await remove_key_pair(ok(keypair=ours | {"public_key": "another"})) == []
    with pytest.raises(PermanentError, match="belongs to the user ann"):
        await remove_key_pair(nova_error(403, "forbidden", "Policy doesn't allow it."))


async def test_a_key_pair_that_an_administrator_made_is_deleted_by_its_user():
    def as_a_member(request):
        if request.url.path.endswith("/users"):
            return httpx.Response(403, json={"error": {"code": 403, "message": "identity:list_users"}})
        return ok(keypair={"name": "k", "public_key": "ours [stackroll:K]", "user_id": "1"})

    cloud = cloud_that(as_a_member)
    ctx = context(physical_id="k", attributes={"public_key": "ours", "show": {"user_id": "1"}})
    await KeyPair().remove_all(cloud, ctx, KeyPair.Properties(name="k", user="ann"))
    assert deleted(cloud) == ["/v2/os-keypairs/k?user_id=1"]


async def test_to_delete_a_flavor_does_not_list_all_the_others():
    cloud = cloud_that(ok(flavors=[]))
    await Flavor().remove_all(cloud, context(physical_id="f"), Flavor.Properties(vcpus=1, ram=1))
    assert [request.method for request in cloud.asked] == ["DELETE"]


VOLUME = {
    "id": "other",
    "name": "data",
    "status": "available",
    "metadata": {"stackroll": "K"},
    "attachments": [],
    "created_at": "2026-01-01T10:01:00.000000",
}


@pytest.mark.parametrize(
    ("other", "is_twin"),
    [
        ({}, True),
        ({"name": "copy"}, False),
        ({"metadata": {"stackroll": "K", "src_backup_id": "b"}}, False),
        ({"status": "restoring-backup"}, False),
        ({"attachments": [{"server_id": "s"}]}, False),
        ({"created_at": "2026-01-02T10:00:00.000000"}, False),
    ],
)
async def test_a_volume_with_our_mark_is_deleted_only_if_it_can_hold_nobodys_data(other, is_twin):
    cloud = cloud_that(ok(volumes=[VOLUME | other]), GONE)
    ctx = context(physical_id="ours", attributes={"show": {"created_at": "2026-01-01T10:00:00.000000"}})
    await Volume().remove_all(cloud, ctx, Volume.Properties(name="data", size=1))
    sought = {request.url.path.rpartition("/")[2] for request in cloud.asked[1:]}
    assert sought == ({"ours", "other"} if is_twin else {"ours"})


async def test_a_network_that_was_cloned_another_day_is_no_twin():
    ours = {"name": "lan", "description": "[stackroll:K]", "created_at": "2026-01-01T10:00:00Z"}
    made = {"twin": "2026-01-01T10:01:00Z", "clone": "2026-01-02T10:00:00Z"}
    listed = [ours | {"id": key, "created_at": when} for key, when in made.items()]
    cloud = cloud_that(ok(networks=listed), neutron_error(404, "NetworkNotFound"))
    ctx = context(physical_id="ours", attributes={"show": ours})
    await Net().remove_all(cloud, ctx, Net.Properties(name="lan"))
    assert sorted(path.rpartition("/")[2] for path in deleted(cloud)) == ["ours", "twin"]


async def test_a_limit_that_has_taken_the_place_of_ours_is_not_deleted():
    policy = {"id": "q", "tags": ["stackroll:K"]}
    rules = [{"id": "theirs", "direction": "egress"}]
    cloud = cloud_that(lambda request: ok(policies=[policy], policy=policy, bandwidth_limit_rules=rules))
    have = QoSBandwidthLimitRule.Properties(policy="q", max_kbps=1)
    await QoSBandwidthLimitRule().remove_all(cloud, context(physical_id="ours"), have)
    assert [path.rpartition("/")[2] for path in deleted(cloud)] == ["ours", "stackroll%3AK"]


async def test_a_retry_finds_a_volume_whose_metadata_a_restore_has_overwritten(monkeypatch):
    volumes = []

    def cinder(request):
        given = json.loads(request.content)["volume"] if request.content else {}
        if request.method == "POST":
            volumes.append(VOLUME | {"description": None} | given | {"metadata": {"stackroll": "OLD"}})
            raise httpx.ReadTimeout("")
        if request.method == "PUT":
            volumes[-1] |= given
        return ok(backups=[{"id": "b"}], volumes=volumes, volume=volumes and volumes[-1])

    monkeypatch.setattr(base, "connect", lambda ctx: nullcontext(cloud_that(cinder)))
    want = Volume.Properties(name="data", backup_id="b", metadata={"a": "1"})
    for _ in range(2):
        await Volume().create(context(earlier_hosts=None), want)
        assert [(found["name"], found["metadata"]) for found in volumes] == [
            ("data", {"a": "1", "stackroll": "K"})
        ]


async def test_a_refusal_that_quotes_the_request_shows_no_encoded_secret():
    def refuse(request):
        return nova_error(400, "badRequest", f"Invalid input. Value: {json.loads(request.content)}")

    cloud = cloud_that(ok(images=[{"id": "i"}]), ok(flavors=[{"id": "f"}]), refuse)
    data = {"user_data": "a secret", "user_data_format": "RAW", "personality": {"/f": "another secret"}}
    want = server.Server.Properties(flavor="f", image="i", networks=[{"allocate_network": "none"}], **data)
    with pytest.raises(CloudError, match="imageRef") as caught:
        await server.Server().make(cloud, context(), want)
    assert [text for text in ("a secret", "another secret") if encoded(text) in str(caught.value)] == []


@pytest.mark.parametrize("second", [{"subnet": "s"}, {"port_extra_properties": {}}])
async def test_a_floating_ip_leads_to_its_own_interface_whichever_port_is_listed_first(monkeypatch, second):
    async def as_given(interface, cloud):
        return interface

    monkeypatch.setattr(Interface, "by_ids", as_given)
    common = {"network_id": "n", "mac_address": "m", "fixed_ips": [{"subnet_id": "s"}], "device_id": "srv"}
    ports = [common | {"id": "novas"}, common | {"id": "ours", "description": "[stackroll:K]"}]
    networks = [{"network": "n", "floating_ip": "f"}, {"network": "n", **second}]
    for listed in (ports, ports[::-1]):
        cloud = cloud_that(ok(ports=listed))
        want = server.Server.Properties(flavor="f", image="i", networks=networks)
        await Wiring(cloud, context(), want).finish("srv")
        assert sent(cloud) == [{"floatingip": {"port_id": "novas"}}]


async def test_a_given_volume_is_not_deleted_with_a_server_that_is_yet_to_be_built():
    device = BlockDevice(volume_id="v", delete_on_termination=True)
    assert (await device.body(cloud_that(ok(volumes=[{"id": "v"}]))))["delete_on_termination"] is False


async def test_an_attachment_is_not_gone_because_its_ends_were_renamed(monkeypatch):
    found = {"id": "s", "status": "ACTIVE", "OS-EXT-STS:power_state": 1}
    cloud = cloud_that(ok(server=found), ok(volume={"id": "v"}), ok(volumeAttachment={"id": "v"}))
    monkeypatch.setattr(attachment, "connect", lambda ctx: nullcontext(cloud))
    have = attachment.AttachmentProperties(instance_uuid="old name", volume_id="old name")
    await attachment.VolumeAttachment().check(context(physical_id="s:v"), have)
    assert cloud.asked[-1].url.path == "/v2/servers/s/os-volume_attachments/v"
