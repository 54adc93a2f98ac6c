"""What each job does to a stack. A job that is refused has changed nothing."""

from stackroll.converge import gates, interventions, repairs
from stackroll.converge.authority import require_authority, take_authority
from stackroll.converge.changes import Revision
from stackroll.converge.facts import JobArrived
from stackroll.converge.operations import Operations
from stackroll.converge.state import SWEPT, Checks, Gate, Header
from stackroll.converge.steps import Halt
from stackroll.errors import Refused
from stackroll.template.document import TemplateError
from stackroll.template.scope import bind_parameters, refuse_immutable_changes
from stackroll_schemas import jobs
from stackroll_schemas.base import Action
from stackroll_schemas.gates import Verdict
from stackroll_schemas.values import Secret

_SWEEPS: dict[str, Action] = {"check": "CHECK", "suspend": "SUSPEND", "unsuspend": "RESUME"}


def revision_for(header: Header, job: jobs.Job) -> int | None:
    """The stored revision that a job would converge to, if it needs one."""
    if isinstance(job, jobs.RollbackJob):
        earlier = [number for number in header.completed if not _is_at(header, number)]
        on_the_way = _is_going_back(header) or header.confined_to
        number = job.revision or (header.revision if on_the_way else earlier[-1] if earlier else None)
        # A rollback skips the after-gates, so it goes only where they have been passed before.
        return number if number in header.completed else None
    return header.revision or None if isinstance(job, jobs.RetireJob) else None


def _is_at(header: Header, revision: int) -> bool:
    """Applying the same source again makes a new revision, and going back to its twin would undo nothing."""
    digest = header.digests.get(header.revision) if header.revision in header.completed else None
    return revision == header.revision or (bool(digest) and header.digests.get(revision) == digest)


def joins(header: Header, arrived: JobArrived) -> bool:
    """Whether the job asks for just what is being done already."""
    job, running = arrived.job, header.running
    if running is None or running.failure is not None:
        return False
    if isinstance(job, jobs.DeleteJob):
        return running.action == "DELETE" and running.abandon == job.abandon
    same_source = running.action in ("CREATE", "UPDATE") and arrived.source_digest == header.source_digest
    return isinstance(job, jobs.ApplyJob) and job.join and same_source


def already_so(header: Header, job: jobs.Job) -> str:
    """What to answer if `carry_out` is done at once: nothing, unless that is because there is no work."""
    match job:
        case jobs.PauseJob(action="pause") if header.paused:
            return "already paused"
        case jobs.PauseJob(action="resume") if not (header.paused or header.held):
            return "neither paused nor held, so there was no rollout to resume"
        case jobs.CheckJob(every=0) if not (header.checks and header.checks.every):
            return "there was no schedule to end"
        case jobs.RetireJob():
            return "already retired"
    return ""


def carry_out(operations: Operations, arrived: JobArrived) -> bool:
    """True if the job now waits for an operation, and False if it is done. Raises Refused."""
    job, stack = arrived.job, operations.stack
    header = stack.header
    if isinstance(job, jobs.VerdictJob):
        return _answer(operations, job, arrived.author)
    if header.gone or not (header.operation or isinstance(job, jobs.TemplateJob)):
        raise Refused(f"stack {stack.name!r} was deleted while the job waited", "not_found")
    if job.if_revision is not None and job.if_revision != header.revision:
        raise Refused(
            f"stack {stack.name!r} is at revision {header.revision}, not {job.if_revision}", "conflict"
        )
    require_authority(stack, arrived)
    if joins(header, arrived):
        stack.operation.jobs.append(job.id)
        if isinstance(job, jobs.ApplyJob):
            _configure(header, job)
        operations.restart_clock()
        return True
    match job:
        case jobs.TemplateJob():
            _apply(operations, job, arrived)
        case jobs.DeleteJob():
            operations.begin("DELETE", header.revision, [job.id], abandon=job.abandon)
        case jobs.RollbackJob():
            _roll_back(operations, job, arrived)
        case jobs.CancelJob():
            _cancel(operations, job, arrived.author)
        case jobs.CheckJob() if job.every is not None:
            _schedule(operations, job)
            return False
        case jobs.CheckJob() | jobs.SuspendJob():
            _sweep(operations, job)
        case jobs.PauseJob():
            if not _pause_or_resume(operations, job, arrived.author):
                return False
        case jobs.RetireJob():
            if not interventions.retire(operations, job):
                return False
            _provide(operations, arrived)
        case jobs.SignalJob():
            interventions.signal(operations, job)
            return False
        case jobs.MarkJob():
            interventions.mark(operations, job)
            return False
    take_authority(stack, arrived.authority)
    return True


def give_verdict(operations: Operations, gate: Gate, verdict: Verdict, by: str) -> None:
    pass_gate(operations, gate, gates.answer(operations.stack, gate, verdict, by))


def pass_gate(operations: Operations, gate: Gate, halt: Halt | None) -> None:
    if halt:
        operations.halt(halt)
    elif operations.run and (pool := operations.run.pools.by_name.get(gate.policy)) and pool.open_batch:
        pool.open_batch.verdict_given()


def _answer(operations: Operations, job: jobs.VerdictJob, by: str) -> bool:
    gate = operations.stack.gates.get(job.gate)
    if gate is None:
        raise Refused("the gate is closed, and its batch is over", "conflict")
    if gate.status == "open":
        give_verdict(operations, gate, job, by)
    else:
        gates.check_repeat(gate, job)
    return False


