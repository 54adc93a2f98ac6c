"""A rollout policy, as a template writes it."""

import math
import re
from fractions import Fraction
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from stackroll_schemas.gates import GateTransport, When
from stackroll_workers.property_types import Seconds, one_or_more
from stackroll_workers.resource_type import PropertyModel, Text


def _amount(value: Any) -> Any:
    text = str(value).replace(" ", "")
    if re.fullmatch(r"\d{1,9}", text):
        return int(text)
    if re.fullmatch(r"\d{1,3}(\.\d{1,6})?%", text) and float(text[:-1]) <= 100:
        return text
    raise ValueError("expected a whole number of members, or a share from 0% to 100%")


def _http_url(url: str) -> str:
    parts = urlsplit(url)
    if (
        parts.scheme not in ("http", "https")
        or not parts.hostname
        or parts.port == 0
        or re.search(r"\s", url)
    ):
        raise ValueError("expected an http or https URL")
    return url


Amount = Annotated[int | str, BeforeValidator(_amount)]
"""A number of members, or a share of the pool such as "25%"."""
Label = Annotated[str, Field(pattern=r"^[\w.-]+$", max_length=100)]


def _members(amount: int | str, size: int) -> Fraction:
    """Exact, since 7% of 100 as a float rounds up to 8."""
    return Fraction(amount[:-1]) * size / 100 if isinstance(amount, str) else Fraction(amount)


class GatePolicy(PropertyModel):
    when: When
    url: Annotated[str, AfterValidator(_http_url)] | None = None
    queue: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]+$", max_length=100)] | None = None
    run: Annotated[list[Text], Field(min_length=1)] | None = None
    batches: Annotated[list[Annotated[int, Field(ge=1)]], BeforeValidator(one_or_more)] | None = None
    """The batches that it guards, from 1. By default all."""
    timeout: Annotated[Seconds, Field(gt=0)] = 3600
    on_timeout: Literal["abort", "approve"] = "abort"
    max_wait: Seconds = 86400
    """How far `wait` verdicts may move the deadline, in all."""

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        if sum(way is not None for way in (self.url, self.queue, self.run)) > 1:
            raise ValueError("a gate takes only one of url, queue and run")
        return self

    @property
    def transport(self) -> GateTransport:
        return "url" if self.url else "queue" if self.queue else "run" if self.run else "person"


class RolloutPolicy(PropertyModel):
    type: Literal["rollout"]
    targets: Annotated[list[Text], Field(min_length=1), BeforeValidator(one_or_more)]
    """Groups or single resources, counted as one pool. A nested one is written `outer/inner`."""
    steps: Annotated[list[Amount], Field(min_length=1), BeforeValidator(one_or_more)] = [1]
    """Batch sizes. The last repeats."""
    min_in_service: Amount = 0
    max_surge: Amount = 0
    pause: Seconds = 0
    batch_by: Text | None = None
    """A level of the inventory's topology. No batch has members in two of its domains."""
    on_abort: Literal["rollback", "hold"] = "rollback"
    gates: dict[Label, GatePolicy] = {}

    @model_validator(mode="after")
    def _steps_move(self) -> Self:
        if any(not _members(step, 100) for step in self.steps):
            raise ValueError("a step of 0 would never change anything")
        return self

    def step(self, batch: int, size: int) -> int:
        return max(1, math.floor(_members(self.steps[min(batch, len(self.steps)) - 1], size)))

    def floor(self, old_size: int, new_size: int) -> int:
        return math.ceil(_members(self.min_in_service, min(old_size, new_size)))

    def ceiling(self, old_size: int, new_size: int) -> int:
        larger = max(old_size, new_size)
        return larger + math.floor(_members(self.max_surge, larger))


class HeatPolicy(RolloutPolicy):
    """A group's `update_policy`: its floor gives way to a small group, and it surges as far as it must."""

    def floor(self, old_size: int, new_size: int) -> int:
        return min(super().floor(old_size, new_size), old_size, new_size)


def heat_policy(max_batch_size: int, pause_time: float, min_in_service: int = 0) -> HeatPolicy:
    return HeatPolicy.model_construct(
        type="rollout",
        targets=[],
        steps=[max_batch_size],
        min_in_service=min_in_service,
        max_surge=max_batch_size,
        pause=pause_time,
        on_abort="hold",
    )
