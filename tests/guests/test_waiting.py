"""What ends a wait, other than its answer."""

from stackroll.limits import Limits
from tests.guests.support import EVERY_ACTION, deployed, deployment, heat, open_site, script
from tests.support.guests import inputs_of
from tests.support.templates import hot, simulated

SILENCE = "waiting for a signal from the agent of 'server', which must reach http://heat.test"


async def test_a_silent_guest_ends_in_a_timeout_that_names_it(site):
    job = await site.start(deployed(actions=EVERY_ACTION), timeout=1)
    assert (
        await site.end(job, "failed") == f"the stack's timeout of 1 s has passed; app: timed out, {SILENCE}"
    )
    assert await (await site.guest()).new_runs() == []
    await site.end(await site.ask("delete"))  # It does not wait again for an agent that never answered.


async def test_a_cancel_takes_the_run_back_and_a_late_answer_changes_nothing(site):
    job = await site.start(deployed())
    run = await (guest := await site.guest()).take()
    await site.end(await site.ask("cancel"))
    await site.end(job, "failed")
    assert (await guest.poll())["deployments"] == []
    assert (await guest.signal(run)).status_code == 200
    row = await site.row("app")
    assert (row.status, row.reason) == ("FAILED", f"cancelled by admin, {SILENCE}")


async def test_a_newer_request_for_the_same_run_does_not_run_it_twice(site):
    first = await site.start(deployed())
    run = await (guest := await site.guest()).take()
    second = await site.start(deployed(more={"other": simulated()}))
    await site.end(first, "superseded")
    await site.attributes("other")
    await guest.signal(run)
    await site.end(second)
    assert await guest.new_runs() == []


async def test_a_newer_request_for_something_else_does_not_wait(site):
    guest = await site.create(deployed(input_values={"v": 1}))
    await site.start(deployed(input_values={"v": 2}))
    await guest.take()
    job = await site.start(deployed(input_values={"v": 1}))  # The guest may have run the second by now.
    inputs = inputs_of(await guest.answer())
    await site.end(job)
    assert (inputs["v"], inputs["deploy_action"]) == (1, "UPDATE")


async def test_dropping_or_deleting_a_deployment_does_not_wait_for_its_creation(site):
    for newer in (lambda: site.start(hot({"server": heat("DeployedServer")})), lambda: site.ask("delete")):
        await site.start(deployed(actions=EVERY_ACTION))
        await (await site.guest()).take()
        await site.end(await newer())


async def test_a_failure_elsewhere_lets_a_running_script_finish(site):
    job = await site.start(deployed(more={"other": deployment(name="z")}, name="a"))
    guest = await site.guest()
    running = await guest.take()
    await guest.answer(1)
    assert (await site.session.show("app")).status == "CREATE_IN_PROGRESS"
    await guest.signal(running)
    assert (await site.end(job, "failed")).startswith("other: ")
    assert (await site.row("app")).status == "COMPLETE"


async def test_a_failed_update_is_rolled_back_on_the_guest(site):
    guest = await site.create(deployed(script("old")))
    job = await site.start(deployed(script("new")), rollback_on_failure=True)
    await guest.answer(1)
    assert (await guest.answer())["config"] == "old"
    assert (await site.end(job, "failed")).startswith("rolled back: app: ")


async def test_a_member_can_answer_for_a_guest_that_is_gone(site):
    guest = await site.create(deployed(actions=EVERY_ACTION))
    job = await site.ask("delete")
    await guest.take()
    await site.api.call("POST", f"{await site.url()}/resources/app/signal")
    await site.end(job)


async def test_waits_leave_room_for_tasks_and_outlive_the_engine(tmp_path):
    more = {"second": deployment(), "task": simulated() | {"depends_on": ["server", "config"]}}
    async with open_site(tmp_path, limits=Limits(max_running_tasks=1)) as site:
        job = await site.start(deployed(more=more))
        await site.attributes("task")
        before = await (await site.guest()).new_runs()
    async with open_site(tmp_path) as site:
        guest = await site.guest()
        assert [await guest.answer(), await guest.answer()] == before
        await site.end(job)
