"""An event in one line."""

from collections.abc import Mapping
from typing import Any

from stackroll_schemas.events import Event

_NAMED = 6
_WAITS = {
    "person": ", waiting for a person: {gate}",
    "url": ", asking its webhook",
    "queue": ", asking its queue",
    "run": ", running its command",
}


def narrate(event: Event) -> str:
    data, (noun, _, verb) = event.data, event.kind.partition(".")
    match noun:
        case "resource" if verb in ("paused", "resumed", "signalled"):
            text = f"{event.subject}  {verb}"
        case "resource":
            text = f"{event.subject}  {data['action']}_{data['status']}"
        case "drift":
            text = f"{event.subject}  {data.get('finding', 'is as wanted again')}"
        case "operation":
            text = f"{event.stack}  {data['action']}_{data['status']} (revision {data['revision']})"
        case "batch" if verb == "started":
            members = name_members(data["members"])
            text = f"{batch_name(data)} started: {members}; {data['in_service']} stay in service"
        case "batch":
            text = f"{batch_name(data)} {data['outcome']}"
        case "gate":
            by = f" by {data['decided_by']}" if "decided_by" in data and verb != "expired" else ""
            waits = (
                _WAITS.get(data.get("transport", ""), "").format(gate=data["gate"])
                if verb == "opened"
                else ""
            )
            text = f"{batch_name(data)}: gate {data['name']} {verb}{by}{waits}"
        case _:
            text = f"{noun} {verb} by {data['by']}" if "by" in data else f"{noun} {verb}"
    return f"{text}: {reason}" if (reason := data.get("reason")) else text


def stamped(event: Event, *, with_stack: bool = False) -> str:
    stack = f"{event.stack}  " if with_stack and not event.kind.startswith("operation.") else ""
    return f"{event.time.astimezone():%H:%M:%S}  {stack}{narrate(event)}"


def batch_name(data: dict[str, Any]) -> str:
    return (
        f"{data['policy']} {'rollback ' if data['rollback'] else ''}batch {data['batch']}/{data['batches']}"
    )


def name_members(members: Mapping[str, str]) -> str:
    named = [f"{action} {path}" for path, action in list(members.items())[:_NAMED]]
    return ", ".join(named) + (f" and {len(members) - _NAMED} more" if len(members) > _NAMED else "")
