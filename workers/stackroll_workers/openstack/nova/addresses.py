"""A server's addresses as Heat gives them. Nova's own view lags behind Neutron's, and names no port."""

import asyncio
import ipaddress

from stackroll_workers.openstack.client import Cloud, Json
from stackroll_workers.openstack.collection import FLOATING_IPS, NETWORKS, PORTS, SUBNETS

_MAC = "OS-EXT-IPS-MAC:mac_addr"


async def addresses_of(cloud: Cloud, server: Json) -> dict[str, list[Json]]:
    """Under the name of each network and again under its id, in the order of the server's interfaces."""
    ports = await PORTS.list(cloud, device_id=server["id"])
    if not ports:
        return {}
    macs = [entry[_MAC] for entries in server["addresses"].values() for entry in entries]
    ports.sort(key=lambda port: [*macs, port["mac_address"]].index(port["mac_address"]))
    network_ids = sorted({port["network_id"] for port in ports})
    networks, subnets, floating_ips = await asyncio.gather(
        NETWORKS.list(cloud, id=network_ids),
        SUBNETS.list(cloud, network_id=network_ids),
        FLOATING_IPS.list(cloud, port_id=[port["id"] for port in ports]),
    )
    by_id = {item["id"]: item for item in networks + subnets}
    addresses: dict[str, list[Json]] = {}
    for port in ports:
        network = by_id.get(port["network_id"], {})
        details = {
            "port": port["id"],
            "network": network,
            "subnets": [
                by_id[fixed["subnet_id"]] for fixed in port["fixed_ips"] if fixed["subnet_id"] in by_id
            ],
        }
        entries = [_entry(fixed["ip_address"], "fixed", port) | details for fixed in port["fixed_ips"]]
        floating = (item["floating_ip_address"] for item in floating_ips if item["port_id"] == port["id"])
        entries += [_entry(address, "floating", port) | {"port": None} for address in floating]
        for key in filter(None, (network.get("name"), port["network_id"])):
            addresses.setdefault(key, []).extend(entries)
    return addresses


def _entry(address: str, kind: str, port: Json) -> Json:
    version = ipaddress.ip_address(address).version
    return {"addr": address, "version": version, _MAC: port["mac_address"], "OS-EXT-IPS:type": kind}
