"""Functions that read something: a parameter, a resource or a file."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from stackroll.template.document import Place, TemplateError
from stackroll.template.expressions import Constant, Expression, ListOf, size_of
from stackroll.template.functions.registry import Compiler, function, special_form
from stackroll.template.paths import dig, dig_loosely
from stackroll.template.shapes import kind_of
from stackroll.template.versions import FIRST
from stackroll_schemas.values import HAS_UNKNOWN, UNKNOWN, Value, derive, marks, reveal

if TYPE_CHECKING:
    from stackroll.template.scope import Scope


class Lookup(Expression):
    """Reads what its first argument names, along the path that the others give."""

    __slots__ = ("arguments", "place")
    function_name: str

    def __init__(self, arguments: Expression, place: Place) -> None:
        self.arguments, self.place = arguments, place

    def parts(self, scope: Scope) -> Iterable[Expression]:
        return (self.arguments,)

    def evaluate(self, scope: Scope) -> Value:
        arguments = self.arguments.evaluate(scope)
        scope.spend(size_of(arguments, scope))
        found = marks(arguments)
        if found & HAS_UNKNOWN:
            return UNKNOWN
        try:
            name, *path = self._listed(reveal(arguments) if found else arguments)
            value = self.read(name, path, scope)
        except TemplateError as error:
            if found:
                return scope.recover(
                    TemplateError(f"{self.function_name} found nothing by a secret name", self.place)
                )
            error.place = error.place or self.place
            return scope.recover(error)
        return derive(value, arguments) if found else value

    def read(self, name: str, path: list[Value], scope: Scope) -> Value:
        raise NotImplementedError

    def _listed(self, arguments: Value) -> list[Value]:
        listed = arguments if type(arguments) is list else [arguments]
        if not listed or type(listed[0]) not in (str, int):
            raise TemplateError(
                f"{self.function_name} needs a name, not {kind_of(listed[0] if listed else None)}"
            )
        return listed if type(listed[0]) is str else [str(listed[0]), *listed[1:]]


class GetParam(Lookup):
    __slots__ = ()
    function_name = "get_param"

    def read(self, name: str, path: list[Value], scope: Scope) -> Value:
        value = scope.parameter(name)
        return dig_loosely(value, path, "") if path else value


class Reference(Lookup):
    """Reads a resource, and so depends on it."""

    __slots__ = ("target",)

    def __init__(self, target: Expression, arguments: Expression, place: Place) -> None:
        super().__init__(arguments, place)
        self.target = target


class GetResource(Reference):
    __slots__ = ()
    function_name = "get_resource"

    def read(self, name: str, path: list[Value], scope: Scope) -> Value:
        return scope.reference(name)


class GetAttr(Reference):
    __slots__ = ()
    function_name = "get_attr"

    def read(self, name: str, path: list[Value], scope: Scope) -> Value:
        if scope.version == FIRST:
            # The path selects from the attribute, and does not reach a group's members.
            return dig(scope.attribute(name, path[:1]), path[1:])
        return scope.attribute(name, path)


@special_form("get_param")
@special_form("get_param", since="2016-10-14", usage="condition")
def get_param(arguments: Any, place: Place, compiler: Compiler) -> Expression:
    """A parameter's value, or a part of it."""
    return GetParam(compiler.compile(arguments, place / "get_param"), place)


@special_form("get_resource")
def get_resource(arguments: Any, place: Place, compiler: Compiler) -> Expression:
    """A resource's id."""
    if isinstance(arguments, list):
        raise TemplateError("get_resource takes one name, not a list")
    name = _target(arguments, place / "get_resource", compiler)
    return GetResource(name, name, place)


@special_form("get_attr")
def get_attr(arguments: Any, place: Place, compiler: Compiler) -> Expression:
    """An attribute of a resource, or a part of it."""
    fewest = 1 if compiler.version >= "2015-10-15" else 2
    if not isinstance(arguments, list) or len(arguments) < fewest:
        raise TemplateError("get_attr takes a list", hint="write {get_attr: [resource, attribute]}")
    inside = place / "get_attr"
    target = _target(arguments[0], inside / 0, compiler)
    if type(target) is Constant and not compiler.placeholders and all(type(key) is str for key in arguments):
        return GetAttr(target, Constant(arguments), place)
    path = [compiler.compile(key, inside / index) for index, key in enumerate(arguments[1:], 1)]
    return GetAttr(target, ListOf([target, *path]), place)


def _target(name: Any, place: Place, compiler: Compiler) -> Expression:
    """The graph is known before anything runs, so an item of a `map` cannot name a resource."""
    before = compiler.placeholders and compiler.placeholders.uses
    target = compiler.compile(name, place)
    if compiler.placeholders and compiler.placeholders.uses != before:
        raise TemplateError("a resource's name cannot come from an item of a map", place)
    return target


class GetFile(Expression):
    __slots__ = ("name", "place")

    def __init__(self, name: str, place: Place) -> None:
        self.name, self.place = name, place

    def evaluate(self, scope: Scope) -> Value:
        files = scope.definition.files
        try:
            return files.text(files.find(self.name, self.place))
        except TemplateError as error:
            return scope.recover(error)


@special_form("get_file")
def get_file(arguments: Any, place: Place, compiler: Compiler) -> Expression:
    """The text of a file that was submitted with the template."""
    if not isinstance(arguments, str):
        raise TemplateError(f"get_file needs a file's name as plain text, not {kind_of(arguments)}")
    compiler.files.append(arguments)
    return GetFile(arguments, place)


_FACADE = ("metadata", "deletion_policy", "update_policy")


@function("resource_facade")
def resource_facade(arguments: Value, scope: Scope) -> Value:
    """What the parent template says of the resource that this template implements."""
    if arguments not in _FACADE:
        raise TemplateError(f"the argument must be one of {', '.join(_FACADE)}")
    if scope.facade is None:
        raise TemplateError("only a nested template has a facade")
    return scope.facade[arguments]
