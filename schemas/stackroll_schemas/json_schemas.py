"""JSON Schema for every message, from its model."""

from functools import reduce
from operator import or_
from typing import Any, Literal

from pydantic import BaseModel, TypeAdapter, create_model
from pydantic.json_schema import DEFAULT_REF_TEMPLATE, GenerateJsonSchema

from stackroll_schemas.event_data import EVENT_DATA
from stackroll_schemas.events import TYPE_PREFIX, Event, EventKind
from stackroll_schemas.gates import BatchClosed, GateRequest, Verdict
from stackroll_schemas.jobs import Job, Reply
from stackroll_schemas.tasks import Directive, Report, TaskBatch

Schema = dict[str, Any]


class _OnTheWire(GenerateJsonSchema):
    def model_fields_schema(self, schema: Any) -> Schema:
        """A model knows its own `action` or `type`, but a message has to state it."""
        made = super().model_fields_schema(schema)
        tags = [name for name in ("action", "type") if "const" in made["properties"].get(name, {})]
        if tags:
            made["required"] = list(dict.fromkeys([*tags, *made.get("required", ())]))
        return made

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def schema_for(kind: Any, ref_template: str = DEFAULT_REF_TEMPLATE) -> Schema:
    return TypeAdapter(kind).json_schema(ref_template=ref_template, schema_generator=_OnTheWire)


def typed_event(kind: EventKind) -> type[BaseModel]:
    fields: dict[str, Any] = {"type": Literal[TYPE_PREFIX + kind], "data": EVENT_DATA[kind]}
    return create_model(f"{kind.title().replace('.', '')}Event", __base__=Event, **fields)


def messages() -> dict[str, Any]:
    """The types, by the names of their files."""
    return {
        "job": Job,
        "reply": Reply,
        "event": reduce(or_, map(typed_event, EVENT_DATA)),
        "gate-request": GateRequest,
        "batch-closed": BatchClosed,
        "verdict": Verdict,
        # Between stackroll's own processes, and sealed on the broker.
        "task-batch": TaskBatch,
        "report": Report,
        "directive": Directive,
    }


def json_schemas() -> dict[str, Schema]:
    return {
        name: {"$schema": GenerateJsonSchema.schema_dialect, "$id": f"urn:stackroll:schema:1:{name}"}
        | schema_for(kind)
        for name, kind in messages().items()
    }
