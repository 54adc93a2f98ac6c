"""How a job that did not complete is reported: its root cause first, and then where that leaves the stack."""

from collections.abc import Iterable, Iterator
from typing import Any

from stackroll.cli.tally import is_own_failure
from stackroll_schemas.events import Event
from stackroll_schemas.jobs import Reply

_LISTED_FAILURES = 10


class Ending:
    def __init__(self, accepted: Reply) -> None:
        self._stack = accepted.stack
        self._cause = ""
        self._failures: dict[str, str] = {}
        self._held = False
        self._last: dict[str, Any] = {}
        """The data of the latest event about an operation."""

    def note(self, events: Iterable[Event]) -> None:
        for event in events:
            kind, data = event.kind, event.data
            if kind == "resource.failed" and is_own_failure(data) and data["action"] != "CHECK":
                self._failures.setdefault(event.subject or "", data["reason"])
            elif kind == "rollout.held":
                self._held, self._cause = True, self._cause or data["reason"]
            elif kind.startswith("operation."):
                self._last = data
                self._held &= kind == "operation.failed"
                if kind == "operation.failed" and data["action"] != "CHECK":  # A repair may follow.
                    self._cause = self._cause or data["reason"]

    def describe(self, reply: Reply) -> Iterator[str]:
        if reply.status == "superseded":
            yield f"{reply.reason}; see: stackroll show {self._stack}"
        elif reply.status != "completed":
            cause = self._cause if self._cause and self._cause in reply.reason else reply.reason
            yield f"{reply.status}: {cause}"
            yield from self._other_failures(cause)
            yield from self._aftermath(reply, cause)
        elif self._held:  # A verdict or a cancellation that itself went well.
            yield from self._aftermath(reply, self._cause)

    def _other_failures(self, cause: str) -> Iterator[str]:
        by_reason: dict[str, list[str]] = {}
        for path, reason in self._failures.items():
            if not cause.startswith(f"{path}: ") and reason != cause:
                by_reason.setdefault(reason, []).append(path)
        others = list(by_reason.items())
        for reason, (path, *alike) in others[:_LISTED_FAILURES]:
            yield f"  also {path}{f' and {len(alike):,} more' if alike else ''}: {reason}"
        if unlisted := sum(len(paths) for _, paths in others[_LISTED_FAILURES:]):
            yield f"  and {unlisted:,} more; see: stackroll resources {self._stack}"

    def _aftermath(self, reply: Reply, cause: str) -> Iterator[str]:
        stack, last = self._stack, self._last
        action, status = last.get("action"), last.get("status")
        if action == "ROLLBACK" and status == "FAILED" and last["reason"] not in (cause, f"held: {cause}"):
            yield f"The rollback stopped too: {last['reason'].partition(' (rolling back after: ')[0]}"
        if self._held:
            yield f"{stack} is held. To go on: stackroll resume {stack}. To undo: stackroll rollback {stack}"
        elif action == "ROLLBACK" and status == "COMPLETE":
            where = f"revision {last['revision']}" if last["revision"] else "nothing"
            yield f"{stack} was rolled back to {where}."
        elif action == "CHECK":
            yield from self._after_check(reply)
        elif status == "FAILED":
            yield f"{stack} is {action}_FAILED. What completed is kept, so another run does only the rest."

    def _after_check(self, reply: Reply) -> Iterator[str]:
        stack = self._stack
        if any(finding.kind != "unchecked" for finding in reply.findings):
            consent = " --yes" if "needs consent" in reply.reason else ""
            yield f"{stack} has drifted. To repair it: stackroll check {stack} --repair{consent}"
        elif reply.findings:
            yield f"No drift was found, but not all of {stack} could be checked."
