"""The interface of types whose actions end with a signal. The core calls it, so it does no I/O."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from stackroll_schemas.tasks import Verb
from stackroll_workers.output import REASON_BYTES, tail, with_words

Purpose = Literal["metadata", "signal"]
"""What a signed URL is good for."""


@dataclass(frozen=True, slots=True)
class Errand:
    """One run for a server's agent."""

    group: str
    """The name of the agent's hook."""
    config: Any
    inputs: list[dict[str, Any]]
    outputs: list[dict[str, Any]] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)
    name: str | None = None
    """An agent runs what it has in the order of the names."""
    awaited: bool = True
    patience: float | None = None
    """Seconds that it may take once it is fetched. None if only the operation's timeout bounds the wait."""
    keeps_outputs: bool = True
    """An output that it does not write has the value of the run before."""

    def written(self, signal: Mapping[str, Any]) -> dict[str, Any]:
        return {name: signal[name] for output in self.outputs if (name := output["name"]) in signal}

    def unwritten(self, earlier: Mapping[str, Any]) -> dict[str, Any]:
        return {o["name"]: earlier.get(o["name"]) if self.keeps_outputs else None for o in self.outputs}


@dataclass(frozen=True, slots=True)
class Outcome:
    attributes: dict[str, Any]
    failure: str | None = None
    found: dict[str, Any] | None = None
    """If the failure is drift that a check has found: as `Drift` has it."""


class RunByAgent:
    """Mixed into a type whose property `server` is the id of a server whose agent does its work."""

    stays_on_offer: ClassVar[bool] = False
    """The agent is still shown a run that has ended, so a server that is rebuilt runs it again."""

    @classmethod
    @abstractmethod
    def runs_on(cls, verb: Verb, properties: Mapping[str, Any]) -> bool: ...

    @classmethod
    @abstractmethod
    def errand(
        cls, verb: Verb, properties: Mapping[str, Any], engine_inputs: Mapping[str, Any], earlier: Any
    ) -> Errand:
        """`earlier` has the attributes that the resource has now. Raises ValueError."""

    @classmethod
    @abstractmethod
    def outcome(cls, verb: Verb, errand: Errand, signal: Mapping[str, Any], earlier: Any) -> Outcome: ...


class Addressed:
    """Mixed into a computed type that has a signed URL among its attributes."""

    purpose: ClassVar[Purpose]
    needs_address: ClassVar[bool] = True
    """It is of no use without one."""

    @classmethod
    @abstractmethod
    def attributes_at(cls, url: str) -> dict[str, Any]:
        """All of them are secret."""


def variable(name: str, value: Any) -> dict[str, Any]:
    return {"name": name, "type": "String", "description": "", "value": value}


def printed(signal: Mapping[str, Any], name: str, limit: int) -> str:
    """The end of some text in a signal."""
    text = str(signal.get(name) or "").encode(errors="replace")
    return tail(text, len(text), limit).rstrip("\n")


def failure_of(signal: Mapping[str, Any]) -> str | None:
    if not (code := signal.get("deploy_status_code")) or str(code) == "0":
        return None
    streams = (printed(signal, name, REASON_BYTES).strip() for name in ("deploy_stderr", "deploy_stdout"))
    how = f"the script exited with code {printed(signal, 'deploy_status_code', 20)}"
    return with_words(how, next(filter(None, streams), ""))
