"""Takes an object that exists already into the stack, in place of creating one."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from stackroll.converge import conditions
from stackroll.converge.state import Resource
from stackroll.errors import Refused
from stackroll_schemas.values import reveal
from stackroll_workers.guests.deployments import Deployment
from stackroll_workers.guests.wait_conditions import Handle, WaitCondition
from stackroll_workers.resource_type import Computed

if TYPE_CHECKING:
    from stackroll.converge.leaf import Leaf


def adopt(node: Leaf, target: Resource, adopted: dict[str, Any]) -> None:
    kind, stack, actions = node.implementation, node.walk.stack, node.walk.actions
    given = adopted["attributes"]
    needed = () if kind.read_when_adopted else kind.secret_attributes
    if missing := [name for name in needed if given.get(name) is None]:
        node.fail(f"it cannot be adopted without its attribute {missing[0]!r}")
    known = actions.ledger.foreseen(kind, target.properties)
    attributes = known if issubclass(kind, Computed) else known | given
    if kind.read_when_adopted:  # Only that reading may give it, since it shows that the object is ours.
        attributes.pop("show", None)
    elif issubclass(kind, Handle):
        _replay_signals(node, target, kind, given.get("signals", ()))
    elif kind is WaitCondition and not given and (handle := actions.waits.handle_of(target)):
        outcome = conditions.look(stack, target, handle)
        attributes |= outcome.attributes if outcome else {}
    elif issubclass(kind, Deployment) and not given and _has_answered(kind, reveal(target.properties)):
        target.remember(outputs_unknown=True)
    actions.ledger.take_on(target, "ADOPT", adopted["physical_id"] or stack.key(target), attributes)
    if kind.read_when_adopted:
        actions.start(target, "update", target.properties)


def _replay_signals(node: Leaf, handle: Resource, kind: type[Handle[Any]], signals: Any) -> None:
    if not isinstance(signals, list | tuple) or not all(isinstance(signal, dict) for signal in signals):
        node.fail("its attribute 'signals' must be a list of maps")
    walk = node.walk
    try:
        for signal in signals:
            conditions.collect(walk.stack, handle, kind, signal, walk.definition.limits.max_attribute_bytes)
    except Refused as refusal:
        node.fail(refusal.reason)


def _has_answered(kind: type[Deployment[Any]], properties: dict[str, Any]) -> bool:
    return properties["signal_transport"] != "NO_SIGNAL" and kind.runs_on("create", properties)
