"""Heat's deployments, with the test as the agent."""

import asyncio

import pytest

from stackroll_schemas.jobs import PlanJob
from tests.guests.support import EVERY_ACTION, deployed, deployment, heat, ref, script
from tests.support.guests import inputs_of
from tests.support.templates import attr, group, hot, outputs


async def test_a_run_has_what_the_agent_needs_and_its_answer_becomes_attributes(site):
    config = script(
        "#!/bin/sh\necho", ["result", "unwritten"], inputs=[{"name": "a", "default": "x"}, {"name": "b"}]
    )
    sections = {"outputs": outputs(all=attr("app"))}
    job = await site.start(deployed(config, sections=sections, input_values={"b": "y", "more": "z"}))
    guest = await site.guest()
    run = await guest.take()
    [waiting] = (await site.session.show("app")).waiting_for
    assert waiting.startswith("a signal from the agent of 'server' for app, until ")

    assert (run["group"], run["config"]) == ("script", "#!/bin/sh\necho")
    inputs, stack = inputs_of(run), await site.session.find("app")
    assert inputs.pop("deploy_signal_id").startswith("http://heat.test/guests/signal/")
    assert inputs == {
        "a": "x",
        "b": "y",
        "more": "z",
        "deploy_server_id": (await site.row("server")).physical_id,
        "deploy_action": "CREATE",
        "deploy_stack_id": f"app/{stack.ref.id}",
        "deploy_resource_name": "app",
        "deploy_signal_transport": "CFN_SIGNAL",
        "deploy_signal_verb": "PUT",
    }
    await guest.signal(run, result="42", deploy_stdout="hi\n", undeclared="dropped")
    await site.end(job)
    assert (await site.session.outputs("app")).values["all"] == {
        "result": "42",
        "unwritten": None,
        "deploy_stdout": "hi\n",
        "deploy_stderr": "",
        "deploy_status_code": 0,
    }
    assert (await guest.poll())["deployments"] == [run]


async def test_only_a_change_runs_it_again_and_under_a_new_id(site):
    guest = await site.create(deployed(input_values={"v": 1}))
    assert not (
        await site.session.plan(PlanJob(stack="app", template=deployed(input_values={"v": 1})))
    ).changes
    await site.end(await site.start(deployed(input_values={"v": 1})))
    assert await guest.new_runs() == []

    for template in (
        deployed(input_values={"v": 2}),
        deployed(script("#!/bin/sh\nnew"), input_values={"v": 2}),
    ):
        job = await site.start(template)
        assert inputs_of(await guest.answer())["deploy_action"] == "UPDATE"
        await site.end(job)
    assert [run["config"] for run in (await guest.poll())["deployments"]] == ["#!/bin/sh\nnew"]


async def test_it_runs_at_each_action_that_it_names_even_while_the_stack_is_deleted(site):
    guest = await site.create(deployed(actions=EVERY_ACTION))
    for action, word in (("suspend", "SUSPEND"), ("unsuspend", "RESUME"), ("delete", "DELETE")):
        job = await site.ask(action)
        assert inputs_of(await guest.answer())["deploy_action"] == word
        await site.end(job)
    assert (await site.http.get(guest.url)).status_code == 404


async def test_other_actions_run_nothing_and_keep_the_outputs(site):
    def template(value):
        return deployed(script(outputs=["result"]), actions=["CREATE"], input_values={"v": value})

    guest = await site.create(template(1), result="first")
    await site.end(await site.start(template(2)))
    for action in ("check", "suspend", "unsuspend"):
        await site.end(await site.ask(action))
    assert (await site.attributes("app"))["result"] == "first"
    assert await guest.new_runs() == []
    await site.end(await site.ask("delete"))


async def test_a_software_component_names_the_actions_itself(site):
    parts = [{"actions": [action], "tool": "script", "config": action} for action in ("CREATE", "DELETE")]
    guest = await site.create(deployed(heat("SoftwareComponent", configs=parts)))
    await site.end(
        await site.start(deployed(heat("SoftwareComponent", configs=parts), input_values={"v": 1}))
    )
    job = await site.ask("delete")
    run = await guest.answer()
    await site.end(job)
    assert (run["group"], run["config"], inputs_of(run)["deploy_action"]) == (
        "component",
        {"configs": parts},
        "DELETE",
    )


async def test_an_input_that_is_marked_so_replaces_the_deployment(site):
    def template(value):
        config = script(inputs=[{"name": "v", "replace_on_change": True}])
        return deployed(config, input_values={"v": value}, actions=EVERY_ACTION)

    guest = await site.create(template("old"))
    job = await site.start(template("new"))
    runs = [inputs_of(await guest.answer()) for _ in range(2)]
    await site.end(job)
    assert [(run["deploy_action"], run["v"]) for run in runs] == [("CREATE", "new"), ("DELETE", "old")]


