"""Everything that one revision of a stack is made from, each file parsed and compiled once."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from stackroll.errors import suggest
from stackroll.limits import Limits
from stackroll.template import functions  # noqa: F401  Registers them.
from stackroll.template.document import Document, Place, Problems, TemplateError
from stackroll.template.environment import merge_environments
from stackroll.template.files import Files
from stackroll.template.graph import Graph
from stackroll.template.groups import GROUP_TYPES, GroupType
from stackroll.template.template import Template, compile_template
from stackroll.template.versions import STACKROLL
from stackroll_schemas.sources import Source
from stackroll_workers.resource_type import Catalog, ResourceType

Implementation = Template | type[GroupType[Any]] | type[ResourceType[Any]]
"""What a resource's `type` stands for."""

TEMPLATE_ENDINGS = (".yaml", ".yml", ".template", ".json", ".hot")
EMPTY_SOURCE = {"template": {"heat_template_version": STACKROLL}}


class Definition:
    def __init__(
        self, source: Source, catalog: Catalog, limits: Limits, files: Mapping[str, str] | None = None
    ) -> None:
        """Raises Refused if the template cannot be read. `files` stands in for the source's own."""
        self.source, self.catalog, self.limits = source, catalog, limits
        self.problems = Problems()
        self.files = Files(source.files if files is None else files)
        self.graphs: dict[Template, Graph] = {}
        """The graphs that are the same for every use of their template."""
        self._templates: dict[str, Template] = {}
        self._resolved: dict[tuple[str, str], Implementation] = {}
        with self.problems.collecting():
            self.template = compile_template(
                Document(source.template_name, source.template), limits, self.problems
            )
        if not hasattr(self, "template"):
            self.problems.refuse_on_errors()
        self.environment = merge_environments(self._environments(), self.template, limits, self.problems)

    @property
    def parameters(self) -> dict[str, Any]:
        """The values given for the top template. Null means that none was."""
        given = self.environment.parameters | self.source.parameters
        return {name: value for name, value in given.items() if value is not None}

    @property
    def has_policies(self) -> bool:
        templates = (self.template, *self._templates.values())
        return bool(self.environment.policies) or any(template.policies for template in templates)

    def resolve(self, name: str, path: str, place: Place) -> Implementation:
        if self.environment.registry.names_resources:
            return self._resolve(name, path, place)
        key = (name, place.document.name)
        if key not in self._resolved:
            self._resolved[key] = self._resolve(name, path, place)
        return self._resolved[key]

    def touch_files(self) -> None:
        """Look up every file that any branch could use, so that a client can tell what to submit."""
        pending, seen = [self.template], {self.template}
        mapped = [(name, place.document.name) for name, place in self.environment.registry.targets()]
        while pending:
            template = pending.pop()
            beside = template.document.name
            for name in template.files:
                self.files.locate(name, beside)
            for name, origin in (
                *mapped,
                *((name, beside) for name in _type_names(template.data.get("resources"))),
            ):
                with suppress(TemplateError):  # Reported if the file turns out to be used.
                    key = self.files.locate(name, origin) if name.endswith(TEMPLATE_ENDINGS) else None
                    if key and (nested := self.nested(key)) not in seen:
                        seen.add(nested)
                        pending.append(nested)
            mapped = []

    def nested(self, key: str) -> Template:
        if key not in self._templates:
            self._templates[key] = compile_template(
                Document(key, self.files.text(key)), self.limits, self.problems
            )
        return self._templates[key]

    def _resolve(self, name: str, path: str, place: Place) -> Implementation:
        seen, origin = [name], place
        while (mapped := self.environment.registry.lookup(name, path)) and mapped[0] != name:
            name, origin = mapped
            if name in seen or len(seen) > self.limits.max_nesting:
                raise TemplateError(
                    f"resource_registry goes in a circle: {' -> '.join([*seen, name])}", origin
                )
            seen.append(name)
        if found := GROUP_TYPES.get(name) or self.catalog.get(name):
            return found
        if name.endswith(TEMPLATE_ENDINGS) or self.files.locate(name, origin.document.name):
            return self.nested(self.files.find(name, origin))
        hint = suggest(name, [*GROUP_TYPES, *self.catalog]) or "map it in an environment's resource_registry"
        raise TemplateError(f"unknown resource type {name!r}", origin, hint)

    def _environments(self) -> Iterator[Document]:
        yield Document("environment", self.source.environment)
        for name in self.source.environment_files:
            if key := self.files.locate(name, ""):
                yield Document(key, self.files.text(key))
            else:
                self.problems.record(TemplateError(f"the environment file {name!r} was not found"))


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
