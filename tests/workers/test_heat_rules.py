"""What is changed in place and what is replaced, beside the rules of Heat 27."""

import pytest

from stackroll_workers.catalog import load_catalog
from stackroll_workers.openstack import MODULES
from stackroll_workers.openstack.neutron.port import Port
from stackroll_workers.resource_type import Change
from tests.support.bench import Bench
from tests.support.templates import hot
from tests.workers.test_openstack_client import cloud_that, ok
from tests.workers.test_openstack_ownership import context, sent

IN_PLACE_IN_HEAT = {
    "Nova::Flavor": "extra_specs tenants",
    "Nova::KeyPair": "",
    "Nova::Server": (
        "admin_pass deployment_swift_data flavor flavor_update_policy image image_update_policy metadata name"
        " networks software_config_transport tags user_data user_data_update_policy"
    ),
    "Nova::ServerGroup": "",
    "Neutron::FloatingIP": "dns_domain dns_name fixed_ip_address port_id",
    "Neutron::FloatingIPAssociation": "fixed_ip_address floatingip_id port_id",
    "Neutron::Net": (
        "admin_state_up dhcp_agent_ids dns_domain name port_security_enabled qos_policy shared tags "
        "value_specs"
    ),
    "Neutron::Port": (
        "admin_state_up allowed_address_pairs binding:vnic_type device_id device_owner dns_name fixed_ips "
        "name no_fixed_ips port_security_enabled propagate_uplink_status qos_policy replacement_policy "
        "security_groups tags value_specs"
    ),
    "Neutron::ProviderNet": (
        "admin_state_up availability_zone_hints dns_domain name network_type physical_network "
        "port_security_enabled router_external segmentation_id shared tags"
    ),
    "Neutron::QoSBandwidthLimitRule": "direction max_burst_kbps max_kbps",
    "Neutron::QoSPolicy": "description name shared",
    "Neutron::Router": (
        "admin_state_up availability_zone_hints external_gateway_info l3_agent_id l3_agent_ids name tags "
        "value_specs"
    ),
    "Neutron::RouterGateway": "",
    "Neutron::RouterInterface": "",
    "Neutron::SecurityGroup": "description name rules stateful",
    "Neutron::SecurityGroupRule": "",
    "Neutron::Subnet": (
        "allocation_pools dns_nameservers enable_dhcp gateway_ip host_routes name segment tags value_specs"
    ),
    "Neutron::Trunk": "admin_state_up description name sub_ports",
    "Cinder::Volume": "backup_id description metadata name read_only size volume_type",
    "Cinder::VolumeAttachment": "instance_uuid mountpoint volume_id",
    "Cinder::VolumeType": "description is_public metadata name projects",
    "Octavia::HealthMonitor": (
        "admin_state_up delay expected_codes http_method max_retries timeout url_path"
    ),
    "Octavia::Listener": (
        "admin_state_up allowed_cidrs connection_limit default_pool default_tls_container_ref description "
        "name sni_container_refs"
    ),
    "Octavia::LoadBalancer": "admin_state_up description name",
    "Octavia::Pool": "admin_state_up description lb_algorithm name session_persistence tls_enabled",
    "Octavia::PoolMember": "admin_state_up tags weight",
}
OTHERWISE_HERE = {
    "Cinder::Volume": "backup_id",  # Heat restores over the data, which no rollback can undo.
    "Cinder::VolumeAttachment": "instance_uuid mountpoint volume_id",  # Both detach and then attach.
    "Neutron::RouterGateway": "network",
    "Octavia::HealthMonitor": "max_retries_down",  # Heat does not have it.
}


@pytest.mark.parametrize("name", [name.removeprefix("OS::") for name in MODULES])
def test_what_heat_changes_in_place_is_not_replaced(name):
    kind = load_catalog()[f"OS::{name}"]
    names = {info.alias or field for field, info in kind.Properties.model_fields.items()} - {"$placement"}
    in_place = {each for each in names if kind.change({"image": "i"}, {each}) is not Change.REPLACE}
    heats = set(IN_PLACE_IN_HEAT[name].split()) - kind.Properties.unsupported.keys()
    assert in_place ^ heats == set(OTHERWISE_HERE.get(name, "").split())


@pytest.mark.parametrize(
    ("name", "respelled", "attributes"),
    [
        ("Cinder::Volume", "image", {"show": {"volume_image_metadata": {"image_id": "ID"}}}),
        ("Cinder::VolumeAttachment", "instance_uuid", {"show": {"serverId": "ID"}}),
        ("Cinder::VolumeAttachment", "volume_id", {"show": {"volumeId": "ID"}}),
        ("Octavia::Listener", "loadbalancer", {"show": {"loadbalancers": [{"id": "ID"}]}}),
        ("Octavia::Pool", "listener", {"show": {"listeners": [{"id": "ID"}]}}),
        ("Octavia::HealthMonitor", "pool", {"show": {"pools": [{"id": "ID"}]}}),
        ("Octavia::PoolMember", "pool", {"pool_id": "ID"}),
    ],
)
def test_to_go_from_a_name_to_its_id_is_no_change(name, respelled, attributes):
    kind = load_catalog()[f"OS::{name}"]
    assert kind.respelled({respelled: "ID"}, attributes) == {respelled}
    assert kind.respelled({respelled: "another"}, attributes) == set()


@pytest.mark.parametrize(
    ("kind", "properties"),
    [("Cinder::Volume", {"size": 1}), ("Nova::Server", {"flavor": "f", "image": "i"}), ("Neutron::Net", {})],
)
def test_an_object_is_not_replaced_because_the_cloud_refused_to_delete_it(kind, properties):
    bench, template = Bench(), hot({"r": {"type": f"OS::{kind}", "properties": properties}})
    bench.apply(template)
    bench.submit("delete")
    bench.claim()
    bench.finish(fail=True)
    bench.log.clear()
    bench.start(template)
    assert [(task.verb, task.after_failure) for task in bench.queued] == [("update", True)]
    bench.settle()
    assert (bench.log, bench.status) == (["update r"], "UPDATE_COMPLETE")


async def test_null_removes_a_key_of_a_ports_binding_profile():
    have, want = (
        Port.Properties(network="n", value_specs={"binding:profile": {"ours": value}}) for value in (1, None)
    )
    cloud, found = cloud_that(ok()), {"id": "p", "binding:profile": {"ours": 1, "novas": 2}}
    await Port().alter(cloud, context(), have, want, found, {"value_specs"})
    assert sent(cloud) == [{"port": {"binding:profile": {"novas": 2}}}]
