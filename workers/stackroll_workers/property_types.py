"""Scalar property types that accept just what Heat's do, for the types that Heat's templates use."""

from typing import Annotated, Any

from pydantic import BeforeValidator


def _string(value: Any) -> Any:
    if type(value) is float:  # YAML reads 1.10 as 1.1, so the text that was meant is lost.
        raise ValueError("it should be a string; put a number with a decimal point in quotes")
    return str(value) if isinstance(value, int) else value


def _integer(value: Any) -> Any:
    return int(value) if type(value) is float else value


def _boolean(value: Any) -> bool:
    if not isinstance(value, bool | str) or (word := str(value).lower()) not in ("true", "false"):
        raise ValueError("it should be a boolean: true or false")
    return word == "true"


String = Annotated[str, BeforeValidator(_string)]
"""Text, which may also be written as a whole number or a boolean."""
Integer = Annotated[int, BeforeValidator(_integer)]
"""A whole number, which may also be written as text. A fraction is cut off."""
Boolean = Annotated[bool, BeforeValidator(_boolean)]
"""True or false, which may also be written as text."""
