"""The life of operations: how one begins, stops short, gives way to another, and ends."""

from typing import Any

from stackroll.converge import findings, gates, repairs, undoing
from stackroll.converge.actions import Actions
from stackroll.converge.confined import outermost
from stackroll.converge.observer import Observer
from stackroll.converge.run import Run
from stackroll.converge.stack import Stack
from stackroll.converge.state import DEFAULT_TIMEOUT, ROOT, SWEPT, Checks, Listing, Operation
from stackroll.converge.steps import Halt, WalkAgain
from stackroll.errors import name_some
from stackroll.limits import Limits
from stackroll.template.definition import EMPTY_SOURCE, Definition
from stackroll.template.document import TemplateError
from stackroll_schemas.base import Action, Status
from stackroll_schemas.events import EventKind
from stackroll_schemas.gates import BatchOutcome
from stackroll_schemas.jobs import JobStatus, Reply
from stackroll_schemas.sources import Source
from stackroll_workers.resource_type import Catalog

_REMEMBERED_REVISIONS = 100
_CARRIED_ON = (
    "inherited_policies",
    "spares_state",
    "rollback_on_failure",
    "memberships",
    "repairs",
    "guards_state",
)


class Operations:
    def __init__(
        self, stack: Stack, actions: Actions, catalog: Catalog, limits: Limits, observer: Observer
    ) -> None:
        self.stack = stack
        self.actions = actions
        self.catalog = catalog
        self.limits = limits
        self.observer = observer
        self.definitions: dict[int, Definition] = {}
        """By revision. The caller supplies the one that `missing_revision` names."""
        self.run: Run | None = None
        self.halted_by: Halt | None = None

    @property
    def missing_revision(self) -> int | None:
        running = self.stack.header.running
        if running is None or running.action in SWEPT or self.run or not running.revision:
            return None
        if running.revision not in self.definitions:
            return running.revision
        return next((key for key in self._former_revisions(running) if key not in self.definitions), None)

    @property
    def unplaced(self) -> Definition | None:
        """The running operation's definition, if it cannot start until its servers have hosts."""
        running = self.stack.header.running
        if running is None or running.action in SWEPT or running.failure or self.run or self.stack.placements:
            return None
        definition = self.definitions.get(running.revision)
        return definition if definition and definition.places_servers else None

    def begin(self, action: Action, revision: int, jobs: list[str], **options: Any) -> Operation:
        """A newer request wins: whatever is running starts nothing more."""
        stack, header = self.stack, self.stack.header
        if running := header.running:
            reason = f"superseded by a newer request ({action.lower()})"
            self._stop("superseded", reason, harmless_too=action == "DELETE")
            if action == "DELETE":
                self.actions.waits.give_up_all(reason, lambda resource: resource.action != "DELETE")
            self._end(running, "FAILED", reason, "superseded")
        header.interrupted = header.unfinished if action in SWEPT and action != "DELETE" else None
        number = header.operation.id + 1 if header.operation else 1
        if action in SWEPT and not (header.interrupted or header.confined_to):
            header.settled_in = number  # It acts on every resource, and takes none to another revision.
        timeout = header.timeout or DEFAULT_TIMEOUT
        header.operation = Operation(
            number, action, revision, stack.now, timeout, stack.now, jobs=jobs, **options
        )
        for name, settings in header.policies.items():  # If their revision never told, assume the most.
            targets = settings["targets"]
            header.listings.setdefault(name, Listing(header.revision, targets, targets, targets))
        header.revision = revision
        self.definitions = {key: found for key, found in self.definitions.items() if key == revision}
        self._announce("operation.started")
        return header.operation

    def roll_back(self, revision: int, jobs: list[str], confined_to: list[str], **options: Any) -> None:
        """With no targets to be confined to, the whole stack goes back."""
        header, last = self.stack.header, self.stack.header.unfinished
        policies = last.inherited_policies if last and last.action == "ROLLBACK" else dict(header.policies)
        header.source_digest, header.confined_to = "", confined_to
        self.begin("ROLLBACK", revision, jobs, inherited_policies=policies, **options)

    def converge_again(self, jobs: list[str], **options: Any) -> Operation:
        """Another operation towards the same revision. It carries on what the last one left unfinished."""
        last = self.stack.header.unfinished
        carried = {name: getattr(last, name) for name in _CARRIED_ON} if last else {}
        action: Action = "ROLLBACK" if last and last.action == "ROLLBACK" else "UPDATE"
        if not (last and (last.repairs or last.guards_state)):
            resources = self.stack.current.values()
            carried["guards_state"] = any(r.drifted and r.status == "FAILED" for r in resources)
        return self.begin(action, self.stack.header.revision, jobs, **(carried | options))

    def repair(self, jobs: list[str], *, consent: bool, **options: Any) -> None:
        needy = [resource.path for resource in repairs.in_need(self.stack)]
        reason = f"repairing {name_some(needy)}" if needy else ""
        self.converge_again(jobs, repairs=True, guards_state=not consent, reason=reason, **options)

    def walk_again(self) -> None:
        """Something changed under the running operation. Its batches and gates go on as they were."""
        self.run = self.stack.placements = None
        self.actions.drop_waiting()

    def restart_clock(self) -> None:
        operation = self.stack.operation
        operation.remaining = self.stack.header.timeout or DEFAULT_TIMEOUT
        operation.counting_since = self.stack.now
        self.stack.changes.header = True

    def advance(self, budget: int) -> None:
        while (operation := self.stack.header.running) and not (self.missing_revision or self.unplaced):
            try:
                run = self.run = self.run or self._new_run(operation)
                if operation.failure is None:
                    run.advance(budget, self.limits.max_running_tasks)
            except TemplateError as error:  # A stored revision may not bind under a later release.
                self.actions.waits.give_up_all("the operation failed")
                self._end(operation, "FAILED", str(error), "failed")
            except Halt as halt:
                self.halt(halt)
            except WalkAgain:
                given = self.stack.placements if self.observer.rehearsing else None  # It is placed only once.
                self.walk_again()
                self.stack.placements = given
            else:
                if self.actions.running or self.actions.waits.pending or not (run.done or operation.failure):
                    return self._mind_clock(operation, run)
                self._conclude(operation, run)
        return None

    def halt(self, halt: Halt, outcome: BatchOutcome = "failed", *, roll_back: bool = False) -> None:
        """Start nothing more. A rollback begins at once; a failure ends when the running actions have."""
        stack, operation = self.stack, self.stack.operation
        self.halted_by, hold = halt, halt.hold
        if operation.failure is not None and not roll_back:
            return
        confined_to: list[str] = []
        if halt.aborts and (policy := undoing.policy_in_force(stack, halt.aborts)):
            roll_back = undoing.abort_rolls_back(stack, policy)
            hold, outcome = not roll_back, "aborted"
            confined_to = [] if operation.rollback_on_failure else undoing.targets_to_restore(stack, policy)
        operation.failure, operation.held = halt.reason, hold
        stack.changes.header = True
        self._close_batches(outcome)
        self.actions.withdraw(halt.reason, harmless_too=False)
        # An agent may be running its script, which may finish. What a condition waits for may never start.
        self.actions.waits.give_up_all("the operation failed", lambda resource: not resource.guest_run)
        if roll_back and not self.observer.rehearsing:
            self._undo(operation, halt.reason, confined_to)

    def check_timeout(self) -> None:
        stack, operation = self.stack, self.stack.header.running
        if operation and operation.counting_since is not None and operation.deadline(stack.now) <= stack.now:
            unheld = {r.type for r in self.actions.running.values() if r.task and not r.task.held}
            waited = f"; no worker took the tasks of {', '.join(sorted(unheld))}" if unheld else ""
            silent = list(self.actions.waits.pending.values())
            self.actions.waits.give_up_all("timed out")
            if silent:
                more = f" (and {len(silent) - 1} more)" if len(silent) > 1 else ""
                waited += f"; {silent[0].path}: {silent[0].reason}{more}"
            reason = (
                f"the stack's timeout of {stack.header.timeout or DEFAULT_TIMEOUT:g} s has passed{waited}"
            )
            # A batch that is still open has a member that did not become ready, and that is a failure.
            late = (name for name, progress in operation.rollouts.items() if progress.batch)
            self.actions.withdraw(reason, harmless_too=True)
            self.halt(Halt(reason, aborts=next((n for n in late if undoing.policy_in_force(stack, n)), None)))
            if operation is stack.header.running:
                self.fail_now(operation)

    def fail_now(self, operation: Operation) -> None:
        reason = operation.failure or ""
        self.actions.waits.give_up_all("the operation failed")
        if operation.rollback_on_failure and not operation.held and not self.observer.rehearsing:
            return self._undo(operation, reason, [])
        if operation.held:
            self.stack.emit("rollout.held", {"operation": operation.id, "reason": reason})
        return self._end(operation, "FAILED", f"held: {reason}" if operation.held else reason, "failed")

    def reply(self, job: str, status: JobStatus, reason: str = "", **details: Any) -> None:
        stack, operation = self.stack, self.stack.header.operation
        known = {"revision": stack.header.revision, "operation": operation and operation.id}
        details = {"stack": stack.name, "stack_id": stack.id, "sequence": stack.sequence} | known | details
        stack.changes.replies.append(Reply(id=job, status=status, reason=reason, **details))

    def _former_revisions(self, operation: Operation) -> list[int]:
        """Those that pools' consumers are at. They are needed only if a target may be coming or going."""
        listings = self.stack.header.listings.values()
        if not listings or operation.action in SWEPT or not operation.revision or self.observer.rehearsing:
            return []
        staying, rows = self.definitions[operation.revision].template.resources, self.stack.current
        adds = any(name not in rows or not rows[name].established for name in staying)
        return [
            listing.revision
            for listing in listings
            if any(adds or path not in staying or staying[path].condition for path in listing.read)
        ]

    def _new_run(self, operation: Operation) -> Run:
        definition = None
        if operation.action not in SWEPT:
            empty = not operation.revision  # A first create that is rolled back goes back to nothing.
            source = Source.model_validate(EMPTY_SOURCE) if empty else None
            definition = (
                Definition(source, self.catalog, self.limits)
                if source
                else self.definitions[operation.revision]
            )
        former = {key: self.definitions[key] for key in self._former_revisions(operation)}
        run = Run(self.stack, self.actions, self.catalog, self.observer, definition, former)
        if run.top and self.stack.root.operation != operation.id:
            run.top.note_hidden_parameters(self.stack.root)
            self.stack.root.operation, self.stack.root.properties = operation.id, run.top.scope.parameters
            self.stack.header.description, self.stack.changes.header = run.top.template.description, True
            self.stack.touch(self.stack.root)
        return run

    def _conclude(self, operation: Operation, run: Run) -> None:
        if operation.failure is None and operation.action == "CHECK":
            return self._conclude_check(operation)
        if operation.failure is not None:
            return self.fail_now(operation)
        ahead = self._arrive(operation, run) if run.top else []
        if operation.repairs and (left := findings.first_amiss(self.stack)):
            return self._end(operation, "COMPLETE", f"not repaired: {left}", "failed")
        if operation.cause:
            note = f"; outside the pool, and so not rolled back: {name_some(ahead)}" if ahead else ""
            return self._end(operation, "COMPLETE", f"rolled back: {operation.cause}{note}", "failed")
        return self._end(operation, "COMPLETE", "", "completed")

    def _conclude_check(self, check: Operation) -> None:
        stack, header = self.stack, self.stack.header
        header.checks = header.checks or Checks()
        header.checks.checked_at = stack.now
        check.findings, check.failure = findings.listing(stack), findings.first_amiss(stack)
        needy, reason = repairs.in_need(stack), check.failure or ""
        if not (check.repairs and (needy or header.unfinished)):
            failed = check.failure is not None
            return self.fail_now(check) if failed else self._end(check, "COMPLETE", "", "completed")
        if check.guards_state and (paths := repairs.at_risk(self.catalog, needy)):
            return self._end(check, "FAILED", repairs.consent_needed(paths), "failed")
        jobs, found, check.jobs = check.jobs, check.findings, []
        self._end(check, "FAILED" if reason else "COMPLETE", reason, "failed")
        return self.repair(
            jobs, consent=not check.guards_state, findings=found, traceparent=check.traceparent
        )

    def _arrive(self, operation: Operation, run: Run) -> list[str]:
        """The walk has succeeded. Gives the resources that it was not to take to its revision."""
        header = self.stack.header
        ahead = run.confined.left_ahead() if run.confined else []
        forward = operation.inherited_policies or header.policies
        header.policies = run.pools.declared | {
            name: settings
            for name, settings in forward.items()
            if any(outermost(path) in ahead for path in settings["targets"])
        }
        run.pools.settle_listings(everywhere=not ahead)
        header.rolling, header.adopted = {}, set()
        if not ahead:
            header.confined_to, header.settled_in = [], operation.id
        if operation.revision and header.completed[-1:] != [operation.revision]:
            header.completed = [*header.completed[-_REMEMBERED_REVISIONS:], operation.revision]
        return ahead

    def _undo(self, operation: Operation, reason: str, confined_to: list[str]) -> None:
        """The jobs get their outcome when the rollback has ended."""
        jobs, operation.jobs = operation.jobs, []
        self._end(operation, "FAILED", reason, "failed")
        completed = self.stack.header.completed
        self.roll_back(completed[-1] if completed else 0, jobs, confined_to, cause=reason, spares_state=True)
        self.stack.operation.traceparent = operation.traceparent
        undoing.restore_memberships(self.stack, operation)

    def _stop(self, outcome: BatchOutcome, reason: str, *, harmless_too: bool) -> None:
        self._close_batches(outcome)
        self.actions.withdraw(reason, harmless_too=harmless_too)

    def _close_batches(self, outcome: BatchOutcome) -> None:
        for name, progress in self.stack.operation.rollouts.items():
            if progress.batch:
                gates.close_batch(self.stack, name, progress, outcome)

    def _end(self, operation: Operation, status: Status, reason: str, outcome: JobStatus) -> None:
        stack, header = self.stack, self.stack.header
        if self.run and self.run.top and not self.run.top.done:
            self.run.top.store_outputs()
        self.walk_again()
        for resource in stack.resources.values():
            if resource.waiting_hook:
                resource.waiting_hook = None
                stack.touch(resource)
            if resource.status == "IN_PROGRESS" and not resource.task and outcome != "superseded":
                stack.report(resource, resource.action, "FAILED", reason)
                resource.intact = True
        for path in operation.signalled:
            if path in stack.current:
                stack.announce("resource.signalled", stack.current[path], reason, signal=status)
        self.actions.ledger.announce_overtaken()
        findings.count(stack)
        stack.give_back_room()
        header.withdrawn.intersection_update(stack.current)
        header.unverified.intersection_update(stack.current)
        if operation.cause and status == "FAILED":
            reason = f"{reason} (rolling back after: {operation.cause})"
        operation.status, operation.reason, operation.ended_at = status, reason, stack.now
        operation.adopt, operation.rollouts = {}, {}
        stack.changes.ended.append((operation, outcome))
        if header.gone:
            stack.root.attributes = stack.root.data = header.checks = None
            stack.touch(stack.resources[ROOT])
        self._announce("operation.completed" if status == "COMPLETE" else "operation.failed")
        for job in operation.jobs:
            self.reply(job, outcome, reason, findings=operation.findings)
        for job in operation.cancellers:
            self.reply(job, "failed" if operation.cause and status == "FAILED" else "completed", reason)
        operation.jobs, operation.cancellers, operation.findings = [], [], []

    def _mind_clock(self, operation: Operation, run: Run) -> None:
        """Time at a gate or in a pause is not the stack's. Heat's own pauses do count."""
        pools, now = run.pools.sleeping, self.stack.now
        resting = bool(pools) and (self.stack.header.paused or any(pool.native for pool in pools))
        waiting = operation.failure is None and (resting or any(gates.open_gates(self.stack)))
        if waiting != (operation.counting_since is None):
            operation.remaining = operation.deadline(now) - now
            operation.counting_since = None if waiting else now
            self.stack.changes.header = True

    def _announce(self, kind: EventKind) -> None:
        operation = self.stack.operation
        shown = {
            name: getattr(operation, name) for name in ("action", "status", "revision", "reason", "follows")
        }
        self.stack.changes.header = True
        self.stack.emit(kind, {"operation": operation.id, **shown})
