"""Everything that one revision of a stack is made from, each file parsed and compiled once."""

import re
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from functools import cached_property
from typing import Any

from stackroll.errors import Refused, suggest
from stackroll.limits import Limits
from stackroll.template import functions  # noqa: F401  Registers them.
from stackroll.template.cloud_names import CloudName
from stackroll.template.confined import Confined, Sandbox
from stackroll.template.document import Document, Place, Problems, TemplateError, TemplateErrors
from stackroll.template.environment import Environment
from stackroll.template.files import Files
from stackroll.template.graph import Graph
from stackroll.template.groups import GroupType
from stackroll.template.hidden import hidden_names, may_hide, perhaps_hidden_names
from stackroll.template.loader import parse, unfit_for_json
from stackroll.template.nameable import nameable_types
from stackroll.template.parameters import Parameter, check_default
from stackroll.template.registry import Mapped
from stackroll.template.template import Template, compile_template
from stackroll.template.versions import STACKROLL
from stackroll_schemas.sources import Source
from stackroll_schemas.values import UNKNOWN
from stackroll_workers.heat.inline_stack import InlineStack
from stackroll_workers.placed import Placeable, PlacedProperties
from stackroll_workers.resource_type import Catalog, ResourceType

Implementation = Template | type[GroupType[Any]] | type[ResourceType[Any]]
"""What a resource's `type` stands for."""

TEMPLATE_ENDINGS = (".yaml", ".yml", ".template", ".json", ".hot")
_ENDING = "|".join(map(re.escape, TEMPLATE_ENDINGS))
_IS_FILE = rf"""["']?\s*+:(?!:)\s*+["']?([^\n"',#{{}}]{{1,1024}}(?:{_ENDING}))\b"""
_TYPE_IS_FILE, _MAPPED_TO_FILE = f"type{_IS_FILE}", rf"::[\w*.-]+{_IS_FILE}"
MAX_PATH_BYTES = 1024
"""PostgreSQL indexes at most 2,704 bytes, and the path of a component's instance is made of two."""
EMPTY_SOURCE = {"template": {"heat_template_version": STACKROLL}}


def names_a_template(name: str) -> bool:
    return name.lower().endswith(TEMPLATE_ENDINGS)


