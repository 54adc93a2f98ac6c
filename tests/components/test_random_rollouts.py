"""Random components on pools, with random mishaps. A seed repeats one story."""

from random import Random

from stackroll_schemas.values import reveal
from tests.rollout.situations import BOTH
from tests.support.hosting import HostingBench, component, once, server
from tests.support.stumbling import seeds, stumble
from tests.support.templates import attr, group, hot, outputs, thing

NAMES = "abcd"
GROUPS = ("web", "db")
HOSTINGS = [*[["web"]] * 3, ["db"], ["solo"], ["web", "db"], ["web", "solo"], once("web"), once("db", "web")]
FLOOR = 2


class Story:
    """The group `web` is always in a pool, behind a balancer. Each component may need the earlier ones."""

    def __init__(self, random):
        self._random = random
        self.sizes = {name: random.randint(3, 4) for name in GROUPS}
        self.images = dict.fromkeys((*GROUPS, "solo"), 0)
        self.components = {name: self._draft(name) for name in NAMES}
        rule = {"type": "rollout", "gates": BOTH, "steps": random.choice([[1], [2], [1, "100%"]])}
        rule |= random.choice([{"min_in_service": FLOOR}, {"min_in_service": "100%", "max_surge": 1}])
        heats = {"update_policy": {"rolling_update": {"min_in_service": 3}}}
        self.db = random.choice([{}, {}, {"depends_on": "web"}, {"depends_on": "address"}, heats])
        self.holds = random.choice([None, "address"])
        pools = random.choice([[["web"]], [["web"], ["db"]], [["web", "db"]], [["web", "db", "solo"]]])
        self.pooled = {name for targets in pools for name in targets}
        self.policies = {targets[0]: rule | {"targets": targets} for targets in pools}

    def edit(self):
        random = self._random
        for _ in range(random.randint(1, 3)):
            name, roll = random.choice(NAMES), random.random()
            if roll < 0.2:
                self.sizes[random.choice(GROUPS)] = random.randint(3, 5)
            elif roll < 0.4:
                self.images[random.choice(list(self.images))] += 1
            elif roll < 0.5:
                self.components.pop(name, None)
            elif roll < 0.65 or name not in self.components:
                self.components[name] = self._draft(name)
            else:
                self.components[name]["release"] += 1

    @property
    def template(self):
        resources = {name: group(self.sizes[name], server(image=self.images[name])) for name in GROUPS}
        resources["db"] |= self.db
        resources["solo"] = server(image=self.images["solo"], holds=self.holds)
        listed = [attr(name, "refs_map") for name in GROUPS]
        resources["lb"] = {"type": "Test::Balancer", "properties": {"value": listed}}
        resources["peers"] = {"type": "OS::Heat::Value", "properties": {"value": attr("web", "refs")}}
        resources["address"] = {"type": "OS::Heat::Value", "properties": {"value": attr("solo", "id")}}
        for name, draft in self.components.items():
            if draft["user"]:  # It is replaced when what it reads changes, and its old copy goes last.
                resources[f"{draft['user']}-user"] = thing(image=attr(name, "out"))
        components = {}
        for name, draft in self.components.items():
            inputs = {
                key: read for key, read in draft["inputs"].items() if key in {*resources, *self.components}
            }
            needs = [other for other in draft["after"] if other in self.components]
            components[name] = component(f"v{draft['release']}", depends_on=needs, **inputs)
        hosting = {name: draft["hosting"] for name, draft in self.components.items()}
        final = outputs(**{name: stated["inputs"] for name, stated in components.items()})
        return hot(resources, components=components, hosting=hosting, policies=self.policies, outputs=final)

    @property
    def on_every_member(self):
        hosts = {name: draft["hosting"] for name, draft in self.components.items()}
        return {group: {name for name in hosts if group in hosts[name]} for group in GROUPS}

    def _draft(self, name):
        random, earlier = self._random, NAMES[: NAMES.index(name)]
        reads = {other: attr(other, random.choice(["out", "resource.0.out"])) for other in earlier}
        reads |= {"web": attr("web", "refs"), "db": attr("db", "refs"), "peers": attr("peers", "value")}
        reads["address"] = attr("address", "value")
        return {
            "release": 0,
            "hosting": random.choice(HOSTINGS),
            "inputs": {key: read for key, read in reads.items() if random.random() < 0.25},
            "user": random.choice([None, None, "first", "second"]),
            "after": [other for other in earlier if random.random() < 0.3],
        }


