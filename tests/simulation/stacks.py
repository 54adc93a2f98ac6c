"""The stacks of a story. Each draws a template for every release."""

from dataclasses import dataclass, replace

from tests.simulation.chaos import LEASE
from tests.simulation.promises import MARKER
from tests.support.hosting import component
from tests.support.templates import attr, group, hot, rollout


@dataclass
class Graph:
    """A few resources, of which each revision keeps, changes, replaces, rewires or drops some."""

    name: str

    def template(self, rng, release, *, sound):
        resources = {}
        for name in [name for name in "abc" if name == "a" or rng.random() < 0.7]:
            properties = {
                "value": {"list_join": ["-", [{"get_param": "secret"}, str(rng.choice([0, release]))]]},
                "image": rng.choice([0, 0, release]),
                "uses": [attr(earlier, "id") for earlier in resources if rng.random() < 0.6],
                "fail": not sound and rng.random() < 0.08,
            }
            resources[name] = {
                "type": "Sim::Server" if name == "b" else "Sim::Volume",
                "properties": properties,
            }
        secret = {"secret": {"type": "string", "hidden": True}}
        return hot(resources, parameters=secret, description=f"release {release}"), {"secret": MARKER}


@dataclass
class Fleet:
    """A group behind a balancer, rolled through a drain gate and a smoke gate."""

    name: str
    size: int
    floor: int
    surge: int
    step: int
    on_abort: str
    kind: str

    @classmethod
    def drawn(cls, name, rng):
        size, surge = rng.choice([2, 2, 3]), rng.choice([0, 0, 1])
        floor, step = size - 1 + rng.randint(0, surge), rng.randint(1, 2)
        kind = rng.choice(["Sim::Server", "Sim::Volume"])
        return cls(name, size, floor, surge, step, rng.choice(["rollback", "hold"]), kind)

    def template(self, rng, release, *, sound):
        return hot(**self.sections(rng, release, sound=sound)), {}

    def sections(self, rng, release, *, sound):
        member = {
            "value": release,
            "image": rng.choice([0, release]),
            "fail": not sound and rng.random() < 0.1,
        }
        resources = {
            "web": group(self.size, {"type": self.kind, "properties": member}),
            "lb": {"type": "Sim::Volume", "properties": {"uses": attr("web", "id")}},
        }
        gates = {
            name: {"when": when, "queue": name, "timeout": 6 * LEASE}
            for name, when in (("drain", "before_batch"), ("smoke", "after_batch"))
        }
        sizes = {"steps": [self.step], "min_in_service": self.floor, "max_surge": self.surge}
        policies = rollout("web", **sizes, on_abort=self.on_abort, gates=gates)
        return {"resources": resources, "policies": policies}


@dataclass
class Hosted(Fleet):
    """A fleet with components, beside a condition that needs one more signal in each release."""

    signals: int = 0

    @classmethod
    def like(cls, fleet):
        return cls(**vars(replace(fleet, kind="Sim::Host")))

    def sections(self, rng, release, *, sound):
        self.signals += 1
        sections = super().sections(rng, rng.choice([0, release]), sound=sound)
        waiting = {"handle": {"get_resource": "handle"}, "count": self.signals, "timeout": 30 * LEASE}
        sections["resources"] |= {
            "handle": {"type": "OS::Heat::WaitConditionHandle"},
            "ready": {"type": "OS::Heat::WaitCondition", "properties": waiting},
            "after": {"type": "Sim::Volume", "properties": {"value": self.signals}, "depends_on": "ready"},
        }
        components = {"app": component(f"v{rng.choice([0, release])}", outputs=())}
        if rng.random() < 0.5:
            components["agent"] = component(outputs=(), depends_on=["app"])
        return sections | {"components": components, "hosting": dict.fromkeys(components, "web")}
