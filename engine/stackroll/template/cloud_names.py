"""The values that a custom constraint says a cloud must have. The service asks it before a job is taken."""

from collections.abc import Iterator
from dataclasses import dataclass

from stackroll.template.constraints import Custom
from stackroll.template.document import Place
from stackroll.template.formats import CLOUD_FORMATS
from stackroll.template.parameters import Parameter
from stackroll_schemas.values import Value, is_unknown, marks, reveal

MADE_BY = {
    "cinder.volume": {"OS::Cinder::Volume"},
    "cinder.vtype": {"OS::Cinder::VolumeType"},
    "neutron.network": {"OS::Neutron::Net", "OS::Neutron::ProviderNet"},
    "neutron.port": {"OS::Neutron::Port"},
    "neutron.qos_policy": {"OS::Neutron::QoSPolicy"},
    "neutron.router": {"OS::Neutron::Router"},
    "neutron.security_group": {"OS::Neutron::SecurityGroup"},
    "neutron.subnet": {"OS::Neutron::Subnet"},
    "nova.flavor": {"OS::Nova::Flavor"},
    "nova.keypair": {"OS::Nova::KeyPair"},
    "nova.server": {"OS::Nova::Server"},
    "octavia.listener": {"OS::Octavia::Listener"},
    "octavia.loadbalancer": {"OS::Octavia::LoadBalancer"},
    "octavia.pool": {"OS::Octavia::Pool"},
}


@dataclass(frozen=True, slots=True)
class CloudName:
    constraint: Custom
    text: str
    parameter: str
    place: Place
    secret: bool
    nested: bool

    def may_be_made(self, types: set[str]) -> bool:
        """A nested template can be given the name of something that the stack itself makes first."""
        return self.nested and not types.isdisjoint(MADE_BY.get(self.constraint.name, ()))


def cloud_names(parameter: Parameter, value: Value, place: Place, *, nested: bool) -> Iterator[CloudName]:
    """Empty text names nothing."""
    for constraint in parameter.constraints:
        if isinstance(constraint, Custom) and constraint.name in CLOUD_FORMATS and not is_unknown(value):
            plain, secret = reveal(value), bool(marks(value))
            for text in filter(None, map(str, plain if isinstance(plain, list) else [plain])):
                yield CloudName(constraint, text, parameter.name, place, secret, nested)
