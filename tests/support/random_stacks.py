"""Random stacks of nested templates and groups, and random edits of them."""

import json
from copy import deepcopy
from dataclasses import dataclass

from tests.support.hosting import server
from tests.support.templates import attr, group, hot, outputs, thing

FILES = ("top", "middle.yaml", "bottom.yaml")
"""Each may use the next."""
NAMES = "abcde"


@dataclass
class Draft:
    """One resource, with choices that are made into references only when the template is written."""

    kind: str
    size: int
    batches: bool
    removed: list[str]
    value: tuple[str, float]
    image: tuple[str, float]
    after: float


class RandomStack:
    def __init__(self, random, *, reorders=True, components=False):
        """Without `reorders`, no edit turns a dependency round."""
        self._random, self._reorders, self._components = random, reorders, components
        self._drafts = {
            file: {name: self._draft(file) for name in sorted(random.sample(NAMES, random.randint(2, most)))}
            for file, most in zip(FILES, (5, 3, 2), strict=True)
        }

    def edit(self):
        random = self._random
        for _ in range(random.randint(1, 4)):
            file, name = random.choice([*FILES, "top"]), random.choice(NAMES)
            drafts, fresh, roll = self._drafts[file], self._draft(file), random.random()
            if name not in drafts or roll < 0.1:
                drafts[name] = fresh
            elif roll < 0.25:
                del drafts[name]
            else:
                field = random.choice(
                    ["kind", "size", "removed", "value", "value", "image", "image", "after"]
                )
                setattr(drafts[name], field, getattr(fresh, field))
            order = sorted(drafts)
            if self._reorders:
                order = random.sample(order, len(order)) if random.random() < 0.2 else list(drafts)
            self._drafts[file] = {name: drafts[name] for name in order}

    @property
    def source(self):
        """The fields of a job."""
        files = {}
        for file in reversed(FILES):
            files[file] = self._template(file, files)
        return deepcopy({"template": files.pop("top"), "files": files})

    def _draft(self, file):
        random, kinds = self._random, ["thing", "thing", "thing", "value", "secret", "config", "things"]
        if file != FILES[-1]:
            kinds += ["nested", "nested", "inline", "group", "scaled", "chain"]
        if self._components:
            kinds += ["server", "servers", "component", "component"] * 3

        def expression():
            return random.choice(["one", "two", "parameter", "id", "attribute", "attribute"]), random.random()

        removed = random.sample("0123", random.choice([0, 0, 1, 2]))
        size, batches = random.randint(0, 3), random.random() < 0.3
        return Draft(
            random.choice(kinds), size, batches, removed, expression(), expression(), random.random()
        )

    def _template(self, file, files):
        resources, hosting, drafts = {}, {}, self._drafts[file]
        inner = FILES[min(FILES.index(file) + 1, len(FILES) - 1)]
        for name, draft in drafts.items():
            earlier = [(other, drafts[other].kind) for other in resources]
            value, image = _expression(draft.value, earlier), _expression(draft.image, earlier)
            resources[name] = _resource(draft, value, image, inner, files)
            if draft.kind == "component":
                servers = [other for other, kind in earlier if kind in ("server", "servers")]
                hosting[name] = servers[-1 - draft.size :]
            if earlier and draft.after < 0.3:
                resources[name]["depends_on"] = _pick(earlier, draft.after / 0.3)[0]
        out = [_read(name, draft.kind) for name, draft in drafts.items()]
        sections = {"parameters": {"given": {"type": "json", "default": []}}, "outputs": outputs(out=out)}
        if hosting:
            sections |= {"components": {name: resources.pop(name) for name in hosting}, "hosting": hosting}
        return hot(resources, **sections)


def _pick(choices, share):
    return choices[int(share * len(choices))]


def _expression(choice, earlier):
    form, share = choice
    if form == "parameter":
        return {"get_param": "given"}
    if form in ("id", "attribute") and earlier:
        name, kind = _pick(earlier, share)
        return {"get_resource": name} if form == "id" else _read(name, kind)
    return form


def _read(name, kind):
    paths = {
        "thing": ["id"],
        "things": ["id"],
        "server": ["id"],
        "servers": ["id"],
        "value": ["value"],
        "secret": ["value"],
        "config": ["config"],
        "inline": ["outputs", "out"],
        "scaled": ["outputs_list", "out"],
    }
    return attr(name, *paths.get(kind, ["out"]))


def _resource(draft, value, image, inner, files):
    def typed(name, **properties):
        return {"type": f"OS::Heat::{name}", "properties": properties}

    nested = {"type": inner, "properties": {"given": [value]}}
    match draft.kind:
        case "thing":
            return thing(value=value, image=image)
        case "server":
            return server(image=image)
        case "component":
            return {"config": draft.image[0], "inputs": {"value": value}, "outputs": ["out"]}
        case "value":
            return typed("Value", value=value)
        case "secret":
            return typed("RandomString", salt=draft.image[0])
        case "config":
            return typed("StructuredConfig", config={"value": value})
        case "nested":
            return nested
        case "inline":
            return typed("Stack", template=json.dumps(files[inner]), parameters={"given": [value]})
        case "scaled":
            return typed(
                "AutoScalingGroup", min_size=0, max_size=3, desired_capacity=draft.size, resource=nested
            )
        case "chain":
            return typed(
                "ResourceChain", resources=[inner] * draft.size, resource_properties={"given": [value]}
            )
    member = thing(value=["%index%", value], image=image) if draft.kind == "things" else nested
    member = server(image=image) if draft.kind == "servers" else member
    removals = {"removal_policies": [{"resource_list": draft.removed}], "removal_policies_mode": "update"}
    policy = {"rolling_update": {"min_in_service": 2}, "batch_create": {}} if draft.batches else {}
    return group(draft.size, member, **removals) | {"update_policy": policy}
