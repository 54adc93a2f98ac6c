"""Which of a resource's attributes are secret."""

from typing import Any

from stackroll_schemas.values import HAS_SECRET, Secret, Value, conceal, marks, reveal, same, secret_texts
from stackroll_workers.resource_type import Computed, ResourceType


def concealed(
    kind: type[ResourceType[Any]] | None, properties: dict[str, Value], attributes: Value, earlier: Value
) -> Value:
    """The attributes, with those marked that the type calls secret or that repeat a secret property.

    One that was secret `earlier` and is unchanged stays so, though its property may have changed since.
    """
    if type(attributes) is not dict or kind is None or issubclass(kind, Computed):
        return attributes
    if marks(properties) & HAS_SECRET:
        secrets = secret_texts(properties)
        attributes = {name: conceal(value, secrets) for name, value in attributes.items()}
    if type(earlier) is dict and marks(earlier) & HAS_SECRET:
        kept = (name for name in earlier.keys() & attributes.keys() if not marks(attributes[name]))
        attributes = attributes | {
            name: earlier[name] for name in kept if same(reveal(earlier[name]), attributes[name])
        }
    for name in kind.secret_attributes & attributes.keys():
        attributes = attributes | {name: Secret(reveal(attributes[name]))}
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
