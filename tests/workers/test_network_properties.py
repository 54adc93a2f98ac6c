"""What Neutron's and Octavia's types make of their properties, with no cloud."""

import pytest

from stackroll.template.cloud_names import MADE_BY
from stackroll.template.formats import CLOUD_FORMATS
from stackroll_schemas.values import UNKNOWN
from stackroll_workers.catalog import load_catalog
from stackroll_workers.openstack import neutron, octavia
from stackroll_workers.openstack.lookups import FINDERS
from tests.support.language import problems

REFUSED = [
    ("Neutron::Net", "dhcp_agent_ids: [a]", "'dhcp_agent_ids' of 'r' is not supported"),
    ("Neutron::Net", "value_specs: {shared: true}", "value_specs cannot have 'shared'"),
    ("Neutron::ProviderNet", "network_type: flat, segmentation_id: 1", "has no segmentation_id"),
    ("Neutron::Router", "l3_agent_ids: [a]", "'l3_agent_ids' of 'r' is not supported"),
    ("Neutron::Subnet", "network: a", "either 'cidr' or 'subnetpool'"),
    ("Neutron::Subnet", "network: a, network_id: b, cidr: 10.0.0.0/8", "its old name 'network_id'"),
    ("Neutron::Subnet", "network: a, cidr: 10.0.0.0", "a range of addresses"),
    ("Neutron::Subnet", "network: a, cidr: 10.0.0.0/8, gateway_ip: first", "an IP address"),
    ("Neutron::Subnet", "network: a, cidr: 10.0.0.0/8, ipv6_ra_mode: slaac", "need 'ip_version' 6"),
    ("Neutron::Port", "network: a, replacement_policy: REPLACE_ALWAYS", "'replacement_policy'"),
    ("Neutron::Port", "network: a, mac_address: 'fa:16'", "a MAC address"),
    ("Neutron::Port", "network: a, fixed_ips: [{subnets: a}]", "no property 'fixed_ips.0.subnets'"),
    ("Neutron::RouterInterface", "router: a, subnet: b, port_id: c", "either 'subnet' or 'port'"),
    ("Neutron::FloatingIP", "floating_network: a, fixed_ip_address: 10.0.0.1", "needs 'port_id'"),
    ("Neutron::SecurityGroup", "name: default", "keeps the name 'default'"),
    ("Neutron::SecurityGroup", f"description: {'x' * 207}", "at most 206"),
    ("Neutron::SecurityGroup", "rules: [{remote_group_id: a}]", "needs 'remote_mode: remote_group_id'"),
    ("Neutron::SecurityGroup", "rules: [{protocol: tpc}]", "a number up to 255"),
    ("Neutron::SecurityGroupRule", "security_group: a, port_range_min: 2, port_range_max: 1", "is above"),
    ("Octavia::Listener", "loadbalancer: a, protocol: TERMINATED_HTTPS, protocol_port: 1", "container_ref"),
    ("Octavia::Pool", "protocol: TCP, lb_algorithm: SOURCE_IP", "'listener' or 'loadbalancer'"),
]


@pytest.mark.parametrize(("kind", "properties", "said"), REFUSED, ids=[said for *_, said in REFUSED])
def test_a_wrong_property_is_refused_with_its_line(kind, properties, said):
    (problem,) = problems(f"resources:\n  r: {{type: 'OS::{kind}', properties: {{{properties}}}}}")
    assert (said in problem.message, problem.line) == (True, 3), problem


@pytest.mark.parametrize(
    ("given", "kept"), [({}, "auto"), ({"gateway_ip": None}, ""), ({"gateway_ip": "~"}, "")]
)
def test_a_null_gateway_is_none_and_stays_so_once_stored(given, kept):
    model = load_catalog()["OS::Neutron::Subnet"].Properties
    stored = model.model_validate({"network": "a", "cidr": "10.0.0.0/8"} | given).model_dump()
    assert model.model_validate(stored).gateway_ip == kept


@pytest.mark.parametrize("name", [*neutron.MODULES, *octavia.MODULES])
def test_holdings_can_be_told_in_a_plan(name):
    kind = load_catalog()[name]
    for unknown in (UNKNOWN, [UNKNOWN], [{"ip_address": UNKNOWN, "port": UNKNOWN}]):
        held = kind.holdings(dict.fromkeys(kind.Properties.model_fields, unknown))
        assert all(isinstance(each, str) for each in held)


def test_the_tables_of_custom_constraints_agree():
    assert MADE_BY.keys() <= FINDERS.keys() <= CLOUD_FORMATS
    assert set().union(*MADE_BY.values()) <= load_catalog().keys()
