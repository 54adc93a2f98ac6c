"""Large parameters that every member of a group is given alike, such as the addresses of another group.

Converting and storing one for each member would cost the product of the two groups' sizes. So it is
converted once, and only the group stores it.
"""

from collections.abc import Mapping, Set
from dataclasses import replace

from stackroll.template.definition import Definition
from stackroll.template.document import Place
from stackroll.template.scope import bind_parameters
from stackroll.template.template import Template
from stackroll_schemas.values import Value

_STAND_IN = "(as in the group's properties)"


class SharedParameters:
    def __init__(self, definition: Definition, template: Template, names: Set[str]) -> None:
        self._definition, self._whole = definition, template
        # A member compares an immutable one with what it has stored.
        own = {name: p for name, p in template.parameters.items() if name not in names or p.immutable}
        self._names = [name for name in template.parameters if name not in own]
        self._rest = replace(template, parameters=own)
        self._values: dict[str, Value] = {}

    def bind(self, given: Mapping[str, Value], place: Place) -> tuple[dict[str, Value], dict[str, Value]]:
        """One member's parameters, and what it stores of them."""
        if self._names and not self._values:
            values = bind_parameters(self._definition, self._whole, given, place)
            self._values = {name: values[name] for name in self._names}
        rest = {name: value for name, value in given.items() if name not in self._values}
        own = bind_parameters(self._definition, self._rest, rest, place)
        return own | self._values, own | dict.fromkeys(self._names, _STAND_IN)
