from collections.abc import Mapping, Set
from typing import Annotated, Any, Literal

from pydantic import Field

from stackroll_workers.openstack.collection import Collection
from stackroll_workers.openstack.fields import Sent
from stackroll_workers.openstack.neutron.common import Owner, holdings_of
from stackroll_workers.openstack.octavia.common import POOLS, OctaviaObject
from stackroll_workers.property_types import Boolean, Integer, String
from stackroll_workers.resource_type import ForcesReplacement, PropertyModel

Method = Literal["GET", "HEAD", "POST", "PUT", "DELETE", "TRACE", "OPTIONS", "CONNECT", "PATCH"]
Retries = Annotated[Integer, Field(ge=1, le=10)]


class MonitorProperties(PropertyModel):
    pool: Annotated[String, ForcesReplacement, Sent("pool_id", id_in=POOLS)]
    """The pool's name or id."""
    type: Annotated[Literal["PING", "TCP", "HTTP", "HTTPS", "UDP-CONNECT"], ForcesReplacement]
    """How a member is probed."""
    delay: Annotated[Integer, Field(ge=0)]
    """The seconds between probes."""
    timeout: Annotated[Integer, Field(ge=0)]
    """The seconds that a probe may take."""
    max_retries: Retries
    """The good probes that bring a member back."""
    max_retries_down: Retries | None = None
    """The bad probes that take a member out. By default, 3."""
    http_method: Method | None = None
    """By default, GET."""
    url_path: String | None = None
    """By default, `/`."""
    expected_codes: String | None = None
    """The statuses of a healthy member, such as `200,202` or `200-204`. By default, 200."""
    admin_state_up: Boolean = True
    """Whether it probes."""
    tenant_id: Owner = None


class HealthMonitor(OctaviaObject[MonitorProperties]):
    """Probes a pool's members, so that only healthy ones get traffic."""

    name = "OS::Octavia::HealthMonitor"
    Properties = MonitorProperties
    collection = Collection("load_balancer", "lbaas/healthmonitors", "healthmonitor")
    attributes = {"pools": "Its pool, as a list of maps with `id`."}

    @classmethod
    def holdings(cls, properties: Mapping[str, Any]) -> Set[str]:
        return holdings_of(pool=properties.get("pool"))
