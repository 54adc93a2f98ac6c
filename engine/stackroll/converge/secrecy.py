"""Which of a resource's attributes and properties are not for everyone to see."""

from collections.abc import Iterable, Sequence
from typing import Any

from stackroll.converge.stack import Stack
from stackroll.converge.state import ROOT, Resource
from stackroll_schemas.values import (
    HAS_SECRET,
    MASK,
    Secret,
    Value,
    conceal,
    marks,
    mask,
    reveal,
    same,
    secret_texts,
)
from stackroll_workers.guests.deployments import REACH
from stackroll_workers.placed import without_placement
from stackroll_workers.resource_type import Computed, ResourceType
from stackroll_workers.software.model import BY_POLLING, ON_THE_WORKER, OVER_SSH

_LOCAL_PROGRAMS = ("Local::Command", "Local::Process")


def shown_property(type_name: str, name: str, value: Value) -> Value:
    """Without secrets, or the way to a server, which is from the inventory and so for admins only."""
    is_way_in = name == REACH or (name == "connect" and type_name in (OVER_SSH, ON_THE_WORKER, BY_POLLING))
    return MASK if is_way_in and value is not None else mask(value)


def shown_properties(resource: Resource) -> dict[str, Value]:
    given = without_placement(resource.properties)
    return {name: shown_property(resource.type, name, value) for name, value in given.items()}


def within_reach(stack: Stack, resource: Resource) -> list[Value]:
    """For a resource that runs scripts: what they may find on their machine, and print, unasked."""
    is_local = resource.type in _LOCAL_PROGRAMS
    if not (is_local or _runs_scripts(resource)):
        return []
    around = [resource]
    while around[-1].id != ROOT:
        around.append(stack.resources.get(around[-1].parent, stack.root))
    left = _left_by_needs(stack, around) if is_local else _left_on_server(stack, resource)
    values: list[Value] = [Secret(None, left)] if left else []
    return values + [row.properties for row in around if row.kind == "template"]


def _left_by_needs(stack: Stack, rows: Iterable[Resource]) -> set[str]:
    """As in a file that a command depends on."""
    needed = (stack.resources.get(key) for row in rows for key in row.needs)
    return _secrets_of(row for row in needed if row and row.kind == "leaf")


def _left_on_server(stack: Stack, script: Resource) -> set[str]:
    if stack.left_on_servers is None:
        stack.left_on_servers = {}
        for row in filter(_runs_scripts, stack.resources.values()):
            _note_what_it_leaves(stack, row)
    return _note_what_it_leaves(stack, script)


def _runs_scripts(resource: Resource) -> bool:
    return bool(resource.host or resource.guest_run)


def _note_what_it_leaves(stack: Stack, script: Resource) -> set[str]:
    """Gives all the secrets that have been sent to its server."""
    assert stack.left_on_servers is not None
    left = stack.left_on_servers.setdefault(reveal(script.aimed_at.get("server")), set())
    server = stack.resources.get(script.server or script.remembered("own_server", -1))
    left |= _secrets_of(filter(None, (script, server)))
    return left


def _secrets_of(rows: Iterable[Resource]) -> set[str]:
    values = ([row.properties, row.aimed_at, row.attributes] for row in rows)
    return secret_texts([value for value in values if marks(value) & HAS_SECRET])


def secrets_near(stack: Stack, rows: Sequence[Resource]) -> set[str]:
    """What a look at these rows may turn up: their secrets, and those of the templates around them."""
    near, seen = [stack.root, *rows], set[int]()
    for row in rows:
        while row.id != ROOT and (row := stack.resources.get(row.parent, stack.root)).id not in seen:
            seen.add(row.id)
            near += [row, *stack.children(row)] if row.kind == "template" else []
    return _secrets_of(near)


def concealed(
    stack: Stack, resource: Resource, kind: type[ResourceType[Any]] | None, attributes: Value
) -> Value:
    """The attributes, with those marked that the type calls secret or that repeat or encode a secret.

    One that was secret earlier and is unchanged stays so, though its property may have changed since.
    """
    if type(attributes) is not dict or kind is None or issubclass(kind, Computed):
        return attributes
    known = [resource.properties, resource.aimed_at, *within_reach(stack, resource)]
    earlier = resource.attributes
    if marks(known) & HAS_SECRET:
        secrets = secret_texts(known)
        attributes = {name: conceal(value, secrets) for name, value in attributes.items()}
        for name, source in kind.digests.items():
            if name in attributes and marks(resource.aimed_at.get(source)) & HAS_SECRET:
                attributes[name] = Secret(reveal(attributes[name]))
    if type(earlier) is dict and marks(earlier) & HAS_SECRET:
        kept = (name for name in earlier.keys() & attributes.keys() if not marks(attributes[name]))
        attributes = attributes | {
            name: earlier[name] for name in kept if same(reveal(earlier[name]), attributes[name])
        }
    for name in kind.secret_attributes & attributes.keys():
        attributes = attributes | {name: kind.hidden(name, reveal(attributes[name]))}
    return attributes


def computed(kind: type[Computed[Any]], properties: dict[str, Value]) -> dict[str, Value]:
    attributes = kind.compute(kind.Properties.model_validate(reveal(properties)))
    if not marks(properties) & HAS_SECRET:
        return attributes
    # What only repeats a property keeps its marks. Anything else may be derived from a secret.
    secrets = secret_texts(properties)
    return {
        name: properties[name]
        if name in properties and reveal(properties[name]) == value
        else Secret(value, secrets)
        for name, value in attributes.items()
    }