class Definition:
    def __init__(
        self,
        source: Source,
        catalog: Catalog,
        limits: Limits,
        files: Mapping[str, str] | None = None,
        *,
        sandbox: Sandbox | None = None,
    ) -> None:
        """Raises Refused if the template cannot be read. `files` stands in for the source's own.

        A template with `yaql` or an `allowed_pattern` needs the `sandbox`.
        """
        self.source, self.catalog, self.limits = source, catalog, limits
        self.problems, self.confined = Problems(), Confined(sandbox, limits)
        self.files = Files(source.files if files is None else files)
        self.graphs: dict[Template, Graph] = {}
        """The graphs that are the same for every use of their template."""
        self._nameable = nameable_types(catalog)
        self.cloud_names: list[CloudName] = []
        """What the cloud must have, once the definition has been checked."""
        self.types: Mapping[str, Place] = {}
        """Once it has been vetted, the types that it is known to use."""
        self._templates: dict[str, Template] = {}
        self._resolved: dict[tuple[str, str], Implementation] = {}
        with self.problems.collecting():
            if problem := unfit_for_json(source.parameters, limits.max_value_depth):
                raise TemplateError(f"in the parameters, {problem}")
            self.template = self.compile(Document(source.template_name, source.template), self.problems)
        if not hasattr(self, "template"):
            self.problems.refuse_on_errors()
        self.environment = Environment(self.template, self._declarations)
        self._add_environments()
        self.environment.override(
            {name: value for name, value in source.parameters.items() if value is not None}
        )

    @property
    def parameters(self) -> dict[str, Any]:
        """The values given for the top template."""
        return self.environment.parameters

    def without_default(self, template: Template) -> list[str]:
        """The parameters that must be given a value."""
        defaults = self.environment.parameter_defaults
        return [name for name, p in template.parameters.items() if p.default is None and name not in defaults]

    def describe_parameters(
        self, template: Template | None = None, given: Mapping[str, Any] | None = None
    ) -> dict[str, dict[str, Any]]:
        """As Heat's validate call does: of the top template, or of a nested one with its properties."""
        values = given or (self.parameters if template is None else {})
        return {
            name: parameter.describe(values.get(name), self.environment.parameter_defaults.get(name))
            for name, parameter in (template or self.template).parameters.items()
        }

    @property
    def has_policies(self) -> bool:
        templates = (self.template, *self._templates.values())
        return bool(self.environment.policies) or any(template.policies for template in templates)

    @cached_property
    def places_servers(self) -> bool:
        """Nova's servers count only where a policy or a pin may ask where they are."""
        model = Placeable if "placement" in self.as_json or "batch_by" in self.as_json else PlacedProperties
        return any(issubclass(kind.Properties, model) for kind in self._mentioned_types)

    @property
    def may_need_cloud(self) -> bool:
        return any(kind.needs_cloud for kind in self._mentioned_types)

    @cached_property
    def _mentioned_types(self) -> list[type[ResourceType[Any]]]:
        """Those that it names anywhere, or maps a wildcard onto. It errs towards more."""
        families = {name: "".join(name.rpartition("::")[:2]) for name in self.catalog}
        # One search of the source for each family, and not one for each type.
        found = (re.findall(rf"{re.escape(family)}[\w*.-]+", self.as_json) for family in {*families.values()})
        named = " ".join({mention for mentions in found for mention in mentions})
        return [
            self.catalog[name] for name, family in families.items() if name in named or f"{family}*" in named
        ]

    @cached_property
    def as_json(self) -> str:
        """Its source."""
        return self.source.model_dump_json()

    def resolve(self, name: str, path: str, place: Place) -> Implementation:
        if len(path.encode()) > MAX_PATH_BYTES:
            message = f"with the names around it, this resource's path has more than {MAX_PATH_BYTES} bytes"
            raise TemplateError(message, place, "shorten the names")
        if self.environment.registry.names_resources:
            return self._resolve(name, path, place)
        key = (name, place.document.name)
        if key not in self._resolved:
            self._resolved[key] = self._resolve(name, path, place)
        return self._resolved[key]

    def touch_files(self) -> None:
        """Look up every file that any branch could use, so that a client can tell what to submit."""
        pending, seen = [self.template], set[str]()
        mapped = [(name, place.document.name) for name, place in self.environment.registry.targets()]
        for name, environment in self.environment.files:
            self.files.locate(name, environment)
        while pending:
            template = pending.pop()
            beside = template.document.name
            names = [*mapped, *((name, beside) for name in _type_names(template.data.get("resources")))]
            keys = [self.files.locate(name, origin) for name, origin in names if names_a_template(name)]
            keys += [self.files.locate(name, beside) for name in template.files]  # OS::Heat::Stack runs one.
            for key in keys:
                if key and key not in seen and (nested := self._peek(key)):
                    seen.add(key)
                    pending.append(nested)
            mapped = []

    def hidden_by(self, name: str, path: str, place: Place) -> Set[str]:
        """The names under which a type may be given a value to hide. A group or a stack passes them on."""
        with suppress(TemplateError):
            found = self.resolve(name, path, place)
            if isinstance(found, Template):
                return hidden_names(found.data)
            if not issubclass(found, GroupType | InlineStack):
                return set()
        return self._hidden_in_files

    def nested(self, key: str) -> Template:
        if key not in self._templates:
            self._templates[key] = self.compile(Document(key, self.files.text(key)), self.problems)
        return self._templates[key]

    def compile(self, document: Document, problems: Problems) -> Template:
        text = str(document.content)
        unknowable = self._maps_to_absent_file or self._lacks_template(_TYPE_IS_FILE, text, document.name)
        document.hidden_in_nested = perhaps_hidden_names(text, {}) if unknowable else self._hidden_in_files
        template = compile_template(document, self.limits, problems, self.confined)
        # As in Heat, an environment's default takes the place of a nested template's own.
        replaced = self.environment.parameter_defaults if hasattr(self, "environment") else ()
        for name, parameter in template.parameters.items():
            if parameter.default not in (None, UNKNOWN) and name not in replaced:
                check_default(parameter, problems, self.confined)
        return template

    def _declarations(self, name: str) -> list[Parameter]:
        templates = (self.template, *self._all_templates)
        return [template.parameters[name] for template in templates if name in template.parameters]

    @cached_property
    def _hidden_in_files(self) -> set[str]:
        hiding = (
            text
            for key, text in self.source.files.items()
            if may_hide(text) or (names_a_template(key) and "hidden" in text)
        )
        return {name for text in hiding for name in perhaps_hidden_names(text, parse(text, self.limits))}

    @cached_property
    def _maps_to_absent_file(self) -> bool:
        source = self.source
        texts = {"": str(source.environment)} | {n: source.files.get(n, "") for n in source.environment_files}
        return any(self._lacks_template(_MAPPED_TO_FILE, text, name) for name, text in texts.items())

    def _lacks_template(self, mention: str, text: str, origin: str) -> bool:
        """Then nothing tells which values it would hide. It goes by words, since the text may not parse."""
        texts = self.source.files
        keys = (Files(texts).locate(name, origin) for name in set(re.findall(mention, text)))
        return any(key is None or "heat_template_version" not in texts[key] for key in keys)

    @cached_property
    def _all_templates(self) -> list[Template]:
        return [template for key in self.source.files if (template := self._peek(key))]

    def _peek(self, key: str) -> Template | None:
        """A file's template, if it is one. Its problems are reported only where it is used."""
        if "heat_template_version" in (text := self.files.text(key)):
            with suppress(TemplateError, Refused):
                return self.compile(Document(key, text), Problems())
        return None

    def _resolve(self, name: str, path: str, place: Place) -> Implementation:
        seen, origin = [name], place
        while mapped := self._mapping(name, path, place):
            name, origin = mapped
            if name in seen or len(seen) > self.limits.max_nesting:
                raise TemplateError(
                    f"resource_registry goes in a circle: {' -> '.join([*seen, name])}", origin
                )
            seen.append(name)
        if found := self._nameable.get(name):
            return found
        if key := self.files.locate(name, origin.document.name):
            return self.nested(key)
        place.conceal_beside("properties")  # Nothing tells which of them the type would hide.
        if names_a_template(name):
            raise self.files.not_found(name, origin)
        hint = suggest(name, self._nameable) or "map it in an environment's resource_registry"
        raise TemplateError(f"unknown resource type {name!r}", origin, hint)

    def _mapping(self, name: str, path: str, place: Place) -> Mapped | None:
        """A template that stands in for a type can use the real one."""
        for target, origin in self.environment.registry.lookup(name, path):
            if target == name:
                break
            if self.files.locate(target, origin.document.name) != place.document.name:
                return target, origin
        return None

    def _add_environments(self) -> None:
        named = {name: self.files.locate(name, "") for name in self.source.environment_files}
        unread = [TemplateError(f"the environment file {n!r} was not found") for n in named if not named[n]]
        keys = filter(None, map(named.get, self.source.environment_files))
        inline = Document("environment", self.source.environment)
        for document in (inline, *(Document(key, self.files.text(key)) for key in keys)):
            try:
                self.environment.add(document, self.limits, self.problems)
            except TemplateError as error:
                unread.append(error)
        if unread:  # Going on would report each value and type that they give as missing.
            self.problems.record(TemplateErrors(unread))
            self.problems.refuse_on_errors()


def _type_names(data: Any) -> Iterator[str]:
    """Whatever could name a type: a resource's `type`, also inside a group, and a chain's `resources`."""
    if isinstance(data, dict):
        for key, item in data.items():
            if key == "type" and isinstance(item, str):
                yield item
            elif key == "resources" and isinstance(item, list):
                yield from (name for name in item if isinstance(name, str))
            else:
                yield from _type_names(item)
