"""Where a stack's servers are. It tells nothing of the inventory but the hosts that they are on."""

from collections import defaultdict

from stackroll.converge.placements import placement_of
from stackroll.converge.state import Resource
from stackroll.service.session import Session
from stackroll.service.views import natural_order
from stackroll.service.watching.paging import page_of
from stackroll.service.watching.tree import Tree, from_tree, own_state
from stackroll_schemas.inventory import HOST_LEVEL, Placement
from stackroll_schemas.watching import DomainView, HostView, PlacementView, ServerCell

_DOMAINS, _HOSTS, _SERVERS_PER_HOST, _SERVERS = 12, 20, 100, 2400
_USUAL_LEVEL = "rack"

Server = tuple[Resource, Placement]


async def placement(session: Session, stack: str, by: str | None, offset: int) -> PlacementView:
    stack_id = (await session.find(stack)).ref.id
    return await from_tree(session, stack_id, "", lambda tree: _by_domain(tree, by, offset))


def _by_domain(tree: Tree, by: str | None, offset: int) -> PlacementView:
    servers = [(resource, place) for resource in tree.resources if (place := placement_of(resource))]
    levels = [*sorted({level for _, place in servers for level in place.topology} - {HOST_LEVEL}), HOST_LEVEL]
    by = by or (_USUAL_LEVEL if _USUAL_LEVEL in levels else levels[0])
    domains: defaultdict[str, defaultdict[str, list[Server]]] = defaultdict(lambda: defaultdict(list))
    for resource, place in servers:
        domain = place.host if by == HOST_LEVEL else place.topology.get(by, "")
        domains[domain][place.host].append((resource, place))
    names = sorted(domains, key=lambda name: (not name, natural_order(name)))
    shown = page_of(names, lambda name: name, _DOMAINS, offset)
    hosts_shown = sum(min(len(domains[name]), _HOSTS) for name in shown.items)
    per_host = min(_SERVERS_PER_HOST, _SERVERS // max(1, hosts_shown))
    shown.items = [_domain(name, domains[name], per_host) for name in shown.items]
    return PlacementView(levels=levels, by=by, servers=len(servers), domains=shown)


def _domain(name: str, hosts: dict[str, list[Server]], per_host: int) -> DomainView:
    """What has failed comes first, so that it is not among what is left out."""

    def host_view(host: str) -> HostView:
        return HostView(name=host, servers=page_of(sorted(hosts[host], key=_is_well), _cell, per_host))

    names = sorted(hosts, key=lambda host: (all(map(_is_well, hosts[host])), natural_order(host)))
    return DomainView(
        name=name or None, servers=sum(map(len, hosts.values())), hosts=page_of(names, host_view, _HOSTS)
    )


def _is_well(server: Server) -> bool:
    return server[0].status != "FAILED"


def _cell(server: Server) -> ServerCell:
    resource, place = server
    return ServerCell(path=resource.path, flavor=place.flavor, state=own_state(resource))
