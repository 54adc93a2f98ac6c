import pytest

from stackroll.errors import Refused
from stackroll_schemas.jobs import PlanJob
from stackroll_schemas.sources import Source
from tests.cloud.stacks import down, neutron, up
from tests.support.engines import apply
from tests.support.templates import hot


def constrained(kind, **more):
    return {"type": "string", "constraints": [{"custom_constraint": kind}], **more}


TEMPLATE = hot(
    {"net": neutron("Net")},
    parameters={
        "flavor": constrained("nova.flavor", default="m1.tiny"),
        "image": constrained("glance.image", default="dummy"),
        "key": constrained("nova.keypair", default=""),
        "networks": constrained("neutron.network", type="comma_delimited_list", default=["public"]),
        "volume": constrained("cinder.volume", default="", hidden=True),
        "project": constrained("keystone.project", default="which a member may not look up"),
    },
)


async def test_what_the_cloud_lacks_is_refused_before_anything_changes(session, project):
    wrong = {"flavor": "m9", "image": "nil", "key": "nil", "networks": "public,nil", "volume": "s3cret"}
    await session.validate(Source(template=TEMPLATE, parameters=wrong))
    reply = await apply(session, TEMPLATE, parameters=wrong)
    assert reply.status == "refused"
    assert sorted(found.message for found in reply.diagnostics) == [
        "parameter 'flavor' must be a valid nova.flavor: there is no flavor 'm9'",
        "parameter 'image' must be a valid glance.image: there is no image 'nil'",
        "parameter 'key' must be a valid nova.keypair: the user has no key pair 'nil'",
        "parameter 'networks' must be a valid neutron.network: there is no network 'nil'",
        "parameter 'volume' must be a valid cinder.volume",
    ]
    assert "s3cret" not in reply.model_dump_json()
    assert not project.list("networks")
    with pytest.raises(Refused, match="'flavor'"):
        await session.plan(PlanJob(stack="app", template=TEMPLATE, parameters={"flavor": "m9"}))

    await up(session, TEMPLATE)
    await down(session)


async def test_the_caller_is_the_one_who_looks(session, project, site):
    with site.project() as other:
        theirs = other.api("POST", "network", "/networks", network={"name": "theirs"})["network"]["id"]
        reply = await apply(session, TEMPLATE, parameters={"networks": theirs})
        other.api("DELETE", "network", f"/networks/{theirs}")
    assert (reply.status, "there is no network" in reply.reason) == ("refused", True)


async def test_a_nested_template_is_checked_unless_the_stack_may_make_what_it_names(session):
    inner = hot(parameters={"network": constrained("neutron.network")})
    nested = {
        "inner": {
            "type": "OS::Heat::Stack",
            "properties": {"template": str(inner), "parameters": {"network": "lan"}},
        }
    }
    reply = await apply(session, hot(nested))
    assert (reply.status, "parameter 'network'" in reply.reason) == ("refused", True)
    await up(session, hot(nested | {"net": neutron("Net", name="lan")}))
    await down(session)
