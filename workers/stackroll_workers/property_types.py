"""Scalar property types. Those that Heat has accept just what Heat's do."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_SPAN = r"(\d+(?:\.\d+)?) *(ms|s|m|h|d) *"


def parse_seconds(value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch(f"({_SPAN})+", value):
        return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_SPAN, value))
    if isinstance(value, bool) or (isinstance(value, str) and not re.fullmatch(r"\d+(\.\d+)?", value)):
        raise ValueError("expected seconds, or a time such as 30s, 10m, 1h30m or 1d")
    return value


def one_or_more(value: Any) -> Any:
    """Lets a list of one be written as its item."""
    return value if isinstance(value, list) else [value]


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
Seconds = Annotated[float, BeforeValidator(parse_seconds), Field(ge=0, le=366 * 86400)]
"""A number of seconds, or a time such as `1h30m`."""
