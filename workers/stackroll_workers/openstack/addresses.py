"""Property types for networking. Each is stored as the services write it, so that no spelling is drift."""

import ipaddress
import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from stackroll_workers.property_types import Integer, String


def plain_address(text: str) -> str:
    try:
        return str(ipaddress.ip_address(text))
    except ValueError:
        raise ValueError("it should be an IP address") from None


def _cidr(text: str) -> str:
    try:
        if "/" in text:
            return str(ipaddress.ip_interface(text))
    except ValueError:
        pass
    raise ValueError("it should be a range of addresses, such as 10.0.0.0/24")


def _mac(text: str) -> str:
    digits = re.sub(r"[:.-]", "", text.lower())
    if not re.fullmatch(r"[0-9a-f]{12}", digits):
        raise ValueError("it should be a MAC address")
    return ":".join(re.findall("..", digits))


def _unless_blank(value: Any) -> Any:
    return None if value == "" else value


Blank = BeforeValidator(_unless_blank)
"""Marks an optional property for which empty text, the usual default of a parameter, means none."""
Address = Annotated[String, AfterValidator(plain_address)]
Cidr = Annotated[String, AfterValidator(_cidr)]
AddressOrCidr = Annotated[
    String, AfterValidator(lambda text: _cidr(text) if "/" in text else plain_address(text))
]
Mac = Annotated[String, AfterValidator(_mac)]
DnsName = Annotated[String, AfterValidator(str.lower)]
PortNumber = Annotated[Integer, Field(ge=1, le=65535)]
