"""A server's ports. Nova makes those that it can; the others are made here and carry the server's key."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from stackroll_workers.openstack.claims import TagClaim
from stackroll_workers.openstack.client import Cloud, Json
from stackroll_workers.openstack.collection import FLOATING_IPS, NETWORKS, NOVA, PORTS, SECURITY_GROUPS
from stackroll_workers.openstack.errors import NotFound
from stackroll_workers.openstack.neutron.port import Port, PortProperties
from stackroll_workers.openstack.neutron.port_extras import PortExtras, detach
from stackroll_workers.openstack.nova.interfaces import Interface, pair_up
from stackroll_workers.openstack.nova.server_properties import ServerProperties
from stackroll_workers.resource_type import Context, PermanentError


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
                entry = {"port": (next(earlier) or await self._port_for(interface))["id"]}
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
        if any(map(_is_beyond_nova, self._listed)):
            await self._delete([port for port in await self._own_ports() if port["device_id"] != server_id])

    async def adopt(self, server_id: str) -> None:
        """Mark the ports and links that were made for the server, and that Nova would not delete with it."""
        interfaces = list((await self._resolvable(self._listed)).values())
        for interface, port in zip(
            interfaces, pair_up(interfaces, await self._ports_of(server_id)), strict=True
        ):
            if port and _is_beyond_nova(interface):
                await PORTS.update(self._cloud, port["id"], Port().marked(self._ctx, {}))
            if port and interface.floating_ip and await self._leads(interface.floating_ip, port["id"]):
                await self._claim(interface.floating_ip).stake()

    async def connected(self, server_id: str) -> list[Interface] | None:
        """The interfaces that the server has, or None if it lacks none."""
        known = await self._resolvable(self._listed)
        ports = pair_up(list(known.values()), await self._ports_of(server_id)) if known else []
        present = [self._listed[index] for index, port in zip(known, ports, strict=True) if port]
        return None if len(present) == len(self._listed) else present or [Interface(allocate_network="none")]

    async def rewire(self, server_id: str, have: Sequence[Interface]) -> None:
        """Interfaces that stay keep their ports, and ports that others attached are left alone."""
        attached, own = await self._ports_of(server_id), await self._own_ports()
        attached.sort(
            key=lambda port: (port not in own, port["created_at"])
        )  # A stranger's is the last choice.
        old = list((await self._resolvable([item for item in have if not item.allocate_network])).values())
        new = await self._wanted() if self._listed else await self._automatic()
        before = [(item, port) for item, port in zip(old, pair_up(old, attached), strict=True) if port]
        was_automatic = all(item.allocate_network == "auto" for item in have)
        made = [*own, *(attached if was_automatic else (port for item, port in before if not item.port))]
        given = [port for port in attached if port["id"] in {item.port for item in new}]
        after = _keeping(before, new, {port["id"]: port for port in (*given, *made)}.values())

        for interface, port in before:
            if interface.floating_ip and interface.floating_ip not in (other.floating_ip for other in new):
                await self._release(interface.floating_ip, port["id"])
        for port in attached:
            if port not in after and port in (*made, *(port for _, port in before)):
                await detach(self._cloud, server_id, port["id"])
        await self._delete([port for port in own if port not in after])

        was = {port["id"]: interface for interface, port in before}
        for index, (interface, kept) in enumerate(zip(new, after, strict=True)):
            if kept and not interface.port:
                await self._adjust(kept, was.get(kept["id"]), interface)
            if kept not in attached:
                port = after[index] = kept or await self._port_for(interface)
                await self._attach(server_id, port["id"], interface.tag)
        await self._lead_floating_ips(new, after)

    async def remove(self) -> None:
        """What is left once the server is gone."""
        await self._delete(await self._own_ports())
        for interface in self._listed:
            if not interface.floating_ip:
                continue
            if interface.port:
                with suppress(NotFound):
                    await self._release(interface.floating_ip, await PORTS.id_of(self._cloud, interface.port))
            await self._claim(interface.floating_ip).drop()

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
        """Those that were made here come first, as do their interfaces when ports are chosen."""
        ports = await PORTS.list(self._cloud, device_id=server_id)
        return sorted(ports, key=lambda port: not Port.mark.is_on(port, self._ctx.key))

    async def _own_ports(self) -> list[Json]:
        return await Port().made_earlier(self._cloud, self._ctx, PortProperties(network="any"))

    async def _port_for(self, interface: Interface) -> Json:
        if interface.port:
            return {"id": interface.port}
        return await Port().make(self._cloud, self._ctx, interface.as_port(self._want.security_groups))

    async def _adjust(self, port: Json, old: Interface | None, new: Interface) -> None:
        have, want = (
            item.as_port(self._want.security_groups) for item in (old or Interface(network="any"), new)
        )
        if changed := {
            name for name in PortExtras.model_fields if getattr(have, name) != getattr(want, name)
        }:
            await Port().alter(self._cloud, self._ctx, have, want, port, changed)

    async def _delete(self, ports: Sequence[Json]) -> None:
        for port in ports:
            await PORTS.delete(self._cloud, port["id"])

    async def _attach(self, server_id: str, port_id: str, tag: str | None) -> None:
        body = {"interfaceAttachment": {"port_id": port_id, **({"tag": tag} if tag else {})}}
        await self._cloud.compute.post("servers", server_id, "os-interface", body=body, version=NOVA)

    async def _lead_floating_ips(self, interfaces: Sequence[Interface], ports: Sequence[Json | None]) -> None:
        for interface, port in zip(interfaces, ports, strict=True):
            if interface.floating_ip and port:
                source = await FLOATING_IPS.get(self._cloud, interface.floating_ip)
                if source.get("port_id") != port["id"]:
                    await self._claim(interface.floating_ip).stake()
                address = {"fixed_ip_address": interface.fixed_ip} if interface.fixed_ip else {}
                await FLOATING_IPS.update(
                    self._cloud, interface.floating_ip, {"port_id": port["id"], **address}
                )

    async def _release(self, floating_ip: str, port_id: str) -> None:
        """Unless it led to the port before the server came, or has been led elsewhere since."""
        claim = self._claim(floating_ip)
        if await claim.is_staked() and await self._leads(floating_ip, port_id):
            await FLOATING_IPS.update(self._cloud, floating_ip, {"port_id": None})
        await claim.drop()

    async def _leads(self, floating_ip: str, port_id: str) -> bool:
        return (await FLOATING_IPS.get_or_none(self._cloud, floating_ip) or {}).get("port_id") == port_id

    def _claim(self, floating_ip: str) -> TagClaim:
        return TagClaim(self._cloud, self._ctx, FLOATING_IPS, floating_ip)


def _is_beyond_nova(interface: Interface) -> bool:
    return not interface.port and bool(interface.subnet or interface.port_extra_properties)


def _keeping(
    before: Sequence[tuple[Interface, Json]], new: Sequence[Interface], ports: Iterable[Json]
) -> list[Json | None]:
    """An interface that has not changed keeps its own port, though another might suit it as well."""
    unclaimed = list(before)
    kept: dict[int, Json] = {}
    for index, interface in enumerate(new):
        if same := next((pair for pair in unclaimed if pair[0] == interface), None):
            unclaimed.remove(same)
            kept[index] = same[1]
    changed = [interface for index, interface in enumerate(new) if index not in kept]
    others = iter(pair_up(changed, [port for port in ports if port not in kept.values()]))
    return [kept.get(index) or next(others) for index in range(len(new))]
