"""The types of parameters. A converter raises ValueError for what it cannot convert."""

import json
import math
from collections.abc import Callable
from typing import Any

from stackroll.template.loader import unfit_for_json

TRUE, FALSE = ("t", "true", "on", "y", "yes", "1"), ("f", "false", "off", "n", "no", "0")
_MAX_JSON_DEPTH = 100


def as_number(value: Any) -> int | float:
    if isinstance(value, str):
        try:
            return int(value)
        except ValueError:
            value = float(value)
    if not isinstance(value, int | float) or (isinstance(value, float) and not math.isfinite(value)):
        raise ValueError
    return value


def as_boolean(value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in TRUE + FALSE:
        raise ValueError
    return word in TRUE


def as_list(value: Any) -> list[str]:
    if isinstance(value, list):
        return ["" if item is None else str(item) for item in value]
    if not isinstance(value, str):
        raise ValueError
    return value.split(",") if value else []


def as_json(value: Any) -> Any:
    if isinstance(value, str) and value:
        try:
            value = json.loads(value)
        except RecursionError:
            raise ValueError from None
        if unfit_for_json(value, _MAX_JSON_DEPTH):
            raise ValueError
    return value


CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "string": str,
    "number": as_number,
    "boolean": as_boolean,
    "comma_delimited_list": as_list,
    "json": as_json,
}
EMPTY: dict[str, Any] = {"string": "", "number": 0, "boolean": False, "comma_delimited_list": [], "json": {}}
