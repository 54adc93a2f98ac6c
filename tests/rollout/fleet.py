"""A pool behind a balancer, in every shape that the state machine tries."""

from dataclasses import dataclass

from tests.support.templates import attr, group, hot, outputs, thing


@dataclass(frozen=True)
class Release:
    """What one target should be. A new `value` updates its members, and a new `image` replaces them."""

    size: int
    value: int = 0
    image: int = 0


@dataclass(frozen=True)
class Shape:
    """What stays the same from one revision to the next."""

    policy: dict
    nested_pool: bool = False
    """The pool and the balancer are each in a nested template, and the policy is in the environment."""
    nested_members: bool = False
    autoscaling: bool = False
    """Of group a."""
    holdings: bool = False
    """Of group b."""
    staged: bool = False
    """Group b depends on group a."""

    def path(self, name):
        return f"tier/{name}" if self.nested_pool else name

    def source(self, releases, bystander):
        """The fields of a job. `releases` has group a or b or both, and perhaps the single resource s."""
        pool = {name: self._target(name, release) for name, release in releases.items()}
        if self.staged and {"a", "b"} <= pool.keys():
            pool["b"]["depends_on"] = "a"
        if self.autoscaling and "a" in pool:
            pool |= {"grow": _scaling_policy(1), "shrink": _scaling_policy(-1)}
        listed = [self._ids(name) for name in releases if name != "s"]
        policies = {"roll": {"type": "rollout", "targets": list(map(self.path, releases)), **self.policy}}
        files = {"member.yaml": _MEMBER} if self.nested_members else {}
        rest = {"bystander": thing(value=bystander)}
        if not self.nested_pool:
            return {
                "template": hot(pool | rest | {"lb": _balancer(listed)}, policies=policies),
                "files": files,
            }
        front = {"type": "front.yaml", "properties": {"listed": attr("tier", "listed")}}
        return {
            "template": hot(rest | {"tier": {"type": "tier.yaml"}, "front": front}),
            "files": files | {"tier.yaml": hot(pool, outputs=outputs(listed=listed)), "front.yaml": _FRONT},
            "environment": {"policies": policies},
        }

    def _target(self, name, release):
        holds = {"holds": "disk-%index%"} if self.holdings and name == "b" else {}
        member = thing(value=release.value, image=release.image, **holds)
        if self.nested_members:
            member["type"] = "member.yaml"
        if name == "a" and self.autoscaling:
            sizes = {"min_size": 0, "max_size": 6, "desired_capacity": release.size}
            return {"type": "OS::Heat::AutoScalingGroup", "properties": {"resource": member, **sizes}}
        return member if name == "s" else group(release.size, member)

    def _ids(self, name):
        return attr(name, "outputs_list", "id") if name == "a" and self.autoscaling else attr(name, "id")


def _balancer(listed):
    return {"type": "Test::Balancer", "properties": {"value": listed}}


def _scaling_policy(change):
    settings = {"adjustment_type": "change_in_capacity", "scaling_adjustment": change}
    return {
        "type": "OS::Heat::ScalingPolicy",
        "properties": {"auto_scaling_group_id": {"get_resource": "a"}, **settings},
    }


_MEMBER = hot(
    {
        "server": thing(**{name: {"get_param": name} for name in ("value", "image", "holds")}),
        "agent": thing(value={"get_resource": "server"}),
    },
    parameters={
        "value": {"type": "number"},
        "image": {"type": "number"},
        "holds": {"type": "string", "default": ""},
    },
    outputs=outputs(id=attr("server", "id")),
)
_FRONT = hot({"lb": _balancer({"get_param": "listed"})}, parameters={"listed": {"type": "json"}})
