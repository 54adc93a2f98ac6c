"""`parameter_merge_strategies`: how one environment's value combines with an earlier one's."""

from collections.abc import Callable
from typing import Any

from stackroll.errors import suggest
from stackroll.template.document import Place, Problems, TemplateError
from stackroll.template.parameter_types import as_json, as_list
from stackroll.template.parameters import Parameter

_STRATEGIES = ("overwrite", "merge", "deep_merge")


class Strategies:
    """A parameter keeps the strategy with which it was first given, unless a later file names it."""

    def __init__(self) -> None:
        self._in_file: dict[str, str] = {}
        self._named: dict[str, str] = {}
        self._in_force: dict[str, str] = {}

    def enter(self, stated: dict[str, Any], place: Place, problems: Problems) -> None:
        """Begin the next file."""
        self._in_file = {}
        for name, strategy in stated.items():
            if strategy not in _STRATEGIES:
                message = f"the unknown merge strategy {strategy!r} is ignored"
                problems.warn(place / name, message, suggest(strategy, _STRATEGIES))
            elif name != "default" and (earlier := self._named.setdefault(name, strategy)) != strategy:
                message = f"{name!r} has the merge strategy {strategy} here, but {earlier} in an earlier file"
                problems.error(place / name, message, "use one strategy in all files")
            else:
                self._in_file[name] = strategy

    def combine(self, name: str, old: Any, new: Any, declarations: Callable[[str], list[Parameter]]) -> Any:
        strategy = self._in_file.get(name) or self._in_force.get(name) or self._in_file.get("default")
        strategy = self._in_force[name] = strategy or "overwrite"
        if strategy == "overwrite" or old is None or not (declared := declarations(name)):
            return new
        try:
            match kind := declared[0].type:
                case "string":
                    return f"{old}{new}"
                case "comma_delimited_list":
                    return as_list(old) + as_list(new)
                case "json":
                    return _merge_json(as_json(old), as_json(new), deep=strategy == "deep_merge")
        except ValueError:
            raise TemplateError(
                f"{name!r} cannot be merged: both values must be {kind} of one shape"
            ) from None
        if name in self._named:
            raise TemplateError(f"{name!r} is a {kind}, which cannot be merged", hint="use overwrite")
        return new


def _merge_json(old: Any, new: Any, *, deep: bool) -> Any:
    if not old or not new:
        return new or old
    if isinstance(old, list) and isinstance(new, list):
        return old + new
    if not isinstance(old, dict) or not isinstance(new, dict):
        raise ValueError
    stated = {key: item for key, item in new.items() if item is not None}
    return old | {key: _merge_deeply(old.get(key), item) if deep else item for key, item in stated.items()}


def _merge_deeply(old: Any, new: Any) -> Any:
    if not old or type(old) is not type(new):
        return new
    if isinstance(new, dict):
        return _merge_json(old, new, deep=True)
    return old + new if isinstance(new, list | str) else new
