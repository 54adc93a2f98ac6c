"""The AsyncAPI document: where each public message travels."""

from string import Formatter
from typing import Any

from stackroll_schemas.amqp import CLOUDEVENTS_JSON, EVENTS_EXCHANGE, JOBS_EXCHANGE, hook_queue
from stackroll_schemas.json_schemas import Schema, messages, schema_for

_CONTENT_TYPES = {
    "job": "application/json",
    "reply": "application/json",
    "event": CLOUDEVENTS_JSON,
    "gate-request": CLOUDEVENTS_JSON,
    "batch-closed": CLOUDEVENTS_JSON,
    "verdict": "application/json",
}
_SIGNATURE = {
    "type": "object",
    "description": "As in Standard Webhooks.",
    "required": ["webhook-id", "webhook-timestamp", "webhook-signature"],
}
_FOR_HOOKS = ("gate-request", "batch-closed")


def asyncapi() -> Schema:
    channels = _channels()
    return {
        "asyncapi": "3.0.0",
        "info": {"title": "stackroll", "version": "1", "description": "Operations are the engine's own."},
        "servers": {
            "broker": {"host": "localhost:5672", "protocol": "amqp", "protocolVersion": "0.9.1"},
            "server": {"host": "localhost:8004", "protocol": "http"},
        },
        "channels": channels,
        "operations": {
            "takeJobs": _operation("receive", "jobs") | {"reply": {"channel": _ref("channels/replies")}},
            "publishEvents": _operation("send", "events"),
            "streamEvents": _operation("send", "eventStream"),
            "askHooks": _operation("send", "hookQueue"),
            "takeVerdicts": _operation("receive", "verdicts"),
        },
        "components": _components(),
    }


def _channels() -> Schema:
    return {
        "jobs": _channel(
            "broker",
            None,
            "Any routing key will do. Set `reply_to` and `correlation_id` to hear the replies.",
            "job",
            bindings=_exchange(JOBS_EXCHANGE, "fanout"),
        ),
        "replies": _channel(
            "broker", None, "The job's `reply_to`: acceptance or refusal, and then the outcome.", "reply"
        ),
        "events": _channel(
            "broker",
            "{noun}.{verb}.{project}.{stack}",
            "An event may come twice; `source` and `id` identify it.",
            "event",
            bindings=_exchange(EVENTS_EXCHANGE, "topic"),
        ),
        "eventStream": _channel(
            "server", "/v1/{project}/events/stream", "Server-sent events; see `Last-Event-ID`.", "event"
        ),
        "hookQueue": _channel(
            "broker",
            hook_queue("{project}", "{queue}"),
            "For a gate with `queue`; answer with a `verdict` job. A gate with `url` is posted the same.",
            *_FOR_HOOKS,
            bindings={"amqp": {"is": "queue", "queue": {"durable": True}}},
        ),
        "verdicts": _channel(
            "server",
            "/v1/{project}/gates/{gate}",
            "Posted with the request's `token`, or given as the body of a webhook's 200.",
            "verdict",
        ),
    }


def _channel(server: str, address: str | None, description: str, *names: str, **more: Any) -> Schema:
    parameters = [name for _, name, _, _ in Formatter().parse(address or "") if name]
    return {
        "address": address,
        "description": description,
        "servers": [_ref(f"servers/{server}")],
        "messages": {name: _ref(f"components/messages/{name}") for name in names},
        **({"parameters": {name: {} for name in parameters}} if parameters else {}),
        **more,
    }


def _exchange(name: str, kind: str) -> Schema:
    return {"amqp": {"is": "routingKey", "exchange": {"name": name, "type": kind, "durable": True}}}


def _operation(action: str, channel: str) -> Schema:
    return {"action": action, "channel": _ref(f"channels/{channel}")}


def _components() -> Schema:
    kinds, described, definitions = messages(), Schema(), Schema()
    for name, content_type in _CONTENT_TYPES.items():
        payload = schema_for(kinds[name], "#/components/schemas/{model}")
        definitions |= payload.pop("$defs", {})
        headers = {"headers": _SIGNATURE} if name in _FOR_HOOKS else {}
        described[name] = {"contentType": content_type, **headers, "payload": payload}
    return {"messages": described, "schemas": definitions}


def _ref(path: str) -> Schema:
    return {"$ref": f"#/{path}"}
