"""Wait conditions, and the signals that their handles have collected."""

import json
from typing import Any

from stackroll.converge.stack import Stack
from stackroll.converge.state import Resource, Wait
from stackroll.errors import Refused
from stackroll_schemas.values import Secret, reveal
from stackroll_workers.guests.errands import Outcome
from stackroll_workers.guests.wait_conditions import MAX_WAIT_SECONDS, Handle
from stackroll_workers.output import REASON_BYTES


def signals_of(handle: Resource) -> dict[str, dict[str, Any]]:
    """By id. They are sealed in the store, since a guest may send anything."""
    signals: dict[str, dict[str, Any]] = reveal(handle.remembered("signals", {}))
    return signals


def require_open(stack: Stack) -> None:
    """A handle's URL cannot carry a date, since a new URL would replace the servers that have the old one.

    It works while a condition may be waiting, and then for long enough that a late guest counts in a retry.
    """
    ended_at = stack.operation.ended_at
    if not stack.header.running and ended_at is not None and stack.now > ended_at + MAX_WAIT_SECONDS:
        raise Refused("the URL has expired, since nothing has waited for its signals for 12 hours", "expired")


def collect(stack: Stack, handle: Resource, kind: type[Handle[Any]], signal: Any, max_bytes: int) -> None:
    """A signal with the id of an earlier one takes its place."""
    signals = signals_of(handle)
    number = len(signals) + 1
    while str(number) in signals:
        number += 1
    try:
        name, entry = kind.read(signal, number)
    except ValueError as error:
        raise Refused(str(error)) from None
    if signals.get(name) == entry:
        return
    signals = signals | {name: entry}
    if len(json.dumps(signals)) > max_bytes:
        reason = f"the signals of {handle.path!r} would exceed the limit max_attribute_bytes ({max_bytes})"
        raise Refused(reason, "too_large")
    handle.remember(signals=Secret(signals))
    stack.touch(handle)
    stack.announce("resource.signalled", handle, f"status:{entry['status']}", signal="COMPLETE")


def begin(stack: Stack, condition: Resource, handle: Resource | None) -> Wait | Outcome:
    assert condition.task
    if condition.task.verb not in ("create", "update"):
        if condition.task.verb == "delete" and handle and condition.current:
            _forget_signals(stack, condition, handle)
        return Outcome({})
    if handle is None:
        return Outcome({}, "its handle is not a wait condition handle of this stack")
    until = stack.now + reveal(condition.aimed_at["timeout"])
    return look(stack, condition, handle) or Wait(f"the handle {handle.path!r}", until, handle.id)


def look(stack: Stack, condition: Resource, handle: Resource) -> Outcome | None:
    signals = signals_of(handle)
    if failures := [str(entry["reason"]) for entry in signals.values() if entry["status"] == "FAILURE"]:
        reasons = stack.secrets.masker().mask("; ".join(failures))
        return Outcome({}, f"it was signalled a failure: {reasons:.{REASON_BYTES}}")
    if len(signals) < reveal(condition.aimed_at["count"]):
        return None
    data = json.dumps({name: entry["data"] for name, entry in signals.items()})
    return Outcome({"data": stack.secrets.masker().conceal(data)})


def progress(condition: Resource, handle: Resource) -> str:
    return f"{len(signals_of(handle))} of {condition.aimed_at['count']} received"


def _forget_signals(stack: Stack, condition: Resource, handle: Resource) -> None:
    """A condition that failed is tried again, and a success that came too late for it must count then."""
    kept = {} if condition.established else signals_of(handle)
    handle.remember(signals=Secret({name: s for name, s in kept.items() if s["status"] == "SUCCESS"}))
    stack.touch(handle)
