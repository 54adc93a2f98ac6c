"""The way into the core: one machine for each live stack."""

from collections.abc import Mapping
from typing import Any, assert_never

from stackroll.converge import authority, gates, interventions, requests
from stackroll.converge.actions import Actions
from stackroll.converge.changes import Changes
from stackroll.converge.facts import (
    CheckDue,
    Fact,
    HookAnswered,
    HookTold,
    HookUnreached,
    JobArrived,
    TrustDeleted,
    WorkerReported,
)
from stackroll.converge.observer import Observer
from stackroll.converge.operations import Operations
from stackroll.converge.patrol import Patrol
from stackroll.converge.placements import Placements, Stage
from stackroll.converge.plan import plan_and_place
from stackroll.converge.rehearsal import Rehearsal
from stackroll.converge.stack import Stack
from stackroll.converge.state import Resource
from stackroll.converge.steps import Halt
from stackroll.errors import Refused, name_some
from stackroll.limits import Limits
from stackroll.placement.market import Market
from stackroll.template.definition import Definition
from stackroll_schemas import jobs
from stackroll_schemas.authority import Authority
from stackroll_schemas.plans import Plan
from stackroll_workers.resource_type import Catalog

STEPS_PER_TURN = 2000
"""Bounds the size of a commit, and how long one stack keeps others waiting."""


