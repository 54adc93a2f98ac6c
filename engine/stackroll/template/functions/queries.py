"""The function `yaql`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from stackroll.template.document import Discreet
from stackroll.template.functions.registry import a_map, expect, function
from stackroll.template.loader import unfit_for_json
from stackroll_schemas.values import Value, marks

if TYPE_CHECKING:
    from stackroll.template.scope import Scope

_OUTLINE = a_map("expression", optional=["data"])


def _takes(arguments: Value, scope: Scope) -> None:
    """A syntax error shows even while the data is unknown."""
    _OUTLINE(arguments, scope)
    if not marks(expression := arguments["expression"]):
        scope.definition.confined.run("parse_yaql", expect(expression, str, "'expression'"))


@function("yaql", since="2016-10-14", takes=_takes)
@function("yaql", since="2017-09-01", takes=_takes, usage="condition")
def yaql(arguments: Value, scope: Scope) -> Value:
    """The result of a yaql expression, which reads `data` as $.data."""
    definition = scope.definition
    result = definition.confined.run("yaql", arguments["expression"], arguments.get("data", {}))
    if unfit_for_json(result, definition.limits.max_value_depth):
        raise Discreet("the result nests too deeply, or is no value that JSON can hold")
    return result
