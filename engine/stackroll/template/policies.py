"""Reads the policies that a template and its environments declare."""

from collections.abc import Iterator
from dataclasses import dataclass

from stackroll.errors import suggest
from stackroll.placement.policy import PlacementPolicy
from stackroll.rollout.policy import RolloutPolicy
from stackroll.template.document import Place, TemplateError
from stackroll.template.expressions import evaluate
from stackroll.template.properties import normalise
from stackroll.template.scope import Scope, child_path
from stackroll.template.wanted import entries
from stackroll_schemas.values import Value, is_unknown, reveal
from stackroll_workers.resource_type import PropertyModel

POLICY_TYPES: dict[str, type[PropertyModel]] = {"rollout": RolloutPolicy, "placement": PlacementPolicy}


@dataclass(frozen=True, slots=True)
class DeclaredPolicy:
    name: str
    """With the path of the nested template that declares it."""
    settings: dict[str, Value]
    """As it is stored: secrets are marked, and targets are paths from the top of the stack."""
    place: Place

    @property
    def policy(self) -> RolloutPolicy:
        return parse_policy(self.settings)


def parse_policy(settings: dict[str, Value]) -> RolloutPolicy:
    return RolloutPolicy.model_validate(reveal(settings))


def declared_policies(scope: Scope, kind: str = "rollout") -> Iterator[DeclaredPolicy]:
    """An environment's policy replaces the top template's of that name, or removes it by being null."""
    section = scope.template.document.root / "policies"
    declared = {name: (expression, section / name) for name, expression in scope.template.policies.items()}
    if not scope.path:
        declared |= scope.definition.environment.policies
    for name, (expression, place) in declared.items():
        given = evaluate(expression, scope)
        if given is None:
            continue
        owner = f"policy {name!r}"
        given = entries(given, owner, place)
        if (stated := str(given.get("type"))) not in POLICY_TYPES:
            raise TemplateError(
                f"{owner} needs a known 'type'", place / "type", suggest(stated, POLICY_TYPES)
            )
        if stated != kind:
            continue
        settings = normalise(POLICY_TYPES[kind], given, place, owner, "setting")
        if not is_unknown(settings):
            targets = [child_path(scope.path, target) for target in reveal(settings["targets"])]
            yield DeclaredPolicy(child_path(scope.path, name), settings | {"targets": targets}, place)
