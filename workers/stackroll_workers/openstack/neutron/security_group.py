from collections.abc import Hashable, Set
from contextlib import suppress
from typing import Annotated, Literal, Self

from pydantic import field_validator, model_validator

from stackroll_workers.openstack import fields
from stackroll_workers.openstack.addresses import Blank
from stackroll_workers.openstack.base import is_unread
from stackroll_workers.openstack.client import Cloud, Json
from stackroll_workers.openstack.collection import SECURITY_GROUPS
from stackroll_workers.openstack.errors import NotFound
from stackroll_workers.openstack.fields import NotSent, Sent
from stackroll_workers.openstack.neutron.common import Description, NeutronObject
from stackroll_workers.openstack.neutron.security_rules import RULES, Protocol, Traffic, meaning
from stackroll_workers.property_types import Boolean, String
from stackroll_workers.resource_type import Context, PropertyModel

Rules = dict[Hashable, Json]
"""By their meaning."""

_ALL_EGRESS: Rules = {
    meaning(rule): rule for rule in ({"direction": "egress", "ethertype": kind} for kind in ("IPv4", "IPv6"))
}


class Rule(Traffic):
    protocol: Annotated[Protocol | None, Blank] = None
    """A name, such as `tcp` or `icmp`, or a number. By default, all."""
    remote_mode: Annotated[Literal["remote_ip_prefix", "remote_group_id"], NotSent] = "remote_ip_prefix"
    """Which of the two names the other end."""
    remote_group_id: Annotated[String | None, Blank, Sent(id_in=SECURITY_GROUPS)] = None
    """The name or id of the group whose ports are at the other end. By default, this group."""

    @model_validator(mode="after")
    def _agree(self) -> Self:
        """Heat drops the one that the mode does not name, which can open a port to everyone."""
        if self.remote_group_id and self.remote_mode != "remote_group_id":
            raise ValueError("'remote_group_id' needs 'remote_mode: remote_group_id'")
        if self.remote_ip_prefix and self.remote_mode != "remote_ip_prefix":
            raise ValueError("'remote_ip_prefix' cannot go with 'remote_mode: remote_group_id'")
        self.check_ports(self.protocol)
        return self


class GroupProperties(PropertyModel):
    name: String | None = None
    """By default, one made from the stack's and the resource's."""
    description: Description | None = None
    """What the group is for."""
    rules: Annotated[list[Rule], NotSent] = []
    """What may pass. If none of them is an egress rule, everything may go out."""
    stateful: Boolean | None = None
    """Whether replies pass by themselves, as by default. It cannot change while a port has the group."""

    @field_validator("name")
    @classmethod
    def _not_reserved(cls, name: str | None) -> str | None:
        if name and name.lower() == "default":
            raise ValueError("Neutron keeps the name 'default' for the project's own group")
        return name


class SecurityGroup(NeutronObject[GroupProperties]):
    """Says what traffic its ports let through. An update keeps the rules that others have added. `check`
    reports those, unless they are resources of a stack or were there when the group was adopted."""

    name = "OS::Neutron::SecurityGroup"
    Properties = GroupProperties
    attributes = {"inherited_rules": "If it was adopted, the ids of the rules that it had beyond `rules`."}
    collection = SECURITY_GROUPS
    when_unset = {"stateful": True}

    async def complete(self, cloud: Cloud, ctx: Context, want: GroupProperties, found: Json) -> Json:
        if not want.rules:
            return found
        await self._set_rules(cloud, ctx, found, await _resolved(cloud, want.rules, found), {})
        return await self.read(cloud, want, found["id"])

    async def alter(
        self,
        cloud: Cloud,
        ctx: Context,
        have: GroupProperties,
        want: GroupProperties,
        found: Json,
        changed: Set[str],
    ) -> None:
        await super().alter(cloud, ctx, have, want, found, changed)
        if "rules" not in changed:
            return
        former: Rules = {}
        for rule in have.rules:
            with suppress(NotFound):  # The rule went with the group that it named.
                former |= await _resolved(cloud, [rule], found)
        await self._set_rules(cloud, ctx, found, await _resolved(cloud, want.rules, found), former)

    async def drifted(self, cloud: Cloud, ctx: Context, properties: GroupProperties, found: Json) -> Json:
        differing = await super().drifted(cloud, ctx, properties, found)
        wanted, own = await _resolved(cloud, properties.rules, found), {}
        for key, rule in _present(found).items():
            is_default = key in _ALL_EGRESS and not _limits_egress(wanted)
            is_a_resource = self.unmarked(rule) != rule and not self.mark.is_on(rule, ctx.key)
            if key in wanted or not (is_default or is_a_resource or rule["id"] in _inherited(ctx)):
                own[key] = rule
        if own.keys() != wanted.keys():
            differing["rules"] = [_as_written(rule) for rule in own.values()]
        return differing

    async def attributes_of(self, cloud: Cloud, ctx: Context, want: GroupProperties, found: Json) -> Json:
        """A rule cannot be changed, so one that is an adopted resource has no mark to tell it by."""
        if not is_unread(ctx):
            return {"inherited_rules": _inherited(ctx)}
        own = _ALL_EGRESS | await _resolved(cloud, want.rules, found)
        return {"inherited_rules": [rule["id"] for key, rule in _present(found).items() if key not in own]}

    async def _set_rules(self, cloud: Cloud, ctx: Context, found: Json, wanted: Rules, former: Rules) -> None:
        """Adds before it removes, so that no traffic that is allowed before and after is ever stopped."""
        present = _present(found)
        stale = {key for key, rule in present.items() if key in former or self.mark.is_on(rule, ctx.key)}
        if _limits_egress(wanted):
            stale |= _ALL_EGRESS.keys() & present.keys()
        elif _limits_egress({key: present[key] for key in stale}):
            wanted = _ALL_EGRESS | wanted
        for key in stale & wanted.keys():  # Only a new rule can have another description.
            described = wanted[key].get("description")
            if described is not None and described != self.unmarked(present[key])["description"]:
                await RULES.delete(cloud, present.pop(key)["id"])
        if missing := [rule for key, rule in wanted.items() if key not in present]:
            bodies = [self.marked(ctx, rule) | {"security_group_id": found["id"]} for rule in missing]
            await cloud.network.post(RULES.path, body={"security_group_rules": bodies})
        for key in stale - wanted.keys():
            await RULES.delete(cloud, present[key]["id"])


def _inherited(ctx: Context) -> list[str]:
    return (ctx.task.attributes or {}).get("inherited_rules") or []


def _as_written(rule: Json) -> Json:
    mode = "remote_group_id" if rule["remote_group_id"] else "remote_ip_prefix"
    stated = {name: value for name, value in rule.items() if value is not None and name != "description"}
    return {name: stated[name] for name in Rule.model_fields if name in stated} | {"remote_mode": mode}


async def _resolved(cloud: Cloud, rules: list[Rule], group: Json) -> Rules:
    resolved: Rules = {}
    for rule in rules:
        body = await fields.body_of(cloud, rule)
        if rule.remote_mode == "remote_group_id":
            body.setdefault("remote_group_id", group["id"])
        resolved[meaning(body)] = body
    return resolved


def _present(group: Json) -> Rules:
    return {meaning(rule): rule for rule in group["security_group_rules"]}


def _limits_egress(rules: Rules) -> bool:
    return any(rule["direction"] == "egress" for rule in rules.values())
