import json

from sqlalchemy import select

from stackroll.store.tables import software
from tests.guests.support import deployed, deployment, heat, script
from tests.support.guests import inputs_of
from tests.support.templates import hot
from tests.support.waiting import eventually


async def post(site, kind, **body):
    return (await site.api.call("POST", f"/software_{kind}s", body))[f"software_{kind}"]["id"]


async def listed(site, kind, query=""):
    return (await site.api.get(f"/software_{kind}s{query}"))[f"software_{kind}s"]


async def test_a_stacks_software_is_listed_for_as_long_as_it_exists(site):
    guest = await site.create(deployed(script("text", ["result"]), input_values={"v": 1}), result="done")
    server, config, app = [(await site.row(name)).physical_id for name in ("server", "config", "app")]
    assert [(found["id"], found["group"]) for found in await listed(site, "config")] == [(config, "script")]
    assert (await site.api.get(f"/software_configs/{config}"))["software_config"]["config"] == "text"

    [found] = await listed(site, "deployment", f"?server_id={server}")
    assert (found["id"], found["action"], found["status"]) == (app, "CREATE", "COMPLETE")
    assert (found["input_values"], found["output_values"]["result"]) == ({"v": 1}, "done")
    [run] = (await guest.poll())["deployments"]
    assert await site.api.get(f"/software_configs/{found['config_id']}") == {"software_config": run}
    assert await site.api.get(f"/software_deployments/metadata/{server}") == {"metadata": [run]}

    for url in (f"/software_configs/{config}", f"/software_deployments/{app}"):
        assert "resource of a stack" in await site.api.refusal("DELETE", url, status=409)
        await (await site.api.caller("member", "other")).refusal("GET", url, status=404)
    await site.end(await site.ask("delete"))
    assert await listed(site, "config") == await listed(site, "deployment") == []


async def test_a_template_deploys_a_config_that_was_made_on_its_own(site):
    config = await post(site, "config", group="script", config="text", inputs=[{"name": "v", "default": "x"}])
    template = hot({"server": heat("DeployedServer"), "app": deployment(config=config)})
    [run] = (await (guest := await site.create(template)).poll())["deployments"]
    assert (run["config"], inputs_of(run)["v"]) == ("text", "x")
    await site.api.call("DELETE", f"/software_configs/{config}", status=204)
    await site.end(await site.start(template))
    assert await guest.new_runs() == []


async def test_a_deployment_made_on_its_own_reaches_the_guest_and_gets_its_answer(site):
    await site.end(await site.start(hot({"server": heat("DeployedServer")})))
    guest, server = await site.guest(), (await site.row("server")).physical_id
    config = await post(site, "config", group="script", config="text", outputs=[{"name": "result"}])
    made = await post(site, "deployment", config_id=config, server_id=server, status="IN_PROGRESS")
    run = await guest.answer(result="done")
    await guest.signal(run, 1)
    found = (await site.api.get(f"/software_deployments/{made}"))["software_deployment"]
    assert (run["id"], found["status"], found["output_values"]["result"]) == (config, "COMPLETE", "done")


async def test_another_project_cannot_deploy_to_a_server_or_use_a_config(site):
    await site.end(await site.start(hot({"server": heat("DeployedServer")})))
    guest, server = await site.guest(), (await site.row("server")).physical_id
    owner, site.api = site.api, await site.api.caller("member", "other")
    config = await post(site, "config", group="script", config="text")
    await post(site, "deployment", config_id=config, server_id=server)
    await site.api.create(
        hot({"app": heat("SoftwareDeployment", server=server, signal_transport="NO_SIGNAL")})
    )
    assert await guest.new_runs() == []
    site.api = owner
    job = await site.start(hot({"server": heat("DeployedServer"), "app": deployment(config=config)}))
    assert "there is no software config" in await site.end(job, "failed")


async def test_a_server_whose_id_is_hidden_is_reached_and_not_stored_in_the_clear(site):
    await site.end(await site.start(hot({"server": heat("DeployedServer")}), "base"))
    server = (await site.row("server", "base")).physical_id
    app = heat("SoftwareDeployment", server={"get_param": "id"})
    template = hot({"app": app}, parameters={"id": {"type": "string", "hidden": True}})
    job = await site.start(template, parameters={"id": server})
    await (await site.guest(stack="base")).answer()
    await site.end(job)
    [stored] = await site.engine.store.database.read(lambda c: c.scalars(select(software.c.server_id)).all())
    assert stored != server


async def test_an_adopted_stack_keeps_its_outputs_runs_nothing_and_has_a_new_url(site):
    old = await site.create(deployed(script(outputs=["result"])), result="kept")
    data = await site.api.call("DELETE", f"{await site.url()}/abandon")
    await eventually(lambda: _is_empty(site))
    await site.api.create(data["template"], adopt_stack_data=json.dumps(data), until="ADOPT_COMPLETE")
    assert (await site.attributes("app"))["result"] == "kept"
    assert (await site.http.get(old.url)).status_code == 404
    assert await (guest := await site.guest()).new_runs() == []
    job = await site.start(deployed(script(outputs=["result"]), input_values={"v": 2}))
    assert inputs_of(await guest.answer())["deploy_action"] == "UPDATE"
    await site.end(job)


async def _is_empty(site):
    return not await site.session.stacks()