@pytest.mark.parametrize(
    ("signal", "reason"),
    [
        ({"code": 7, "deploy_stderr": "no space\n"}, "app: the script exited with code 7: no space"),
        ({"oops": "bad key"}, "app: oops: bad key"),
    ],
)
async def test_a_failed_run_gives_its_reason_and_keeps_what_it_printed(site, signal, reason):
    job = await site.start(deployed(script(outputs=[{"name": "oops", "error_output": True}])))
    await (await site.guest()).answer(deploy_stdout="so far", **signal)
    assert await site.end(job, "failed") == reason
    failed = await site.api.get(f"/software_deployments/{(await site.row('app')).physical_id}")
    assert failed["software_deployment"]["output_values"]["deploy_stdout"] == "so far"


async def test_a_structured_deployment_puts_its_inputs_into_the_config(site):
    config = heat("StructuredConfig", config={"db": [{"get_input": "host"}, {"get_input": "absent"}]})
    settings = {"kind": "StructuredDeployment", "input_values": {"host": {"ip": "::1"}}}
    guest = await site.create(deployed(config, **settings))
    assert (await guest.poll())["deployments"][0]["config"] == {"db": [{"ip": "::1"}, None]}
    job = await site.start(deployed(config, **settings, input_values_validate="STRICT"))
    assert "reads the input 'absent'" in await site.end(job, "failed")


async def test_with_no_signal_nothing_waits_and_the_agent_runs_them_by_name(site):
    more = {name: deployment(name=name, signal_transport="NO_SIGNAL") for name in ("30-c", "10-a")}
    await site.end(await site.start(deployed(more=more, name="20-b", signal_transport="NO_SIGNAL")))
    runs = await (await site.guest()).new_runs()
    assert [run["name"] for run in runs] == ["10-a", "20-b", "30-c"]
    assert "deploy_signal_id" not in inputs_of(runs[0])


@pytest.mark.parametrize("transport", ["TEMP_URL_SIGNAL", "HEAT_SIGNAL", "ZAQAR_SIGNAL"])
async def test_each_of_heats_transports_is_a_signed_url(site, transport):
    server = {"server": heat("DeployedServer", software_config_transport="POLL_SERVER_HEAT")}
    guest = await site.create(deployed(more=server, signal_transport=transport))
    assert inputs_of((await guest.poll())["deployments"][0])["deploy_signal_transport"] == transport


async def test_fifty_answers_at_once_and_each_twice_lose_nothing(site):
    more = {f"d{n}": deployment(input_values={"n": n}) for n in range(49)}
    job = await site.start(deployed(script(outputs=["echo"]), more, input_values={"n": 49}))
    guest = await site.guest()
    runs = await guest.all_runs(50)
    answers = await asyncio.gather(*(guest.signal(run, echo=inputs_of(run)["n"]) for run in runs * 2))
    await site.end(job)
    assert {answer.status_code for answer in answers} == {200}
    assert [(await site.attributes(name))["echo"] for name in [*more, "app"]] == list(range(50))


async def test_an_answer_to_an_earlier_run_does_not_end_a_later_one(site):
    guest = await site.create(deployed(input_values={"v": 1}))
    [first] = (await guest.poll())["deployments"]
    job = await site.start(deployed(input_values={"v": 2}))
    second = await guest.take()
    assert (await guest.signal(first, 1)).status_code == 200
    await site.end(
        await site.ask("signal", resource="app", target=first["id"], data={"deploy_status_code": 1})
    )
    assert (await site.row("app")).status == "IN_PROGRESS"
    await guest.signal(second)
    await site.end(job)


async def test_a_deployment_reaches_a_server_of_another_stack_with_a_config_of_that_one(site):
    await site.end(
        await site.start(hot({"server": heat("DeployedServer"), "config": script("shared")}), "base")
    )
    ids = {name: (await site.row(name, "base")).physical_id for name in ("server", "config")}
    job = await site.start(hot({"app": deployment(**ids)}))
    assert (await (await site.guest(stack="base")).answer())["config"] == "shared"
    await site.end(job)


async def test_what_cannot_be_deployed_fails_at_once(site):
    missing = await site.end(await site.start(deployed(more={"app": deployment(config="nope")})), "failed")
    assert "there is no software config 'nope'" in missing
    assert "nothing can be run on 'config'" in await site.end(
        await site.start(deployed(server=ref("config"))), "failed"
    )
    job = await site.start(deployed(more={"web": group(1, heat("DeployedServer"))}, server=ref("web")))
    assert "'web' is not a server" in await site.end(job, "failed")


async def test_a_delete_does_not_wait_for_a_server_that_is_known_to_be_gone(site):
    await site.create(deployed(actions=EVERY_ACTION))
    await site.end(await site.ask("mark", resource="server"))
    await site.end(await site.ask("delete"))
