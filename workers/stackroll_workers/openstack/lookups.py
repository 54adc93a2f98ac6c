"""How to find what each custom constraint names."""

from collections.abc import Awaitable, Callable

from stackroll_workers.openstack import collection
from stackroll_workers.openstack.cinder.volume import BACKUPS
from stackroll_workers.openstack.client import Cloud, Json
from stackroll_workers.openstack.errors import NotFound
from stackroll_workers.openstack.neutron import common as neutron
from stackroll_workers.openstack.octavia import common as octavia


async def _key_pair(cloud: Cloud, name: str) -> Json:
    try:
        return await cloud.compute.get("os-keypairs", name)
    except NotFound:
        raise NotFound(f"the user has no key pair {name!r}") from None


FINDERS: dict[str, Callable[[Cloud, str], Awaitable[Json]]] = {
    "cinder.backup": BACKUPS.find,
    "cinder.snapshot": collection.SNAPSHOTS.find,
    "cinder.volume": collection.VOLUMES.find,
    "cinder.vtype": collection.VOLUME_TYPES.find,
    "glance.image": collection.IMAGES.find,
    "keystone.project": collection.PROJECTS.find,
    "keystone.user": collection.USERS.find,
    "neutron.network": collection.NETWORKS.find,
    "neutron.port": collection.PORTS.find,
    "neutron.qos_policy": collection.QOS_POLICIES.find,
    "neutron.router": neutron.ROUTERS.find,
    "neutron.security_group": collection.SECURITY_GROUPS.find,
    "neutron.segment": neutron.SEGMENTS.find,
    "neutron.subnet": collection.SUBNETS.find,
    "neutron.subnetpool": neutron.SUBNET_POOLS.find,
    "nova.flavor": collection.FLAVORS.find,
    "nova.keypair": _key_pair,
    "nova.network": collection.NETWORKS.find,
    "nova.server": collection.SERVERS.find,
    "octavia.flavor": octavia.FLAVORS.find,
    "octavia.listener": octavia.LISTENERS.find,
    "octavia.loadbalancer": octavia.LOAD_BALANCERS.find,
    "octavia.pool": octavia.POOLS.find,
}
