"""Finds whose OpenStack credentials a job is to be carried out with."""

from contextlib import suppress

from stackroll.converge.authority import acts_as_sender
from stackroll.errors import Refused, Unavailable
from stackroll.service.access import Caller
from stackroll.service.cloud_errors import asking_the_cloud
from stackroll.service.engine import Engine
from stackroll.store.inbox import Address
from stackroll.template.definition import Definition
from stackroll_schemas.authority import Authority
from stackroll_schemas.jobs import CancelJob, Job, PlanJob
from stackroll_schemas.values import reveal
from stackroll_workers.openstack.credentials import Login, NoCredentials
from stackroll_workers.resource_type import PermanentError, TemporaryError


async def login_of(engine: Engine, caller: Caller) -> Login | None:
    """What the caller may call the cloud with: their Keystone token, or credentials that they are lent."""
    if caller.login or not engine.credentials.lends_to(caller.project):
        return caller.login
    with asking_the_cloud(), suppress(NoCredentials):
        return await engine.credentials.own()
    return None


async def require_login(engine: Engine, caller: Caller, what: str) -> Login:
    if login := await login_of(engine, caller):
        return login
    remedy = (
        NoCredentials.REMEDY
        if engine.credentials.lends_to(caller.project)
        else f"use a Keystone token, or start the server with --lend-credentials {caller.project}"
    )
    raise Refused(f"{what} needs OpenStack credentials: {remedy}", "forbidden")


async def authority_for(
    engine: Engine,
    caller: Caller,
    job: Job,
    address: Address,
    definition: Definition | None,
    digest: str = "",
) -> Authority | None:
    """None if the job has nothing to do with a cloud, or goes on with the authority that its stack has.

    The core has the last word, since the stack may change before the job's turn comes.
    """
    if not acts_as_sender(job):
        if _sets_tasks_going(engine, job) and (have := await _stored(engine, address)) and not have.trust_id:
            with asking_the_cloud():  # Or every task would fail for want of these.
                await engine.credentials.acting_for(caller.project, have)
        return None
    used = [name for name in definition.types if engine.catalog[name].needs_cloud] if definition else []
    if not (used or caller.login or engine.credentials.lends_to(caller.project)):
        return None
    have, login = await _stored(engine, address), None
    if have or used:
        login = await require_login(engine, caller, f"stack {job.stack!r}" if have else used[0])
    elif definition and definition.may_need_cloud:
        with suppress(Refused):
            login = await login_of(engine, caller)
    if login and caller.login and not isinstance(job, PlanJob):
        return await _delegated(engine, login, have, digest)
    return login.authority if login else None


async def withdraw(caller: Caller, authority: Authority | None) -> None:
    """Delete the trust that was made for a job which no stack has taken."""
    if caller.login and authority and authority.trust_id:
        from stackroll_workers.openstack import keystone

        with suppress(PermanentError, TemporaryError):
            await keystone.delete_trust(caller.login, reveal(authority.trust_id))


async def withdraw_earlier(
    engine: Engine, caller: Caller, authority: Authority | None, address: Address, digest: str
) -> None:
    """Once a job is stored, delete the trusts of attempts that were cut off before they could store it."""
    if caller.login and authority and authority.trust_id:
        from stackroll_workers.openstack import keystone

        with suppress(PermanentError, TemporaryError, Unavailable):
            made = await keystone.trusts_for(caller.login, await engine.credentials.own(), digest)
            if strays := made - {reveal(authority.trust_id)}:
                have = await _stored(engine, address)  # The same job may have run before, and been pruned.
                for trust_id in strays - {have and reveal(have.trust_id)}:
                    await keystone.delete_trust(caller.login, trust_id)


async def _delegated(engine: Engine, caller: Login, have: Authority | None, digest: str) -> Authority:
    from stackroll_workers.openstack import keystone  # An embedded engine never needs its imports.

    with asking_the_cloud():
        service = await engine.credentials.own()
        if have and have.trust_id and have.is_same_user(caller.authority):
            if await keystone.has_trust(caller, service, reveal(have.trust_id)):
                return caller.authority.model_copy(update={"keeps_trust": True})
        try:
            return caller.authority.with_trust(await keystone.create_trust(caller, service, digest))
        except PermanentError as error:
            raise PermanentError(f"stackroll acts for you by a trust, and cannot make one: {error}") from None


def _sets_tasks_going(engine: Engine, job: Job) -> bool:
    """An embedded engine that answers a gate carries the operation on, if nothing else does."""
    carries_on = job.action in ("verdict", "signal") or (isinstance(job, CancelJob) and job.rollback)
    return job.action == "check" or bool(carries_on and engine.coordinator and engine.coordinator.embedded)


async def _stored(engine: Engine, address: Address) -> Authority | None:
    queries = engine.store.queries
    found = await (
        queries.stack_named(address.project, address.name)
        if address.name
        else queries.stack(address.id or "")
    )
    return found.header.authority if found else None
