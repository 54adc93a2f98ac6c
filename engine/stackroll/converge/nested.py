"""A template in use: the stack's own, or a nested one. Its resources join the one flat graph."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from stackroll.converge.component import host_components
from stackroll.converge.container import Container
from stackroll.converge.known_secrets import HISTORY, keep_in_history
from stackroll.converge.node import Node
from stackroll.converge.state import Resource
from stackroll.template.document import TemplateError
from stackroll.template.inline import read_inline
from stackroll.template.scope import Scope, bind_parameters, refuse_immutable_changes
from stackroll.template.sharing import SharedParameters
from stackroll.template.template import Template
from stackroll.template.wanted import Undetermined, Wanted, want
from stackroll_schemas.values import Value, is_unknown
from stackroll_workers.heat.inline_stack import InlineStack

if TYPE_CHECKING:
    from stackroll.converge.walk import Walk


class Nested(Container):
    __slots__ = ("_stored", "scope", "template")
    kind = "template"
    scope: Scope

    def __init__(
        self,
        walk: Walk,
        parent: Container | None,
        name: str,
        path: str,
        declared_type: str,
        template: Template,
    ) -> None:
        super().__init__(walk, parent, name, path, declared_type)
        self.template = template

    @property
    def type(self) -> str:
        return self.template.document.name

    def wanted_of(self, name: str) -> Wanted:
        return want(self.template.resources[name], self.scope)

    def bind(self, wanted: Wanted) -> None:
        walk, definition = self.walk, self.walk.definition
        given, place = wanted.properties, wanted.place / "properties"
        if shared := self.common_parameters():
            parameters, self._stored = shared.bind(given, place)
        else:
            parameters = self._stored = bind_parameters(definition, self.template, given, place)
        self.scope = Scope(definition, self.template, parameters, walk.reader, self.path, wanted.facade)

    def open(self, wanted: Wanted) -> bool:
        self.bind(wanted)
        self.defer_if_unknown([self._stored, wanted.metadata])
        if self.resource.kind == self.kind and self.walk.stack.operation.action != "ROLLBACK":
            refuse_immutable_changes(self.template, self.resource.properties, self._stored)
        if self.scope.graph.undecided:
            raise Undetermined
        if not self.prepare(wanted):
            return False
        self.note_hidden_parameters(self.resource)
        self._spawn_resources()
        return True

    def note_hidden_parameters(self, row: Resource) -> None:
        """Now, since its scripts run before its parameters are stored."""
        declared = self.template.parameters
        hidden = {name: self._stored.get(name) for name, parameter in declared.items() if parameter.hidden}
        if not (hidden or row.remembered(HISTORY)) or self.walk.observer.rehearsing:
            return
        if keep_in_history(row, hidden, row.properties, public=declared.keys() - hidden.keys()):
            self.walk.stack.touch(row)

    def common_parameters(self) -> SharedParameters | None:
        return self.parent.shares(self.template) if self.parent else None

    def close(self) -> None:
        if self.may_shed():
            self.walk.reader.forget(self.resource)
            outputs, errors = self.evaluate_outputs()
            self.conclude(self._stored, outputs, self.with_errors(errors))

    def evaluate_outputs(self) -> tuple[dict[str, Value], dict[str, str]]:
        """An output that fails is null, with its error beside it. Only a resource that reads it fails."""
        outputs: dict[str, Value] = {}
        errors: dict[str, str] = {}
        for name, output in self.template.outputs.items():
            try:
                outputs[name] = self.scope.output(output)
            except TemplateError as error:
                outputs[name], errors[name] = None, str(error)
        if not self.walk.observer.rehearsing and is_unknown(outputs):  # It reads what has not been made yet.
            old = self.resource.attributes or {}
            outputs |= {name: old.get(name) for name, value in outputs.items() if is_unknown(value)}
        return outputs, errors

    def with_errors(self, errors: dict[str, str]) -> dict[str, Any] | None:
        """What the template remembers: these, its secrets, and what it has dropped that is not yet gone."""
        leaving = sorted(child.name for child in self.leaving())
        kept = {"errors": errors, "leaving": leaving, HISTORY: self.resource.remembered(HISTORY)}
        return {key: item for key, item in kept.items() if item} or None

    def spawn(self, name: str) -> Node:
        resource = self.template.resources[name]
        self.nodes[name] = node = self.walk.spawn(self, name, resource.type, resource.place)
        return node

    def _spawn_resources(self) -> None:
        walk, nodes = self.walk, self.nodes
        walk.declare_policies(self.scope)
        needs = self.scope.graph.needs
        for name, needed in needs.items():
            self.spawn(name).depend_on(needed)
        for node in nodes.values():
            for name in node.needs:
                node.follow(nodes[name])
        if self.scope.graph.hosting:
            host_components(self)
        for node in nodes.values():
            self.wait_for(node)
            node.wake()


class Inline(Nested):
    """An OS::Heat::Stack, whose template is known once its properties are."""

    __slots__ = ()

    def __init__(self, walk: Walk, parent: Container, name: str, path: str, declared_type: str) -> None:
        Container.__init__(self, walk, parent, name, path, declared_type)

    @property
    def type(self) -> str:
        return InlineStack.name

    def common_parameters(self) -> SharedParameters | None:
        return None

    def evaluate(self) -> Wanted:
        self.template, wanted = read_inline(self.walk.definition, super().evaluate(), repr(self.path))
        return wanted


class Top(Nested):
    """The stack's own template."""

    __slots__ = ()

    def __init__(self, walk: Walk) -> None:
        definition = walk.definition
        super().__init__(walk, None, "", "", "", definition.template)
        self._stored = bind_parameters(definition, self.template, definition.parameters, None)
        self.scope = Scope(definition, self.template, self._stored, walk.reader)

    def evaluate(self) -> Wanted:
        return Wanted("", self.template.document.root, {})

    def open(self, wanted: Wanted) -> bool:
        self._spawn_resources()
        return True

    def store_outputs(self) -> None:
        """Also for an operation that failed, with what there is."""
        stack = self.walk.stack
        outputs, errors = self.evaluate_outputs()
        stack.root.properties, stack.root.attributes = self.scope.parameters, outputs
        stack.root.data = self.with_errors(errors)
        stack.touch(stack.root)

    def with_errors(self, errors: dict[str, str]) -> dict[str, Any] | None:
        descriptions = {name: output.description for name, output in self.template.outputs.items()}
        history = self.walk.stack.root.remembered(HISTORY)
        return {"errors": errors, "descriptions": descriptions} | ({HISTORY: history} if history else {})
