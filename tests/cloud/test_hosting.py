"""Components on Nova's servers. No guest boots in the test cloud, so the test plays the agent."""

import asyncio

from tests.cloud.stacks import server, user_data
from tests.guests.support import open_site
from tests.support.guests import Guest, inputs_of
from tests.support.templates import attr, hot, outputs
from tests.support.waiting import wait_until


def hosted(**properties):
    app = {"config": "install", "update": "upgrade", "outputs": ["port"]}
    resources = {"web": server(user_data_format="SOFTWARE_CONFIG", **properties)}
    values = outputs(port=attr("app", "resource.0.port"))
    return hot(resources, components={"app": app}, hosting={"app": "web"}, outputs=values)


async def test_a_server_boots_with_the_address_at_which_its_components_wait(project, tmp_path):
    async with open_site(tmp_path, lend_to=("*",)) as site:
        job = await site.start(hosted())
        (found,) = await asyncio.to_thread(wait_until, lambda: project.list("servers"), pause=0.2)
        await site.attributes("web")
        guest = Guest.from_user_data(user_data(project, found), site.http)
        first = await guest.answer(port="80")
        await site.end(job)
        assert (inputs_of(first)["deploy_server_id"], "install" in first["config"]) == (found["id"], True)
        assert (await site.session.outputs("app")).values == {"port": "80"}
        assert guest.url not in await site.told()

        # A rebuild wipes the disk, so the software is installed again before the stack is complete.
        job = await site.start(hosted(image="dummy2"))
        again = await guest.answer(port="81")
        await site.end(job)
        assert (project.one("servers")["id"], "install" in again["config"]) == (found["id"], True)
        await site.end(await site.ask("delete"))
