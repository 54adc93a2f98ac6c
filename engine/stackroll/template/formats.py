"""What `custom_constraint` can name."""

import ipaddress
import json
import re
from collections.abc import Callable
from datetime import datetime

from stackroll.template.confined import Confined

Format = Callable[[str, Confined], bool]

_MAC = re.compile(
    r"X{1,2}([:-])X{1,2}(\1X{1,2}){4}|X{1,4}([:.-])X{1,4}\3X{1,4}|X{5,6}[:-]X{5,6}|X{11,12}".replace(
        "X", "[0-9a-fA-F]"
    )
)
_DNS_LABEL = re.compile(r"(?!-)[a-z0-9-]{1,63}(?<!-)")
_CRON_WORDS = ("@yearly", "@annually", "@monthly", "@weekly", "@daily", "@midnight", "@hourly")
_CRON_TERM = re.compile(r"(?:[*?]|l|l?(\w{1,4}?)w?(?:-(\w{1,4}))?)(?:/0*[1-9]\d*|#[1-5])?", re.ASCII)
_CRON_FIELDS = (
    (range(60), ""),
    (range(24), ""),
    (range(1, 32), ""),
    (range(1, 13), "jan feb mar apr may jun jul aug sep oct nov dec"),
    (range(8), "sun mon tue wed thu fri sat"),
    (range(60), ""),
    (range(1970, 2100), ""),
)


def _parsed_by(parse: Callable[[str], object], *, or_empty: bool = False) -> Format:
    def fits(text: str, confined: Confined) -> bool:
        try:
            parse(text)
        except (ValueError, RecursionError):
            return or_empty and not text
        return True

    return fits


def _address(text: str) -> object:
    if "%" in text:  # A zone means something on one machine only.
        raise ValueError
    return ipaddress.ip_address(text)


def _cidr(text: str) -> object:
    address, _, prefix = text.partition("/")
    return ipaddress.ip_network(f"{_address(address)}/{int(prefix)}", strict=False)


def _time(text: str) -> object:
    """A year, or a year and a month, is a time too."""
    return datetime.fromisoformat(f"{text}-01-01"[:10] if len(text) in (4, 7) else text)


def _dns_name(text: str, confined: Confined) -> bool:
    name = text.removesuffix(".")
    labels = name.split(".")
    numeric_top = name != text and len(labels) > 1 and labels[-1].isdecimal()
    return not text or (len(name) <= 255 and all(map(_DNS_LABEL.fullmatch, labels)) and not numeric_top)


def _cron(text: str, confined: Confined) -> bool:
    fields = text.lower().split()
    if not text or text.lower() in _CRON_WORDS:
        return True
    return 5 <= len(fields) <= len(_CRON_FIELDS) and all(
        _cron_term(term, numbers, names.split())
        for field, (numbers, names) in zip(fields, _CRON_FIELDS, strict=False)
        for term in field.split(",")
    )


def _cron_term(term: str, numbers: range, names: list[str]) -> bool:
    found = _CRON_TERM.fullmatch(term)
    return found is not None and all(
        int(end) in numbers if end.isdecimal() else end in names for end in found.groups() if end
    )


FORMATS: dict[str, Format] = {
    "ip_addr": _parsed_by(_address),
    "net_cidr": _parsed_by(_cidr),
    "ip_or_cidr": _parsed_by(lambda text: _cidr(text) if "/" in text else _address(text)),
    "mac_addr": lambda text, _: bool(_MAC.fullmatch(text)),
    "dns_name": _dns_name,
    "rel_dns_name": lambda text, _: not text.endswith(".") and len(text) <= 252 and _dns_name(text, _),
    "dns_domain": lambda text, _: not text or (text.endswith(".") and _dns_name(text, _)),
    "iso_8601": _parsed_by(_time),
    # Only its form: a template that is valid today must still be valid for a rollback tomorrow.
    "expiration": _parsed_by(lambda text: _time(text.strip()), or_empty=True),
    "cron_expression": _cron,
    "timezone": lambda text, confined: not text or bool(confined.run("timezone", text)),
    "json_string": _parsed_by(json.loads, or_empty=True),
}

_CLOUD = {
    "barbican": "container secret",
    "blazar": "reservation",
    "cinder": "backup qos_specs snapshot volume vtype",
    "designate": "zone",
    "glance": "image",
    "ironic": "node portgroup",
    "keystone": "domain group project region role service user",
    "magnum": "cluster_template",
    "manila": "share_network share_snapshot share_type",
    "mistral": "workflow",
    "neutron": "address_scope flow_classifier network port port_pair port_pair_group qos_policy router "
    "security_group segment subnet subnetpool",
    "neutron.lbaas": "listener loadbalancer pool provider",
    "neutron.taas": "tap_flow tap_service",
    "nova": "flavor host keypair network server",
    "octavia": "availabilityzone availabilityzoneprofile flavor flavorprofile l7policy listener "
    "loadbalancer pool",
    "trove": "flavor",
    "zaqar": "queue",
}
CLOUD_FORMATS = frozenset(
    {f"{service}.{kind}" for service, kinds in _CLOUD.items() for kind in kinds.split()} | {"test_constr"}
)
