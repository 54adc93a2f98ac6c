"""Groups of deployments."""

import pytest

from stackroll_schemas.jobs import PlanJob, RetireJob
from tests.guests.support import EVERY_ACTION, heat, ref, script
from tests.support.engines import apply_job
from tests.support.guests import inputs_of
from tests.support.templates import attr, group, hot, outputs


def fleet(count=2, value=1, kind="SoftwareDeploymentGroup", policy=None, **properties):
    settings = {"servers": attr("web", "refs_map"), "config": ref("config"), "input_values": {"v": value}}
    app = heat(kind, **settings | properties) | {"update_policy": policy or {}}
    shown = outputs(
        results=attr("app", "result"),
        codes=attr("app", "deploy_status_codes"),
        one=attr("app", "result", "1"),
    )
    return hot(
        {"web": group(count, heat("DeployedServer")), "config": script(outputs=["result"]), "app": app},
        outputs=shown,
    )


async def create(site, template):
    job = await site.start(template)
    guests = [await site.guest(f"web/{n}") for n in range(2)]
    for number, guest in enumerate(guests):
        await guest.answer(result=f"r{number}")
    await site.end(job)
    return guests


@pytest.mark.parametrize(
    "kind",
    ["SoftwareDeploymentGroup", "SoftwareDeployments", "StructuredDeploymentGroup", "StructuredDeployments"],
)
async def test_each_server_gets_a_run_and_the_attributes_are_maps(site, kind):
    await create(site, fleet(kind=kind))
    values = (await site.session.outputs("app")).values
    assert values == {"results": {"0": "r0", "1": "r1"}, "codes": {"0": 0, "1": 0}, "one": "r1"}
    assert not (await site.session.plan(PlanJob(stack="app", template=fleet(kind=kind)))).changes


async def test_only_the_servers_that_come_and_go_run_anything(site):
    guests = await create(site, fleet(actions=EVERY_ACTION))
    job = await site.start(fleet(3, actions=EVERY_ACTION))
    await (third := await site.guest("web/2")).answer()
    await site.end(job)
    job = await site.start(fleet(2, actions=EVERY_ACTION))
    assert inputs_of(await third.answer())["deploy_action"] == "DELETE"
    await site.end(job)
    assert [await guest.new_runs() for guest in guests] == [[], []]


async def test_a_rolling_update_offers_one_batch_at_a_time(site):
    policy = {"rolling_update": {"max_batch_size": 1}}
    first, second = await create(site, fleet(policy=policy))
    job = await site.start(fleet(value=2, policy=policy))
    run = await second.take()
    assert await first.new_runs() == []
    await second.signal(run)
    await first.answer()
    await site.end(job)


async def test_members_cannot_be_retired_or_be_given_a_path_for_a_name(site):
    await create(site, fleet())
    assert (
        "retire those"
        in (await site.session.submit(RetireJob(stack="app", group="app", members=["0"]))).reason
    )
    assert "with no '/'" in (await site.session.submit(apply_job(fleet(servers={"a/b": "x"})))).reason


async def test_an_output_that_the_config_does_not_have_is_an_error(site):
    await create(site, fleet() | {"outputs": outputs(typo=attr("app", "reslut"))})
    assert "has no attribute 'reslut'" in (await site.session.outputs("app")).errors["typo"]