class Witness(HostingBench):
    """It judges by the tasks, the gates and the balancer."""

    story = None
    expected = None
    """By group, the components that a member must have before the balancer gets it."""

    def listed(self):
        web, db = next(item for item in self.world.values() if item.path == "lb").properties["value"]
        return {
            f"{name}/{member}": key
            for name, keys in (("web", web), ("db", db))
            for member, key in keys.items()
        }

    def claim(self, task=None):
        task = task or self.queued[0]
        if (granted := super().claim(task)) and self.story and "server" in task.properties:
            member = self.world[task.properties["server"]].path
            if member.partition("/")[0] in self.story.pooled and task.verb != "delete":
                assert task.properties["server"] not in self.listed().values(), f"{task.path} is in service"
                assert member in self._drained(task.operation), f"{task.path} was not drained"
            elif member.partition("/")[0] in self.story.pooled and self._is_only_copy(member):
                assert member in self._drained(task.operation, now=True), f"{task.path} goes ungated"
        return granted

    def _is_only_copy(self, member):
        return sum(item.path == member for item in self.world.values()) == 1

    def _drained(self, operation, *, now=False):
        gates = (gate for gate in self.gates.values() if gate.operation == operation and gate.name == "drain")
        return {
            "/".join(filter(None, (member["group"], member["name"])))
            for gate in gates
            for member in gate.members
            if gate.status == "approved" and not (now and gate.outcome)
        }

    def _act(self, task, fail):
        before = self.listed() if self.story and task.path == "lb" else None
        result = super()._act(task, fail)
        if before and task.verb == "update" and not fail and "solo" not in self.story.pooled:
            assert len(self.listed()) >= min(FLOOR, len(before))
        if before and self.expected:
            for member, key in self.listed().items() - before.items():
                assert self.on(key).keys() >= self.expected.get(member.partition("/")[0], set()), (
                    f"{member} is bare"
                )
        return result

    def on(self, key):
        """The config of each component on a server."""
        found = (item for item in self.world.values() if item.properties.get("server") == key)
        return {item.path.partition("/")[0]: item.properties["config"] for item in found}

    def releases(self, groups):
        members = ((path, key) for path, key in self.listed().items() if path.partition("/")[0] in groups)
        return {(path.partition("/")[0], *pair) for path, key in members for pair in self.on(key).items()}


def check_converged(bench, story):
    for name, draft in story.components.items():
        hosting = draft["hosting"]
        hosts = hosting["servers"] if isinstance(hosting, dict) else hosting
        servers = [key for key, item in bench.world.items() if item.path.partition("/")[0] in hosts]
        instances = [item.properties for item in bench.world.values() if item.path.startswith(f"{name}/")]
        used = sorted(instance["server"] for instance in instances)
        assert (
            (len(used) == 1 and used[0] in servers) if isinstance(hosting, dict) else used == sorted(servers)
        )
        for instance in instances:
            assert (instance["config"], instance["inputs"]) == (
                f"v{draft['release']}",
                reveal(bench.outputs[name]),
            )
    stated = {*story.components, *story.template["resources"]} - {"peers", "address"}
    assert {path.partition("/")[0] for path in bench.objects()} == stated


def is_too_early(bench):
    """The one refusal that a story may meet, which test_rolling has a test for."""
    return "cannot be known until the pool has rolled" in bench.stack.operation.reason


@seeds(12, 100)
def test_components_change_only_out_of_service_and_end_up_as_the_template_says(seed):
    random = Random(seed)
    story, bench = Story(random), Witness()
    assert bench.apply(story.template).status == "completed"
    check_converged(bench, story)
    bench.story = story
    for _ in range(random.randint(0, 2)):
        story.edit()
        before = bench.releases(["web"]) if bench.status == "CREATE_COMPLETE" else None
        bench.start(story.template)
        stumble(bench, random, random.choice([5, 30, 100, 2000]), failing=["update"], aborts=True)
        assert "bug in stackroll" not in bench.stack.operation.reason
        if before is not None and bench.status == "ROLLBACK_COMPLETE" and len(story.policies) == 1:
            assert bench.releases(["web"]) == before
    story.edit()
    bench.expected = story.on_every_member if bench.status.endswith("_COMPLETE") else None
    reply = bench.replies[bench.start(story.template, join=False)]
    assert reply.status != "refused", reply.reason
    stumble(bench, random, 10_000)
    if not is_too_early(bench):
        assert bench.status == "UPDATE_COMPLETE", bench.stack.operation.reason
        check_converged(bench, story)
        assert bench.plan(story.template).changes == []
        members = sorted(path[4:] for path in bench.listed() if path.startswith("web/"))
        bench.submit("retire", group="web", members=[random.choice(members)], replace=len(members) < 4)
        stumble(bench, random, 10_000)
        assert bench.status == "UPDATE_COMPLETE", bench.stack.operation.reason
        check_converged(bench, story)
    bench.story = None
    assert (bench.do("delete").status, bench.world) == ("completed", {})
