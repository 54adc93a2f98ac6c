"""Checks a resource's properties against its type's model, and fills in the defaults."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ValidationError

from stackroll.template.document import Place, TemplateError, TemplateErrors
from stackroll.template.shapes import distinct_errors, explain
from stackroll_schemas.values import (
    HAS_SECRET,
    HAS_UNKNOWN,
    Secret,
    Value,
    derive,
    is_unknown,
    marks,
    redact,
    reveal,
    secret_texts,
)
from stackroll_workers.resource_type import PropertyModel


def normalise(
    model: type[BaseModel],
    given: Mapping[str, Value],
    place: Place,
    owner: str,
    noun: str = "property",
    stand_ins: Mapping[str, Value] | None = None,
) -> dict[str, Value]:
    """The properties as they are stored and compared, so that `'8'`, `8` and a default of 8 are one value.

    A property that is not known yet is not checked. If `stand_ins` has a valid value for it, the
    others can still be normalised.
    """
    stated = (
        model.as_named_now(given) if issubclass(model, PropertyModel) and model.old_names else dict(given)
    )
    found = marks(stated)
    plain = reveal(stated) if found else stated
    if found & HAS_UNKNOWN:
        return _normalise_partly(model, stated, place, owner, noun, stand_ins or {})
    try:
        normal: dict[str, Value] = model.model_validate(plain).model_dump()
    except ValidationError as caught:
        raise _reported(distinct_errors(caught), model, stated, place, owner, noun) from None
    return _keep_secret(normal, stated) if found & HAS_SECRET else normal


def _normalise_partly(
    model: type[BaseModel],
    stated: dict[str, Value],
    place: Place,
    owner: str,
    noun: str,
    stand_ins: Mapping[str, Value],
) -> dict[str, Value]:
    unknown = {name: value for name, value in stated.items() if is_unknown(value)}
    optional = {i.alias or name: i.default for name, i in model.model_fields.items() if not i.is_required()}
    normal = stated | {name: default for name, default in optional.items() if stated.get(name) is None}
    try:
        model.model_validate(reveal(stated))
    except ValidationError as caught:
        real = [
            error
            for error in distinct_errors(caught)
            if error["type"] in ("missing", "extra_forbidden") or not is_unknown(error["input"])
        ]
        if real:
            raise _reported(real, model, stated, place, owner, noun) from None
    if unknown.keys() <= stand_ins.keys() and not is_unknown(dict(stand_ins)):
        try:
            normal = normalise(model, stated | {name: stand_ins[name] for name in unknown}, place, owner)
        except TemplateError:
            return normal
    return normal | unknown


def _reported(
    errors: list[Any], model: type[BaseModel], stated: Value, place: Place, owner: str, noun: str
) -> TemplateError:
    explained, secrets = [explain(error, model, place, noun, owner) for error in errors], secret_texts(stated)
    return TemplateErrors([TemplateError(redact(e.message, secrets), e.place, e.hint) for e in explained])


def _keep_secret(normal: Value, given: Value) -> Value:
    """Mark in the normalised value what was secret in the given one."""
    if not marks(given):
        return normal
    if type(given) is Secret:
        return given.part(normal)
    if type(given) is dict and type(normal) is dict and given.keys() <= normal.keys():
        return normal | {key: _keep_secret(normal[key], item) for key, item in given.items()}
    if type(given) is list and type(normal) is list and len(given) == len(normal):
        return list(map(_keep_secret, normal, given))
    return derive(normal, given)
