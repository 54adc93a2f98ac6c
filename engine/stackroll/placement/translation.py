"""Turns what Placement and Nova say of a cloud into an inventory, and notes what has no counterpart there."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator

from stackroll_schemas.inventory import (
    LABEL_PATTERN,
    MAX_AMOUNT,
    ZONE_LEVEL,
    Capacity,
    Flavor,
    Inventory,
    NovaFlavor,
    NovaHost,
    Provider,
)
from stackroll_workers.openstack.landscape import Aggregate, Landscape, Node, OfferedFlavor

_SCHEDULER_SETTING = re.compile(r".*_(allocation_ratio|weight_multiplier)|max_.*_per_host|instance_type")
_OPERATOR = re.compile(r"\s*(<|s?[=!<>]=|s[<>]|=)")
_ISOLATED = "isolated:"


def translate(
    landscape: Landscape, levels: Collection[str], ours: Collection[str]
) -> tuple[Inventory, list[str]]:
    """`ours` are the ids of the servers that stacks hold a claim for, which must not count a second time."""
    translator = _Translator(landscape, levels, ours)
    return translator.inventory(), list(dict.fromkeys(translator.notes))


class _Translator:
    def __init__(self, landscape: Landscape, levels: Collection[str], ours: Collection[str]) -> None:
        self._landscape, self._levels, self._ours = landscape, levels, ours
        self.notes: list[str] = []
        self._aggregates: defaultdict[str, list[Aggregate]] = defaultdict(list)
        for aggregate in landscape.aggregates:
            for host in aggregate.hosts:
                self._aggregates[host].append(aggregate)
        metadata = [item for aggregate in landscape.aggregates for item in aggregate.metadata.items()]
        self._keys = {key for key, _ in metadata}
        self._isolating = {trait for key, value in metadata if (trait := _required_trait(key, value))}

    def inventory(self) -> Inventory:
        names = Counter(flavor.name for flavor in self._landscape.flavors)
        flavors = {}
        for flavor in self._landscape.flavors:
            label = flavor.name if names[flavor.name] == 1 and _is_label(flavor.name) else flavor.id
            if self._all_labels(f"flavor {flavor.name!r}", [label]):
                flavors[label] = self._flavor(flavor)
        if self._landscape.nodes is None:
            return Inventory(providers=self._zones_alone(flavors.values()), flavors=flavors)
        self.notes += [f"provider {name!r} is no compute node" for name in self._landscape.other_providers]
        nodes = [node for node in self._landscape.nodes if self._all_labels("a compute node", [node.name])]
        return Inventory(providers={node.name: self._provider(node) for node in nodes}, flavors=flavors)

    def _zones_alone(self, flavors: Iterable[Flavor]) -> dict[str, Provider]:
        self.notes.append(
            "these credentials may not read hosts, so each zone stands for its hosts, with room for all"
        )
        boundless = {kind: Capacity(total=MAX_AMOUNT) for flavor in flavors for kind in flavor.resources}
        return {
            zone: Provider(resources=boundless, topology={ZONE_LEVEL: zone}, nova=NovaHost(zone=zone))
            for zone in self._all_labels("a zone", self._landscape.zones)
        }

    def _provider(self, node: Node) -> Provider:
        aggregates, tags, projects = self._aggregates[node.host], set(node.traits), set[str]()
        for aggregate in aggregates:
            for key, value in aggregate.metadata.items():
                if key.startswith("filter_tenant_id"):
                    projects.update(_listed(value))
                else:
                    tags.update(self._tags(aggregate, key, value))
        return Provider(
            resources=self._resources(node),
            tags=self._all_labels(f"a tag of {node.name!r}", sorted(tags)),
            topology=dict(self._topology(node, aggregates)),
            **({"projects": self._all_labels("a project", sorted(projects))} if projects else {}),
            disabled=not node.in_service,
            nova=NovaHost(host=node.host, zone=node.zone),
        )

    def _resources(self, node: Node) -> dict[str, Capacity]:
        used: Counter[str] = Counter()
        for consumer, amounts in node.allocations:
            used.update({} if consumer in self._ours else amounts)
        stocks = defaultdict(list)
        for kind, stock in node.stocks:
            stocks[kind].append(
                Capacity(total=stock.total, reserved=stock.reserved, overcommit=stock.allocation_ratio or 1)
            )
        resources = {}
        for kind, (first, *others) in stocks.items():
            if others:
                self.notes.append(f"the {kind} of {node.name!r} is summed over its nested providers")
                first = Capacity(total=sum(part.usable for part in (first, *others)))
            resources[kind] = first.model_copy(update={"used": used[kind]})
        if "VCPU" in resources and "DISK_GB" not in resources:
            self.notes.append(f"{node.name!r} has no disk of its own, so its DISK_GB is left to Nova")
            resources["DISK_GB"] = Capacity(total=MAX_AMOUNT)
        return resources

    def _tags(self, aggregate: Aggregate, key: str, value: str) -> list[str]:
        if trait := _required_trait(key, value):
            return [_ISOLATED + trait]
        if _SCHEDULER_SETTING.fullmatch(key):
            self.notes.append(f"aggregate {aggregate.name!r}: {key} is left to Nova's scheduler")
            return []
        return [] if key == "availability_zone" else [f"{key}:{item}" for item in _listed(value)]

    def _topology(self, node: Node, aggregates: list[Aggregate]) -> Iterator[tuple[str, str]]:
        for level in dict.fromkeys([ZONE_LEVEL, *self._levels]):
            if level == ZONE_LEVEL:
                found = {node.zone} if node.zone else set()
            else:
                stated = {a.metadata[level] for a in aggregates if level in a.metadata}
                named = re.compile(rf"{re.escape(level)}(?![a-z])", re.I)
                found = stated or {a.name for a in aggregates if named.match(a.name)}
            if len(found) != 1:
                several = f"is in more than one {level} ({', '.join(sorted(found))}), so it gets none"
                self.notes.append(f"{node.name!r} {several if found else f'is in no {level}'}")
            else:
                yield from ((level, domain) for domain in self._all_labels(f"a {level}", found))

    def _flavor(self, flavor: OfferedFlavor) -> Flavor:
        disk = flavor.disk + flavor.ephemeral + math.ceil((flavor.swap or 0) / 1024)
        resources = {"VCPU": flavor.vcpus, "MEMORY_MB": flavor.ram, "DISK_GB": disk}
        requires, forbids = list[str](), list[str]()
        for key, value in sorted(flavor.extra_specs.items()):
            scope, _, name = key.partition(":")
            if (key, value) == ("hw:cpu_policy", "dedicated"):
                resources["PCPU"], resources["VCPU"] = flavor.vcpus, 0
            elif scope == "resources" and _is_label(name) and value.isdecimal() and int(value) <= MAX_AMOUNT:
                resources[name] = int(value)
            elif scope == "trait" and value in ("required", "forbidden") and _is_label(name):
                (requires if value == "required" else forbids).append(name)
            elif tag := self._aggregate_tag(key, value):
                requires.append(tag)
            else:
                self.notes.append(f"flavor {flavor.name!r}: {key}={value} is left to Nova")
        forbids += [_ISOLATED + trait for trait in sorted(self._isolating.difference(requires))]
        known = self._landscape.nodes is not None
        return Flavor(
            resources={kind: amount for kind, amount in resources.items() if amount},
            description=(flavor.description or "")[:1000],
            requires=requires if known else [],
            forbids=forbids if known else [],
            nova=NovaFlavor(id=flavor.id, name=flavor.name, private=not flavor.is_public),
        )

    def _aggregate_tag(self, key: str, value: str) -> str | None:
        """Nova's filter also takes a key with no scope for an aggregate's."""
        name = key.removeprefix("aggregate_instance_extra_specs:")
        value = value.removeprefix("s== ")
        is_meant = name != key or (":" not in key and key in self._keys)
        return (
            tag if is_meant and not _OPERATOR.match(value) and _is_label(tag := f"{name}:{value}") else None
        )

    def _all_labels(self, what: str, texts: Collection[str]) -> list[str]:
        """Those that an inventory can hold."""
        self.notes += [
            f"{what}: {text!r} is left out, as it has a space, ',' or '=', or is too long"
            for text in texts
            if not _is_label(text)
        ]
        return list(filter(_is_label, texts))


def _is_label(text: str) -> bool:
    return len(text) <= 255 and re.fullmatch(LABEL_PATTERN, text) is not None


def _listed(value: str) -> list[str]:
    return [item.strip() for item in value.split(",") if item.strip()]


def _required_trait(key: str, value: str) -> str | None:
    """An aggregate that requires a trait is only for the flavors that do."""
    name = key.removeprefix("trait:")
    return name if name != key and value == "required" and _is_label(_ISOLATED + name) else None


def merge(old: Inventory, imported: Inventory, occupied: Collection[str]) -> tuple[Inventory, list[str]]:
    """What was written by hand stays: whole entries, and the keys that Nova has no word for."""
    providers, flavors, notes = dict(imported.providers), dict(imported.flavors), []
    for name, provider in old.providers.items():
        if provider.nova is None:
            notes += [f"provider {name!r} was written by hand, and stays as it is"] * (name in providers)
            providers[name] = provider
        elif name in providers:
            providers[name] = providers[name].model_copy(
                update={"connect": provider.connect, "address": provider.address}
            )
        elif name in occupied:
            notes.append(
                f"provider {name!r} is gone from the cloud, and stays, disabled, while it has servers"
            )
            providers[name] = provider.model_copy(update={"disabled": True})
    for name, flavor in old.flavors.items():
        if flavor.nova is None:
            notes += [f"flavor {name!r} was written by hand, and stays as it is"] * (name in flavors)
            flavors[name] = flavor
        elif name in flavors:
            flavors[name] = flavors[name].model_copy(update={"prefers": flavor.prefers})
    cloud = imported.cloud.model_copy(update={"host_roles": old.cloud.host_roles})
    return Inventory(providers=providers, flavors=flavors, cloud=cloud), notes