def _apply(operations: Operations, job: jobs.ApplyJob | jobs.TemplateJob, arrived: JobArrived) -> None:
    stack, header, definition = operations.stack, operations.stack.header, arrived.definition
    assert definition
    _require_awake(header, stack.name)
    values = bind_parameters(definition, definition.template, definition.parameters, None)
    try:
        refuse_immutable_changes(definition.template, stack.root.properties, values)
    except TemplateError as error:
        raise Refused.because([part.diagnostic() for part in error.each()]) from None
    options = (
        job if isinstance(job, jobs.ApplyJob) else jobs.ApplyJob(id=job.id, stack=job.stack, template="")
    )
    if options.adopt and header.operation:
        raise Refused(f"stack {stack.name!r} exists, and only a new stack can adopt resources", "conflict")
    _configure(header, options)
    header.owner = header.owner or arrived.author
    header.revisions += 1
    header.source_digest, header.confined_to = arrived.source_digest, []
    header.digests = {
        number: digest for number, digest in header.digests.items() if number in header.completed
    }
    header.digests[header.revisions] = arrived.source_digest
    header.adopted.update(options.adopt)
    if "" in options.adopt:
        stack.root.pseudo_parameters = options.adopt[""].pseudo_parameters or None
        stack.touch(stack.root)
    stack.changes.revisions.append(Revision(header.revisions, definition.source, arrived.author, stack.now))
    operations.begin(
        "ADOPT" if options.adopt else "UPDATE" if header.operation else "CREATE",
        header.revisions,
        [job.id],
        rollback_on_failure=options.rollback_on_failure and not options.adopt,
        adopt={path: Secret(adopted.model_dump()) for path, adopted in options.adopt.items()},
    )
    _provide(operations, arrived)


def _configure(header: Header, job: jobs.ApplyJob) -> None:
    header.timeout = job.timeout or header.timeout
    header.tags = header.tags if job.tags is None else job.tags
    header.rollback_on_failure = job.rollback_on_failure


def _provide(operations: Operations, arrived: JobArrived) -> None:
    if arrived.definition:
        operations.definitions[operations.stack.header.revision] = arrived.definition


def _roll_back(operations: Operations, job: jobs.RollbackJob, arrived: JobArrived) -> None:
    stack = operations.stack
    _require_awake(stack.header, stack.name)
    revision = revision_for(stack.header, job)
    if revision is None:
        wanted = f"revision {job.revision}" if job.revision else "earlier revision"
        raise Refused(f"stack {stack.name!r} has no {wanted} that completed", "not_found")
    # Consent to go on with a rollback that is held does not widen it.
    confined_to = stack.header.confined_to if _is_going_back(stack.header) and not job.revision else []
    operations.roll_back(revision, [job.id], confined_to, spares_state=not job.allow_destroy)
    _provide(operations, arrived)


def _cancel(operations: Operations, job: jobs.CancelJob, by: str) -> None:
    stack, running = operations.stack, operations.stack.header.running
    if running is None:
        raise Refused(f"stack {stack.name!r} has no operation in progress", "conflict")
    if job.rollback and (running.action in SWEPT or running.action in ("ROLLBACK", "ADOPT")):
        raise Refused(f"{running.action}_IN_PROGRESS cannot be rolled back, only cancelled", "conflict")
    if job.rollback and running.repairs:
        raise Refused("a repair cannot be rolled back, only cancelled", "conflict")
    running.rollback_on_failure = False
    operations.actions.waits.give_up_all(f"cancelled by {by}")
    operations.halt(Halt(f"cancelled by {by}"), "cancelled", roll_back=job.rollback)
    stack.operation.cancellers.append(job.id)
    stack.changes.header = True


def _sweep(operations: Operations, job: jobs.CheckJob | jobs.SuspendJob) -> None:
    stack, last = operations.stack, operations.stack.operation
    suspended = stack.header.suspended
    if stack.header.running or last.action == "DELETE" or (job.action == "check" and suspended):
        raise Refused(
            f"cannot {job.action} stack {stack.name!r} while it is {last.action}_{last.status}", "conflict"
        )
    if job.action == "unsuspend" and not suspended:
        raise Refused(f"stack {stack.name!r} is not suspended")
    options = {}
    if isinstance(job, jobs.CheckJob) and job.repair:
        if hindrance := repairs.hindrance(stack.header):
            raise Refused(f"cannot repair stack {stack.name!r}: {hindrance}", "conflict")
        options = {"repairs": True, "guards_state": not job.allow_destroy}
    operations.begin(_SWEEPS[job.action], stack.header.revision, [job.id], **options)


def _schedule(operations: Operations, job: jobs.CheckJob) -> None:
    if job.allow_destroy:
        raise Refused("a schedule cannot consent to replacing what is stateful; that is given each time")
    stack = operations.stack
    checks = stack.header.checks = stack.header.checks or Checks()
    checks.every, checks.repair = job.every or None, bool(job.every and job.repair)
    checks.due_at, stack.changes.header = stack.now if job.every else None, True


def _pause_or_resume(operations: Operations, job: jobs.PauseJob, by: str) -> bool:
    stack, header, last = operations.stack, operations.stack.header, operations.stack.operation
    pausing = job.action == "pause"
    if goes_on := not pausing and header.held:
        _require_awake(header, stack.name)
    if header.paused != pausing or goes_on:
        header.paused, stack.changes.header = pausing, True
        stack.emit("rollout.paused" if pausing else "rollout.resumed", {"operation": last.id, "by": by})
    if goes_on:
        operations.converge_again([job.id])
    return goes_on


def _is_going_back(header: Header) -> bool:
    return header.unfinished is not None and header.unfinished.action == "ROLLBACK"


def _require_awake(header: Header, name: str) -> None:
    if header.suspended:
        raise Refused(
            f"stack {name!r} is suspended; first send an `unsuspend` job, or run `openstack stack resume`"
        )
