"""Reads an OS::Heat::Stack as what it comes to: a use of a nested template."""

import posixpath
from dataclasses import replace
from weakref import WeakKeyDictionary

from stackroll.template.definition import Definition
from stackroll.template.document import Document, Place, Problems, TemplateError
from stackroll.template.properties import normalise
from stackroll.template.template import Template
from stackroll.template.wanted import Undetermined, Wanted, entries
from stackroll_schemas.values import UNKNOWN, Secret
from stackroll_workers.heat.inline_stack import InlineStackProperties

_compiled: WeakKeyDictionary[Definition, dict[tuple[str, str], Template]] = WeakKeyDictionary()


def read_inline(definition: Definition, wanted: Wanted, owner: str) -> tuple[Template, Wanted]:
    """The template, and the resource with the template's parameters as its properties."""
    place = wanted.place / "properties"
    properties = normalise(InlineStackProperties, wanted.properties, place, owner)
    text = properties["template"]
    if text is UNKNOWN:
        raise Undetermined
    if type(text) is Secret:  # Its parts would no longer be marked.
        message = f"the template of {owner} holds a secret"
        raise TemplateError(message, place / "template", "pass the secret in 'parameters'")
    known, key = _compiled.setdefault(definition, {}), (text, place.document.name)
    if key not in known:
        known[key] = _compile(definition, text, place / "template")
    given = entries(properties["parameters"], "parameters", place / "parameters")
    return known[key], replace(wanted, properties={n: v for n, v in given.items() if v is not None})


def _compile(definition: Definition, text: str, place: Place) -> Template:
    # The files that it names are found beside its own, if it came from one.
    files = (name for name, content in definition.source.files.items() if content == text)
    name = next(files, None) or posixpath.join(posixpath.dirname(place.document.name), "(inline template)")
    problems = Problems()
    template = definition.compile(Document(name, text), problems)
    if errors := [found for found in problems.diagnostics if found.severity == "error"]:
        listed = "; ".join(f"line {found.line}: {found.message}" for found in errors)
        raise TemplateError(f"{name} is not valid: {listed}", place)
    if template.policies:  # Its text may be known too late for its gates to be vetted.
        hint = "declare them in the template around it"
        raise TemplateError("the template of an OS::Heat::Stack cannot have policies", place, hint)
    return template
