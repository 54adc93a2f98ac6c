"""Neutron's types, and the module of each."""

MODULES = {
    "OS::Neutron::FloatingIP": "floating_ips",
    "OS::Neutron::FloatingIPAssociation": "floating_ips",
    "OS::Neutron::Net": "networks",
    "OS::Neutron::Port": "port",
    "OS::Neutron::ProviderNet": "networks",
    "OS::Neutron::QoSBandwidthLimitRule": "qos",
    "OS::Neutron::QoSPolicy": "qos",
    "OS::Neutron::Router": "router",
    "OS::Neutron::RouterGateway": "router_links",
    "OS::Neutron::RouterInterface": "router_links",
    "OS::Neutron::SecurityGroup": "security_group",
    "OS::Neutron::SecurityGroupRule": "security_rules",
    "OS::Neutron::Subnet": "subnet",
    "OS::Neutron::Trunk": "trunk",
}
