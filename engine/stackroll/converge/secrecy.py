"""Which of a resource's attributes and properties are not for everyone to see."""

from typing import Any

from stackroll.converge.masking import Masker
from stackroll.converge.stack import Stack
from stackroll.converge.state import Resource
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
from stackroll_workers.output import RunsScripts
from stackroll_workers.placed import without_placement
from stackroll_workers.resource_type import Computed, ResourceType
from stackroll_workers.software.model import BY_POLLING, ON_THE_WORKER, OVER_SSH


def shown_property(type_name: str, name: str, value: Value) -> Value:
    """Without secrets, or the way to a server, which is from the inventory and so for admins only."""
    is_way_in = name == REACH or (name == "connect" and type_name in (OVER_SSH, ON_THE_WORKER, BY_POLLING))
    return MASK if is_way_in and value is not None else mask(value)


def shown_properties(resource: Resource) -> dict[str, Value]:
    given = without_placement(resource.properties)
    return {name: shown_property(resource.type, name, value) for name, value in given.items()}


def concealed(
    stack: Stack,
    resource: Resource,
    kind: type[ResourceType[Any]] | None,
    attributes: Value,
    *,
    stored: bool = False,
) -> Value:
    """The attributes, with those marked that the type calls secret or that repeat or encode a secret.

    One that was secret earlier and is unchanged stays so, though its property may have changed since.
    What is `stored` already gets no mask in its text, which would change every resource that has read it.
    """
    if type(attributes) is not dict or kind is None or issubclass(kind, Computed):
        return attributes
    known, earlier = [resource.properties, resource.aimed_at], resource.attributes
    if issubclass(kind, RunsScripts):
        attributes = _printed(stack.secrets.masker_for(resource), kind, attributes, stored=stored)
    elif marks(known) & HAS_SECRET:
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


def _printed(
    masker: Masker, kind: type[RunsScripts], attributes: dict[str, Value], *, stored: bool
) -> dict[str, Value]:
    if not masker.indexes:
        return attributes
    if stored:
        return {name: masker.conceal(item) for name, item in attributes.items()}
    logs = {name for name in kind.log_attributes if type(attributes.get(name)) is str}
    return {
        name: (masker.mask if name in logs else masker.conceal_output)(item)
        for name, item in attributes.items()
    }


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