class Machine:
    """A turn is: `handle` each fact, `advance`, then commit what `take_changes` gives and send it."""

    def __init__(self, stack: Stack, catalog: Catalog, limits: Limits, lease: float) -> None:
        self.stack, self._catalog, self._limits = stack, catalog, limits
        self._actions = Actions(stack, catalog, lease)
        self._operations = Operations(stack, self._actions, catalog, limits, Observer())
        self._patrol = Patrol(self._operations)

    def take_over(self, now: float, *, workers_survive: bool, overdue: bool = False) -> None:
        """Call once after loading a stack. It sends again whatever may not have been sent.

        `overdue` means that its last owner has been silent for a whole lease.
        """
        self.stack.now = now
        self._actions.take_over(workers_survive, overdue=overdue)

    def revision_for(self, job: jobs.Job) -> int | None:
        """The stored revision whose definition must come with this job."""
        return requests.revision_for(self.stack.header, job)

    @property
    def missing_revision(self) -> int | None:
        """A stored revision to `provide` before the stack can advance."""
        return self._operations.missing_revision

    def provide(self, revision: int, definition: Definition) -> None:
        self._operations.definitions[revision] = definition

    @property
    def missing_configs(self) -> list[str]:
        """The ids of software configs from outside the stack, each of which waits for `provide_config`."""
        return list(run.configs.missing) if (run := self._operations.run) else []

    def provide_config(self, config_id: str, record: dict[str, Any] | None) -> None:
        assert self._operations.run
        self._operations.run.configs.provide(config_id, record)

    @property
    def needs_placing(self) -> bool:
        """Call `place` before the stack can advance: after a restart, and when it changes course itself."""
        return not self.missing_revision and self._operations.unplaced is not None

    def place(self, market: Market) -> None:
        def carry_on(twin: Operations) -> bool:
            twin.definitions = self._operations.definitions
            return True

        definition = self._operations.unplaced
        assert definition
        stage = Stage(market, definition.template.pins, self._limits.max_placement_seconds)
        try:
            self.stack.accept(Rehearsal(self.stack, self._catalog, self._limits, carry_on).place(stage))
        except Refused as refusal:
            self._operations.halt(Halt(refusal.reason, hold=True))

    def handle(self, fact: Fact, now: float) -> None:
        stack = self.stack
        stack.now = now
        match fact:
            case WorkerReported():
                for lease in fact.leases:
                    self._actions.on_lease(lease, fact.worker, fact.host)
                for result in fact.results:
                    self._actions.on_result(result, fact.worker, fact.host)
            case JobArrived():
                self._take(fact)
                authority.let_go(stack, fact.authority)
            case HookAnswered():
                self._expire_gates()
                if (gate := stack.gates.get(fact.gate)) and gate.status == "open":
                    requests.give_verdict(self._operations, gate, fact.verdict, f"hook {gate.name}")
            case HookTold():
                if gate := stack.gates.get(fact.gate):
                    gates.finish_gate(stack, gate)
            case HookUnreached():
                if (gate := stack.gates.get(fact.gate)) and gate.status == "open":
                    gates.note_problem(stack, gate, fact.problem)
            case TrustDeleted():
                authority.forget_trust(stack, fact.authority)
            case CheckDue():
                self._patrol.set_out()
            case _:
                assert_never(fact)

    def advance(self, now: float, *, leases_count: bool = True) -> None:
        """Act on the time, and do what has become possible. Leases do not run out while the bus is down."""
        self.stack.now = now
        if leases_count:
            self._actions.expire_leases()
        else:
            self._actions.renew_leases()
        self._expire_gates()
        self._actions.waits.expire()
        self._operations.check_timeout()
        self._patrol.advance()
        self._operations.advance(STEPS_PER_TURN)
        authority.let_go_if_gone(self.stack)

    def abandon_operation(self, reason: str, now: float) -> None:
        """End the running operation, without looking at its definition."""
        self.stack.now = now
        if running := self.stack.header.running:
            running.rollback_on_failure = False
            self._operations.walk_again()
            self._operations.halt(Halt(reason))
            self._operations.fail_now(running)

    def refuse(self, job_id: str, refusal: Refused, unused: Authority | None = None) -> None:
        authority.let_go(self.stack, unused)
        details = {"code": refusal.code, "diagnostics": refusal.diagnostics}
        self._operations.reply(job_id, "refused", refusal.reason, **details)

    def take_changes(self) -> Changes:
        return self.stack.take_changes()

    @property
    def wake_at(self) -> float | None:
        """When to `advance` again even if no fact comes. It may be now."""
        stack, run, running = self.stack, self._operations.run, self.stack.header.running
        times = [self._actions.next_expiry, *(gate.deadline for gate in gates.open_gates(stack))]
        times += [resource.task.deadline for resource in self._actions.looking.values() if resource.task]
        if running and (
            run is None or (not running.failure and run.has_work(self._limits.max_running_tasks))
        ):
            return stack.now
        if running and run:
            times.append(stack.now if run.configs.missing else self._actions.waits.next_deadline)
            times.append(None if running.counting_since is None else running.deadline(stack.now))
            times.append(None if running.failure else run.pools.next_alarm)
        return min((time for time in times if time is not None), default=None)

    @property
    def spent_trusts(self) -> list[Authority]:
        """Those to delete now. A running action may be of a superseded operation, and still need its own."""
        return [] if self._actions.running else self.stack.header.spent_trusts

    @property
    def running(self) -> Mapping[int, Resource]:
        """The resources whose tasks are with the workers."""
        return self._actions.running

    @property
    def idle(self) -> bool:
        """Nothing more can happen to the stack until a job comes."""
        header = self.stack.header
        busy = self._actions.running or self._actions.looking
        return not (header.running or busy or self.stack.gates or header.spent_trusts)

    @property
    def at_rest(self) -> bool:
        """It is idle, or waits for nothing but people."""
        stack, run = self.stack, self._operations.run
        awaited = stack.header.running and self._actions.waits.pending  # A scheduled check is a server's.
        if self._actions.running or awaited or self.missing_configs:
            return False
        if stack.header.running and (run is None or run.agenda.ready):
            return False
        hooks_asked = any(gates.policy_of(gate).transport != "person" for gate in gates.open_gates(stack))
        return not hooks_asked and not (run and run.pools.next_alarm)

    def _take(self, arrived: JobArrived) -> None:
        job, sequence, earlier = arrived.job, self.stack.sequence, self.stack.header.operation
        self._expire_gates()
        if not interventions.answers_a_wait(self._operations, job):
            self._patrol.give_way()
        remark = requests.already_so(self.stack.header, job)
        try:
            plan, placements = self._vet(arrived)
            waits = requests.carry_out(self._operations, arrived)
        except Refused as refusal:
            return self.refuse(job.id, refusal)
        if (begun := self.stack.header.operation) and begun is not earlier and not begun.cause:
            begun.traceparent = job.traceparent
        if placements and waits:
            self.stack.accept(placements)
        warnings = arrived.definition.problems.warnings if arrived.definition else []
        warnings = [*warnings, *(found for found in (plan.warnings if plan else ()) if found not in warnings)]
        self._operations.reply(job.id, "accepted", sequence=sequence, diagnostics=warnings)
        return None if waits else self._operations.reply(job.id, "completed", remark)

    def _vet(self, arrived: JobArrived) -> tuple[Plan | None, Placements | None]:
        """Try a job on a copy first, if it needs consent or hosts, or a policy could make it impossible."""
        job, header = arrived.job, self.stack.header
        if not arrived.definition or requests.joins(header, arrived):
            return None, None
        applying = job if isinstance(job, jobs.ApplyJob) else None
        has_policies = header.operation and (header.policies or arrived.definition.has_policies)
        needs_consent = applying and header.operation and not applying.allow_destroy
        if not (
            has_policies
            or needs_consent
            or (applying and (applying.if_plan or applying.adopt))
            or arrived.market
        ):
            return None, None
        plan, placements = plan_and_place(self.stack, arrived, self._catalog, self._limits)
        if applying and applying.if_plan not in (None, plan.id):
            raise Refused("the plan is not the one that was reviewed; plan again", "conflict")
        if applying and plan.needs_consent and not applying.allow_destroy:
            raise Refused(_consent_needed(plan), "needs_consent")
        return plan, placements

    def _expire_gates(self) -> None:
        stack = self.stack
        for gate in [gate for gate in gates.open_gates(stack) if gate.deadline <= stack.now]:
            if gate.status == "open":  # Another one's abort may have closed it.
                requests.pass_gate(self._operations, gate, gates.expire(stack, gate))


def _consent_needed(plan: Plan) -> str:
    harms = [
        f"{'' if c.certain else 'may '}{'rebuild' if c.wipes else c.action} {c.path}"
        for c in plan.changes
        if c.destroys
    ]
    harms += [f"drop the policy {name}" for name in plan.dropped_policies]
    return f"this needs consent (--yes, or allow_destroy): {name_some(harms)}"
