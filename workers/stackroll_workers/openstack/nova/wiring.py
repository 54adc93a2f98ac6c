"""A server's ports. Nova makes those that it can; the others are made here and carry the server's key."""

from collections.abc import Sequence
from contextlib import suppress

from stackroll_workers.openstack import fields
from stackroll_workers.openstack.client import Cloud, Json
from stackroll_workers.openstack.collection import FLOATING_IPS, NETWORKS, NOVA, PORTS, SECURITY_GROUPS
from stackroll_workers.openstack.errors import NotFound
from stackroll_workers.openstack.marks import InText, default_name
from stackroll_workers.openstack.neutron.port_extras import PortExtras, detach
from stackroll_workers.openstack.nova.interfaces import Interface, pair_up
from stackroll_workers.openstack.nova.server_properties import ServerProperties
from stackroll_workers.resource_type import Context, PermanentError

_MARK = InText("description")
_CLEARABLE = ("allowed_address_pairs", "qos_policy_id")


class Wiring:
    def __init__(self, cloud: Cloud, ctx: Context, want: ServerProperties) -> None:
        self._cloud, self._ctx, self._want = cloud, ctx, want
        self._listed = [interface for interface in want.networks if not interface.allocate_network]

    async def request(self) -> Json:
        """The part of a request to create the server that says what it is connected to."""
        groups = {"security_groups": [{"name": group} for group in await self._group_ids()]}
        groups = groups if self._want.security_groups else {}
        if not self._want.networks:  # Unasked, Nova must not make a network that nobody will delete.
            return {"networks": "auto", **groups} if await self._usable_networks() else {"networks": "none"}
        if how := self._want.networks[0].allocate_network:
            return {"networks": how, **groups}
        interfaces, entries = await self._wanted(), []
        ours = [interface for interface in interfaces if _is_beyond_nova(interface)]
        earlier = iter(pair_up(ours, await self._own_ports() if ours else ()))
        for interface in interfaces:
            if _is_beyond_nova(interface):
                entry = {"port": (next(earlier) or await self._make_port(interface))["id"]}
            else:
                entry = {"port": interface.port} if interface.port else {"uuid": interface.network}
                entry["fixed_ip"] = interface.fixed_ip
            entries.append({key: value for key, value in {**entry, "tag": interface.tag}.items() if value})
        return {"networks": entries, **groups}

    async def finish(self, server_id: str) -> None:
        """Once the server has its ports: lead floating IPs to them, and drop what lost attempts made."""
        if any(interface.floating_ip for interface in self._listed):
            interfaces = await self._wanted()
            await self._lead_floating_ips(interfaces, pair_up(interfaces, await self._ports_of(server_id)))
        if self._ctx.task.earlier_hosts and any(map(_is_beyond_nova, self._listed)):
            await self._delete([port for port in await self._own_ports() if port["device_id"] != server_id])

    async def connected(self, server_id: str) -> list[Interface] | None:
        """The interfaces that the server has, or None if it lacks none."""
        known = await self._resolvable(self._listed)
        ports = pair_up(list(known.values()), await self._ports_of(server_id)) if known else []
        present = [self._listed[index] for index, port in zip(known, ports, strict=True) if port]
        return None if len(present) == len(self._listed) else present

    async def rewire(self, server_id: str, have: Sequence[Interface]) -> None:
        """Interfaces that stay keep their ports, and ports that others attached are left alone."""
        attached, own = await self._ports_of(server_id), await self._own_ports()
        old = list((await self._resolvable([item for item in have if not item.allocate_network])).values())
        new = await self._wanted() if self._listed else await self._automatic()
        before = list(zip(old, pair_up(old, attached), strict=True))
        named = {interface.port for interface in old} - {interface.port for interface in new}
        spare = [port for port in own if not port["device_id"]]
        after = _keeping(before, new, [port for port in (*attached, *spare) if port["id"] not in named])

        ours = [*own, *(port for _, port in before if port)] if old else [*own, *attached]
        for interface, port in before:
            if port and interface.floating_ip not in (None, *(other.floating_ip for other in new)):
                await self._release(interface, port["id"])
        for port in attached:
            if port in ours and port not in after:
                await detach(self._cloud, server_id, port["id"])
        await self._delete([port for port in own if port not in after])

        for index, (interface, port) in enumerate(zip(new, after, strict=True)):
            if port and not interface.port:
                await self._adjust(port, next((item for item, its in before if its == port), None), interface)
            port = after[index] = port or (
                {"id": interface.port} if interface.port else await self._make_port(interface)
            )
            if port not in attached:
                await self._attach(server_id, port["id"], interface.tag)
        await self._lead_floating_ips(new, after)

    async def remove(self) -> None:
        """What is left once the server is gone."""
        await self._delete(await self._own_ports())
        for interface in self._listed:
            if interface.port and interface.floating_ip:
                with suppress(NotFound):
                    await self._release(interface, await PORTS.id_of(self._cloud, interface.port))

    async def _wanted(self) -> list[Interface]:
        return [await interface.by_ids(self._cloud) for interface in self._listed]

    async def _resolvable(self, interfaces: Sequence[Interface]) -> dict[int, Interface]:
        """By position, without those whose network or port is gone."""
        known = {}
        for index, interface in enumerate(interfaces):
            with suppress(NotFound):
                known[index] = await interface.by_ids(self._cloud)
        return known

    async def _automatic(self) -> list[Interface]:
        if any(interface.allocate_network == "none" for interface in self._want.networks):
            return []
        networks = await self._usable_networks()
        if len(networks) > 1:
            raise PermanentError("the project has more than one network, so `networks` must name one")
        if self._want.networks and not networks:
            made = await self._cloud.network.get("auto-allocated-topology", self._cloud.login.project_id)
            networks = {made["auto_allocated_topology"]["id"]}
        return [Interface(network=network) for network in networks]

    async def _usable_networks(self) -> set[str]:
        own = await NETWORKS.list(self._cloud, project_id=self._cloud.login.project_id, admin_state_up=True)
        return {network["id"] for network in own + await NETWORKS.list(self._cloud, shared=True)}

    async def _group_ids(self) -> list[str]:
        return [await SECURITY_GROUPS.id_of(self._cloud, group) for group in self._want.security_groups]

    async def _ports_of(self, server_id: str) -> list[Json]:
        return await PORTS.list(self._cloud, device_id=server_id)

    async def _own_ports(self) -> list[Json]:
        listed = await PORTS.list(self._cloud, **_MARK.query(None, self._ctx.key))
        return [port for port in listed if _MARK.is_on(port, self._ctx.key)]

    async def _make_port(self, interface: Interface) -> Json:
        body: Json = {"network_id": interface.network, "name": default_name(self._ctx)}
        extras = interface.port_extra_properties or PortExtras()
        if interface.address or extras.no_fixed_ips:
            body["fixed_ips"] = [] if extras.no_fixed_ips else [interface.address]
        if self._want.security_groups:
            body["security_groups"] = await self._group_ids()
        marked = {_MARK.field: _MARK.added(None, self._ctx.key)}
        return await PORTS.create(self._cloud, body | await extras.body(self._cloud) | marked)

    async def _adjust(self, port: Json, old: Interface | None, new: Interface) -> None:
        have, want = ((item and item.port_extra_properties) or PortExtras() for item in (old, new))
        if have != want:
            undone = {key: value for key, value in fields.cleared(have, want).items() if key in _CLEARABLE}
            body: Json = (
                undone | await want.body(self._cloud) | ({"fixed_ips": []} if want.no_fixed_ips else {})
            )
            await PORTS.update(self._cloud, port["id"], {k: v for k, v in body.items() if port.get(k) != v})

    async def _delete(self, ports: Sequence[Json]) -> None:
        for port in ports:
            await PORTS.delete(self._cloud, port["id"])

    async def _attach(self, server_id: str, port_id: str, tag: str | None) -> None:
        body = {"interfaceAttachment": {"port_id": port_id, **({"tag": tag} if tag else {})}}
        await self._cloud.compute.post("servers", server_id, "os-interface", body=body, version=NOVA)

    async def _lead_floating_ips(self, interfaces: Sequence[Interface], ports: Sequence[Json | None]) -> None:
        for interface, port in zip(interfaces, ports, strict=True):
            if interface.floating_ip and port:
                address = {"fixed_ip_address": interface.fixed_ip} if interface.fixed_ip else {}
                await FLOATING_IPS.update(
                    self._cloud, interface.floating_ip, {"port_id": port["id"], **address}
                )

    async def _release(self, interface: Interface, port_id: str) -> None:
        """Unless the floating IP has been led elsewhere since."""
        for found in await FLOATING_IPS.list(self._cloud, port_id=port_id):
            if found["id"] == interface.floating_ip:
                await FLOATING_IPS.update(self._cloud, found["id"], {"port_id": None})


def _is_beyond_nova(interface: Interface) -> bool:
    return not interface.port and bool(interface.subnet or interface.port_extra_properties)


def _keeping(
    before: Sequence[tuple[Interface, Json | None]], new: Sequence[Interface], ports: Sequence[Json]
) -> list[Json | None]:
    """An interface that has not changed keeps its own port, though another might suit it as well."""
    unclaimed = [(interface, port) for interface, port in before if port]
    kept: dict[int, Json] = {}
    for index, interface in enumerate(new):
        if same := next((pair for pair in unclaimed if pair[0] == interface), None):
            unclaimed.remove(same)
            kept[index] = same[1]
    changed = [interface for index, interface in enumerate(new) if index not in kept]
    others = iter(pair_up(changed, [port for port in ports if port not in kept.values()]))
    return [kept.get(index) or next(others) for index in range(len(new))]
