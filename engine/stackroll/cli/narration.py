"""An event in one line."""

from collections.abc import Mapping
from itertools import groupby, islice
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
            text = f"stack {event.stack}  {data['action']}_{data['status']} (revision {data['revision']})"
        case "batch" if verb == "started":
            members = name_members(data["members"])
            text = f"{batch_name(data)} started: {members}; {in_service(data)}"
        case "batch":
            text = f"{batch_name(data)} {data['outcome']}"
        case "gate":
            who = data.get("decided_by") if verb != "expired" else None
            by = "" if not who else " by its hook" if who == f"hook {data['name']}" else f" by {who}"
            waits = (
                _WAITS.get(data.get("transport", ""), "").format(gate=data["gate"])
                if verb == "opened"
                else ""
            )
            text = f"{batch_name(data)}: gate {data['name']} {verb}{by}{waits}"
        case _:
            text = f"{noun} {verb} by {data['by']}" if "by" in data else f"{noun} {verb}"
    reason = " | ".join(data.get("reason", "").splitlines())  # A script's output may have many.
    return f"{text}: {reason}" if reason else text


def stamped(event: Event, *, with_stack: bool = False) -> str:
    stack = f"{event.stack}  " if with_stack and not event.kind.startswith("operation.") else ""
    return f"{event.time.astimezone():%H:%M:%S}  {stack}{narrate(event)}"


def batch_name(data: dict[str, Any]) -> str:
    return (
        f"{data['policy']} {'rollback ' if data['rollback'] else ''}batch {data['batch']}/{data['batches']}"
    )


def in_service(data: dict[str, Any]) -> str:
    floor = f" (floor {data['floor']:,})" if data["floor"] else ""
    return f"{data['in_service']:,} stay in service{floor}"


def name_members(members: Mapping[str, str]) -> str:
    runs = groupby(islice(members, _NAMED), members.__getitem__)
    named = [f"{action} {', '.join(paths)}" for action, paths in runs]
    return ", ".join(named) + (f" and {len(members) - _NAMED:,} more" if len(members) > _NAMED else "")
