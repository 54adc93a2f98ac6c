"""Compiles and evaluates templates with no engine."""

from textwrap import dedent

from stackroll.errors import Refused
from stackroll.limits import Limits
from stackroll.sandbox import sandbox
from stackroll.template.check import check
from stackroll.template.definition import Definition
from stackroll.template.paths import dig
from stackroll.template.scope import Scope, bind_parameters
from stackroll_schemas.sources import Source
from stackroll_workers.catalog import load_catalog

NEWEST = "2027-01-01"


def source(body, version=NEWEST, **fields):
    text = f"heat_template_version: {version}\n" + dedent(body).lstrip("\n")
    return Source(template=text, template_name="t.yaml", **fields)


def define(given, limits=None):
    return Definition(given, load_catalog(), limits or Limits(), sandbox=sandbox)


def diagnose(given, limits=None):
    try:
        definition = define(given, limits)
        check(definition)
    except Refused as refusal:
        return refusal.diagnostics
    return definition.problems.diagnostics


def problems(body, version=NEWEST, limits=None, **fields):
    return diagnose(source(body, version, **fields), limits)


def output(expression):
    """Two lines of a template, with the expression on the second."""
    return f"outputs:\n  o: {{value: {expression}}}\n"


class World:
    """Every resource has the same attributes."""

    def __init__(self, attributes):
        self._attributes = attributes

    def reference(self, path):
        return f"id of {path}"

    def attribute(self, path, keys):
        return dig(self._attributes, keys)

    def pseudo_parameter(self, name, path):
        return name


def scope_of(given, **attributes):
    definition = define(given)
    values = bind_parameters(definition, definition.template, definition.parameters, None)
    definition.problems.refuse_on_errors()
    return Scope(definition, definition.template, values, World(attributes))


def value_of(expression, version=NEWEST, sections="", **attributes):
    """The expression can read `attributes` from the resource `r`."""
    body = f"{dedent(sections)}\nresources: {{r: {{type: OS::Heat::None}}}}\n{output(expression)}"
    scope = scope_of(source(body, version), **attributes)
    return scope.output(scope.template.outputs["o"])
