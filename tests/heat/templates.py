"""Small templates, as data."""

import json


def hot(resources=None, outputs=None, **sections):
    outputs = {name: {"value": value} for name, value in (outputs or {}).items()}
    return {
        "heat_template_version": "2021-04-16",
        "resources": resources or {},
        "outputs": outputs,
    } | sections


def probe(value="x", depends_on=(), **properties):
    properties |= {"value": value}
    return {"type": "OS::Heat::TestResource", "properties": properties, "depends_on": list(depends_on)}


def group(count, member):
    return {"type": "OS::Heat::ResourceGroup", "properties": {"count": count, "resource_def": member}}


def text(default=None, **more):
    return {"type": "string", **({} if default is None else {"default": default}), **more}


MEMBER = hot(
    {"inner": probe({"get_param": "word"})},
    {"word": {"get_attr": ["inner", "output"]}},
    parameters={"word": text("hello")},
    description="A member",
)
FILES = {"member.yaml": json.dumps(MEMBER)}
TREE = hot({"first": probe(), "my-web": group(2, {"type": "member.yaml"}) | {"depends_on": "first"}})
"""Three levels: the stack, its group, and the group's members."""
