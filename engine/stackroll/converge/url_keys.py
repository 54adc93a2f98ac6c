"""Gives resources their keys and URLs."""

from typing import Any

from stackroll.converge.addresses import NEVER
from stackroll.converge.reading import nested_stack_name
from stackroll.converge.stack import Stack
from stackroll.converge.state import Resource
from stackroll_schemas.values import UNKNOWN, Secret, Value, map_leaves, reveal
from stackroll_workers.guests.deployed_server import DeployedServer
from stackroll_workers.guests.errands import Addressed
from stackroll_workers.heat.scaling_policy import ScalingPolicy
from stackroll_workers.software.model import POLLING, Reachable


def polls(kind: Any, properties: dict[str, Value]) -> bool:
    return issubclass(kind, Reachable) and kind.reach(reveal(properties)) == POLLING


def key_of(resource: Resource) -> str | None:
    key: str | None = reveal(resource.remembered("url_key"))
    return key


def is_revoked(resource: Resource) -> bool:
    """An alarm's URL has no date, so it ends as soon as its policy is marked unhealthy or replaced."""
    return resource.type == ScalingPolicy.name and (
        not resource.current or resource.remembered("marked", False)
    )


def give_key(stack: Stack, resource: Resource) -> None:
    if stack.addresses and not key_of(resource):
        resource.remember(url_key=Secret(stack.addresses.key_for(stack.key(resource))))


def poll_url(stack: Stack, server: Resource) -> str | None:
    key, addresses = key_of(server), stack.addresses
    return addresses.poll_url(key, stack.key(server), stack.now) if key and addresses else None


def with_url(stack: Stack, resource: Resource, kind: type[Addressed], attributes: dict[str, Value]) -> Value:
    """The first URL is kept, since another would change whatever reads it, such as a server's user data."""
    if kind is DeployedServer and reveal(attributes["name"]) is None:
        attributes = attributes | {"name": nested_stack_name(stack.name, resource.path)}
    give_key(stack, resource)
    if stack.addresses and (key := key_of(resource)) and not resource.remembered("url"):
        expires = stack.addresses.expiry(stack.now) if kind.purpose == "metadata" else NEVER
        resource.remember(url=Secret(stack.addresses.url(key, kind.purpose, stack.key(resource), expires)))
    if not (url := reveal(resource.remembered("url"))):
        return attributes | dict.fromkeys(kind.attributes_at(""), UNKNOWN if stack.rehearsed else None)
    return attributes | hidden(kind.attributes_at(url), url)


def hidden(value: Value, url: str) -> Value:
    """Marks only text with the URL's signature, or a word such as `request` would be masked anywhere."""
    signature = url.rpartition(".")[2]
    return map_leaves(value, lambda leaf: Secret(leaf, [signature]) if signature in str(leaf) else leaf)
