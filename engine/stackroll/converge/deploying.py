"""Adds to a deployment's properties what its ids stand for: a config's content, and a way to a server."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from stackroll.converge.reading import nested_stack_name
from stackroll.converge.state import Resource, split_id
from stackroll.converge.steps import Postponed, Step
from stackroll.template.document import Place, TemplateError
from stackroll_schemas.values import UNKNOWN, Secret, Value, marks, mask, reveal
from stackroll_workers.guests.deployments import CONTENT, REACH
from stackroll_workers.heat.configs import Config, SoftwareComponentProperties
from stackroll_workers.software.model import POLLING, Reachable

if TYPE_CHECKING:
    from stackroll.converge.run import Run


class OutsideConfigs:
    """Configs that are not this stack's. The core cannot read the store, so it asks for them."""

    def __init__(self) -> None:
        self.missing: dict[str, list[Step]] = {}
        self._found: dict[str, dict[str, Any] | None] = {}

    def get(self, config_id: str, asker: Step) -> dict[str, Any] | None:
        if config_id not in self._found:
            self.missing.setdefault(config_id, []).append(asker)
            raise Postponed
        return self._found[config_id]

    def provide(self, config_id: str, record: dict[str, Any] | None) -> None:
        self._found[config_id] = record
        for step in self.missing.pop(config_id, ()):
            step.wake()


def resolve(
    run: Run, node: Step, have: Resource, properties: dict[str, Value], place: Place
) -> dict[str, Value]:
    content = _content(run, node, have, properties["config"], place / "config")
    if type(content) is dict and reveal(content.get("group")) == "component":
        try:
            SoftwareComponentProperties.model_validate(reveal(content["config"]))
        except ValidationError:
            message = "its config has the group 'component', and not the `configs` of a SoftwareComponent"
            raise TemplateError(message, place / "config") from None
    return properties | {CONTENT: content, REACH: _reach(run, properties["server"], place / "server")}


def content_of(kind: type[Config[Any]], stack_name: str, config: Resource) -> dict[str, Value]:
    name = nested_stack_name(stack_name, config.path)
    return {"name": name} | kind.content(config.properties, config.attributes)


def _content(run: Run, node: Step, have: Resource, given: Value, place: Place) -> Value:
    config_id = reveal(given)
    if not config_id or config_id is UNKNOWN:
        return config_id or {}
    if own := run.actions.ledger.objects.find(config_id):
        if issubclass(kind := run.catalog[own.type], Config):
            return content_of(kind, run.stack.name, own)
    if reveal(have.properties.get("config")) == config_id and CONTENT in have.properties:
        return have.properties[CONTENT]  # A config never changes, and may have been deleted since.
    if run.observer.rehearsing:
        return UNKNOWN
    if (record := run.configs.get(config_id, node)) is None:
        raise TemplateError(f"there is no software config {mask(given)!r:.80}", place)
    if marks(record):  # Another stack's, whose secrets are known.
        return {name: record[name] for name in ("name", "group", "config", "inputs", "outputs", "options")}
    # Whoever wrote it may have had no way to mark what is secret in it.
    inputs = [
        item | {"default": Secret(item["default"])} if item.get("default") else item
        for item in record["inputs"]
    ]
    content = {name: record[name] for name in ("name", "group", "outputs", "options")}
    return content | {"inputs": inputs, "config": record["config"] and Secret(record["config"])}


def _reach(run: Run, given: Value, place: Place) -> Value:
    """Any id that this stack does not know is taken for a server of another, whose agent polls."""
    if (server_id := reveal(given)) is UNKNOWN:
        return UNKNOWN
    if (server := run.actions.ledger.objects.find(server_id)) is None:
        with suppress(ValueError):
            other = run.stack.resources.get(split_id(server_id)[1])
            if other and other.kind != "leaf" and other.physical_id == server_id:
                hint = "a nested template names its server in the output OS::stack_id"
                raise TemplateError(f"{other.path!r} is not a server", place, hint)
        return POLLING
    return way_to(run, server, place)


def way_to(run: Run, server: Resource, place: Place) -> Value:
    kind = run.catalog[server.type]
    if not issubclass(kind, Reachable) or (reach := kind.reach(reveal(server.properties))) is None:
        hint = "a Nova server needs user_data_format SOFTWARE_CONFIG, and an inventory's host needs `connect`"
        raise TemplateError(f"nothing can be run on {server.path!r}", place, hint)
    return reach
