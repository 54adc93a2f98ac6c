"""Short ways to write templates."""


def hot(resources=None, **sections):
    return {"heat_template_version": "2027-01-01", "resources": resources or {}, **sections}


def thing(depends_on=None, **properties):
    """A resource of the bench's own type, which has an object in its world."""
    return {"type": "Test::Thing", "properties": properties} | (
        {"depends_on": depends_on} if depends_on else {}
    )


def simulated(**properties):
    return {"type": "OS::Heat::TestResource", "properties": properties}


def group(count, member, **properties):
    return {
        "type": "OS::Heat::ResourceGroup",
        "properties": {"count": count, "resource_def": member, **properties},
    }


def attr(*path):
    return {"get_attr": list(path)}


def rollout(*targets, **settings):
    return {"roll": {"type": "rollout", "targets": list(targets), **settings}}


def outputs(**values):
    return {name: {"value": value} for name, value in values.items()}


def listed_pool(size, release):
    """A pool `web`, whose members `lb` lists."""
    resources = {
        "web": group(size, thing(value=f"{release}-%index%")),
        "lb": thing(value=attr("web", "value")),
    }
    return hot(resources, policies=rollout("web"))
