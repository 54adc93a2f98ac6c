from collections.abc import Mapping, Set
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from stackroll_workers.openstack.addresses import Address, Blank, PortNumber
from stackroll_workers.openstack.client import Cloud, Json
from stackroll_workers.openstack.collection import SUBNETS, Collection
from stackroll_workers.openstack.fields import NotSent, Sent
from stackroll_workers.openstack.neutron.common import holdings_of
from stackroll_workers.openstack.octavia.common import (
    LISTENERS,
    LOAD_BALANCERS,
    POOLS,
    OctaviaObject,
    Protocol,
)
from stackroll_workers.property_types import Boolean, Integer, String
from stackroll_workers.resource_type import Context, ForcesReplacement, PropertyModel


class Persistence(PropertyModel):
    type: Literal["SOURCE_IP", "HTTP_COOKIE", "APP_COOKIE"]
    """What a client is known by."""
    cookie_name: Annotated[String | None, Blank] = None
    """The application's cookie, for `APP_COOKIE`."""

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if bool(self.cookie_name) != (self.type == "APP_COOKIE"):
            raise ValueError("'cookie_name' goes with the type APP_COOKIE, and with no other")
        return self


class PoolProperties(PropertyModel):
    listener: Annotated[String | None, Blank, ForcesReplacement, Sent("listener_id", id_in=LISTENERS)] = None
    """The name or id of the listener whose traffic it gets. Give this, `loadbalancer` or both."""
    loadbalancer: Annotated[
        String | None, Blank, ForcesReplacement, Sent("loadbalancer_id", id_in=LOAD_BALANCERS)
    ] = None
    """The load balancer's name or id."""
    protocol: Annotated[Protocol, ForcesReplacement]
    """What its members speak."""
    lb_algorithm: Literal["ROUND_ROBIN", "LEAST_CONNECTIONS", "SOURCE_IP", "SOURCE_IP_PORT"]
    """How a member is chosen."""
    session_persistence: Persistence | None = None
    """Keeps a client with one member."""
    tls_enabled: Boolean = False
    """Whether it speaks TLS to its members."""
    name: String | None = None
    """By default, one made from the stack's and the resource's."""
    description: String = ""
    """What it is for."""
    admin_state_up: Boolean = True
    """Whether it takes traffic."""

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if not (self.listener or self.loadbalancer):
            raise ValueError("it needs 'listener' or 'loadbalancer'")
        return self


class Pool(OctaviaObject[PoolProperties]):
    """The members that share a listener's traffic."""

    name = "OS::Octavia::Pool"
    Properties = PoolProperties
    collection = POOLS
    attributes = {
        "listeners": "Its listeners, as a list of maps with `id`.",
        "members": "The members that it had when it was last created or updated.",
        "healthmonitor_id": "The monitor that it had then.",
    }

    @classmethod
    def holdings(cls, properties: Mapping[str, Any]) -> Set[str]:
        return holdings_of(listener=properties.get("listener"))


class MemberProperties(PropertyModel):
    pool: Annotated[String, ForcesReplacement, NotSent]
    """The pool's name or id."""
    address: Annotated[Address, ForcesReplacement]
    """Where it serves."""
    protocol_port: Annotated[PortNumber, ForcesReplacement]
    """The port that it serves on."""
    subnet: Annotated[String | None, Blank, ForcesReplacement, Sent("subnet_id", id_in=SUBNETS)] = None
    """The name or id of the subnet through which it is reached. By default, the load balancer's."""
    weight: Annotated[Integer, Field(ge=0, le=256)] = 1
    """Its share of the traffic. With 0 it gets no new connections."""
    admin_state_up: Boolean = True
    """Whether it takes traffic."""
    monitor_address: Annotated[Address | None, Blank, ForcesReplacement] = None
    """Where its health is checked, if not at `address`."""
    monitor_port: Annotated[PortNumber | None, Blank, ForcesReplacement] = None
    """The port on which its health is checked, if not `protocol_port`."""
    tags: list[String] | None = None
    """Its tags."""


class PoolMember(OctaviaObject[MemberProperties]):
    """A server in a pool."""

    name = "OS::Octavia::PoolMember"
    Properties = MemberProperties
    collection = Collection("load_balancer", "lbaas/pools/{}/members", "member")
    attributes = {"address": "Where it serves.", "pool_id": "The id of its pool."}

    @classmethod
    def holdings(cls, properties: Mapping[str, Any]) -> Set[str]:
        return {" ".join(str(properties.get(name)) for name in ("pool", "address", "protocol_port"))}

    @classmethod
    def respelled(cls, new: Mapping[str, Any], attributes: Mapping[str, Any]) -> Set[str]:
        has_pool = "pool_id" in attributes and attributes["pool_id"] == new.get("pool")
        return super().respelled(new, attributes) | ({"pool"} if has_pool else set())

    async def home(self, cloud: Cloud, properties: MemberProperties) -> Collection:
        return self.collection.within(await POOLS.id_of(cloud, properties.pool))

    async def attributes_of(self, cloud: Cloud, ctx: Context, want: MemberProperties, found: Json) -> Json:
        return {"address": found["address"], "pool_id": await POOLS.id_of(cloud, want.pool)}
