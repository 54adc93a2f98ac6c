"""What `get_resource` and `get_attr` give, read from the stored resources alone."""

from collections.abc import Callable, Collection, Sequence
from typing import Any
from urllib.parse import quote

from stackroll.converge.stack import Stack
from stackroll.converge.state import Resource
from stackroll.errors import suggest
from stackroll.template.components import COMPONENT_ATTRIBUTES, SERVER
from stackroll.template.document import TemplateError
from stackroll.template.groups import GROUP_TYPES
from stackroll.template.paths import dig
from stackroll.template.scope import child_path
from stackroll.template.template import COMPONENT
from stackroll_schemas.values import UNKNOWN, Value, reveal
from stackroll_workers.guests.deployments import SoftwareDeployment, StructuredDeployment, attribute_names
from stackroll_workers.heat.inline_stack import InlineStack
from stackroll_workers.resource_type import Catalog

_INNER = "resource."
_DEPLOYMENTS = (SoftwareDeployment.name, StructuredDeployment.name)


def member_order(name: str) -> tuple[bool, int, str]:
    """Numbers by their value. Other names were adopted, and so are older."""
    return name.isdecimal(), len(name), name


def own_attributes(group: Resource) -> Collection[str]:
    """A group or a component passes any other name on to its members."""
    return COMPONENT_ATTRIBUTES if group.type == COMPONENT else GROUP_TYPES[group.type].attributes


def names_one_member(keys: Sequence[Value]) -> bool:
    """Of a group's attributes."""
    return bool(keys) and (
        str(keys[0]).startswith(_INNER) or (keys[0] in ("refs", "refs_map") and len(keys) > 1)
    )


def nested_stack_name(stack_name: str, path: str) -> str:
    return f"{stack_name}-{path.replace('/', '-')}" if path else stack_name


def identity_of(stack_name: str, template: Resource) -> dict[str, Value]:
    own = {
        "OS::stack_id": template.physical_id,
        "OS::stack_name": nested_stack_name(stack_name, template.path),
    }
    return own | (template.pseudo_parameters or {})


class Reader:
    """A resource that has never completed reads as UNKNOWN."""

    def __init__(self, stack: Stack, catalog: Catalog, *, steady: bool = False) -> None:
        """If `steady`, a group lists the members that stay, whether or not they are in service."""
        self._stack, self._catalog, self._steady = stack, catalog, steady
        self._row_at: Callable[[str], Resource | None] = stack.current.get
        self._of_groups: dict[int, dict[str, Value]] = {}
        self._contents: dict[str, Value] = {}

    def forget(self, group: Resource) -> None:
        """A group's attributes are gathered once for all their readers, until its members change."""
        self._of_groups.pop(group.id, None)

    def offer_content(self, resource: Resource, attribute: str) -> None:
        """A walk passes a resource before any that has its id, so these need not be stored."""
        if type(resource.physical_id) is str:
            self._contents[resource.physical_id] = dig(resource.attributes, [attribute])

    def content_of(self, value: Value) -> Value:
        """What the config with this id holds. Any other value is its own content."""
        plain = reveal(value)
        return self._contents.get(plain, value) if type(plain) is str else value

    def pseudo_parameter(self, name: str, path: str) -> Value:
        if name == "OS::project_id":
            authority = self._stack.header.authority
            return authority.project_id if authority else self._stack.project
        return identity_of(self._stack.name, self._stack.current[path])[name]

    def reference(self, path: str) -> Value:
        resource = self._row_at(path)
        if resource is None or not resource.established:
            return UNKNOWN
        if resource.kind == "template" and resource.type != InlineStack.name:
            stated = dig(resource.attributes, ["OS::stack_id"])
            return resource.physical_id if stated is None else stated
        kind = self._catalog.get(resource.type)
        if kind and kind.reference_attribute and not resource.external:
            return dig(resource.attributes, [kind.reference_attribute])
        return resource.physical_id

    def attribute(self, path: str, keys: Sequence[Value]) -> Value:
        resource = self._row_at(path)
        if resource and resource.server and resource.established and keys and keys[0] == SERVER:
            server = self._stack.resources.get(resource.server)
            return self._of_leaf(server, keys[1:]) if server and server.attributes is not UNKNOWN else UNKNOWN
        if resource is None or resource.attributes is UNKNOWN:
            return UNKNOWN
        if resource.kind == "group":
            return self._of_group(resource, keys)
        if not resource.established:
            return UNKNOWN
        if resource.kind == "template":
            inline = resource.type == InlineStack.name
            return self._of_inline(resource, keys) if inline else self._of_template(resource, keys)
        return self._of_leaf(resource, keys)

    def serving(self, group: Resource) -> dict[str, Resource]:
        """The members that the group's attributes list, in order."""
        withdrawn = self._stack.header.withdrawn
        members = [
            member
            for member in self._stack.children(group)
            if member.current and member.established
            if (self._stays(member) if self._steady else (member.host or member.path) not in withdrawn)
        ]
        if group.type == COMPONENT:
            members = [member for member in members if member.path not in self._gathered(group, "leaving")]
        return {member.name: member for member in sorted(members, key=_listing_order)}

    def _by_position(self, component: Resource) -> list[Resource]:
        """In service or not. An instance that moves is read where it was, until it is where it will be."""
        stored = sorted((row for row in self._stack.children(component) if row.current), key=_listing_order)
        staying = list(filter(self._stays, stored))
        if any(row.established for row in staying):
            return staying
        return [row for row in stored if row.established] or staying

    def _stays(self, member: Resource) -> bool:
        """An instance of a component also leaves with its server."""
        owner, host = self._stack.resources.get(member.parent), self._stack.current.get(member.host or "/")
        going = owner and any(member.path in self._gathered(owner, why) for why in ("leaving", "spares"))
        return not going and (host is None or self._stays(host))

    def _of_leaf(self, resource: Resource, keys: Sequence[Value]) -> Value:
        attributes, kind = resource.attributes or {}, self._catalog.get(resource.type)
        if kind and kind.signal_attribute:
            attributes = attributes | {kind.signal_attribute: self._signal_path(resource)}
        if keys and not (isinstance(keys[0], str) and keys[0] in attributes) and keys[0] != "show":
            declared = kind.attributes if kind else None
            _require(
                resource,
                keys[0],
                attribute_names(resource.properties) if resource.type in _DEPLOYMENTS else declared,
            )
            if resource.remembered("outputs_unknown"):  # A null would pass for what the server had said.
                hint = "add the output_values of `openstack software deployment show` to its resource_data"
                raise TemplateError(f"{resource.path!r} was adopted without its outputs", hint=hint)
        return dig(attributes, keys)

    def _signal_path(self, resource: Resource) -> Value:
        stack, owner = self._stack, self._stack.resources[resource.parent]
        if owner.physical_id is UNKNOWN:
            return UNKNOWN
        name = nested_stack_name(stack.name, owner.path)
        steps = (stack.project, "stacks", name, owner.physical_id, "resources", resource.name)
        return f"/v1/{'/'.join(quote(step, safe='') for step in steps)}/signal"

    def _of_inline(self, resource: Resource, keys: Sequence[Value]) -> Value:
        if len(keys) > 1 and keys[0] == "outputs" and str(keys[1]) in resource.remembered("errors", ()):
            return self._of_template(resource, keys[1:])
        name = nested_stack_name(self._stack.name, resource.path)
        attributes = {"outputs": resource.attributes or {}, "stack_name": name}
        if keys and keys[0] != "show":
            _require(resource, keys[0], attributes)
        return dig(attributes, keys)

    def _of_template(self, resource: Resource, keys: Sequence[Value]) -> Value:
        outputs = resource.attributes or {}
        if keys and keys[0] != "show":
            name = str(keys[0])
            if name not in outputs and name.startswith(_INNER):
                return self._of_inner(resource, keys)
            if error := resource.remembered("errors", {}).get(name):
                raise TemplateError(f"output {name!r} of {resource.path!r} failed: {error}")
            _require(resource, name, outputs)
        return dig(outputs, keys)

    def _of_inner(self, owner: Resource, keys: Sequence[Value]) -> Value:
        """`resource.NAME.ATTRIBUTE`, or `resource.NAME` with the attribute as the next key."""
        name, _, attribute = keys[0].removeprefix(_INNER).partition(".")
        rest = [attribute, *keys[1:]] if attribute else keys[1:]
        path = child_path(owner.path, name)
        is_component = owner.type == COMPONENT
        if (is_component or owner.remembered("positional")) and name.isdecimal() and len(name) < 10:
            members = self._gathered(owner, "instances" if is_component else "members")
            if is_component and len(members) <= int(name) < owner.remembered("size", 0):
                return UNKNOWN  # It went with its server, whose successor has yet to get it.
            path = members[int(name)].path if int(name) < len(members) else ""
        if not path or path not in self._stack.current or path in self._gathered(owner, "leaving"):
            raise TemplateError(f"{owner.path!r} has no member {name!r}")
        return self.attribute(path, rest) if rest else self.reference(path)

    def _of_group(self, group: Resource, keys: Sequence[Value]) -> Value:
        if group.action == "INIT":
            return UNKNOWN
        own = own_attributes(group)
        if not keys:
            return {name: self._of_group(group, [name]) for name in own if name not in _NEED_A_PATH}
        if str(keys[0]).startswith(_INNER):
            return self._of_inner(group, keys)
        if (kind := GROUP_TYPES.get(group.type)) and kind.plurals:
            return dig(self._gathered(group, "map", [kind.plurals.get(str(keys[0]), keys[0])]), keys[1:])
        name = keys[0] if isinstance(keys[0], str) and keys[0] in own else None
        if name in _NEED_A_PATH and len(keys) < 2:
            raise TemplateError(f"{name!r} of {group.path!r} needs the name of an attribute after it")
        match name:
            case "refs" | "refs_map":
                return dig(self._gathered(group, name), keys[1:])
            case "attributes" | "outputs":
                return self._gathered(group, "map", keys[1:])
            case "outputs_list":
                return self._gathered(group, "list", keys[1:])
            case "removed_rsrc_list":
                return sorted(group.remembered("removed", ()))  # As text, which is Heat's order.
            case "current_size":
                return group.remembered("size")
        return self._gathered(group, "list", keys)

    def _gathered(self, group: Resource, shape: str, keys: Sequence[Value] = ()) -> Value:
        known, question = self._of_groups.setdefault(group.id, {}), f"{shape} {list(keys)}"
        if question not in known:
            if shape == "members":
                known[question] = list(self.serving(group).values())
            elif shape == "instances":
                known[question] = self._by_position(group)
            elif shape in ("leaving", "spares"):
                known[question] = {child_path(group.path, name) for name in group.remembered(shape, ())}
            else:
                members = self._gathered(group, "members")
                values = [self.attribute(m.path, keys) if keys else self.reference(m.path) for m in members]
                by_name = shape in ("map", "refs_map")
                known[question] = (
                    dict(zip((m.name for m in members), values, strict=True)) if by_name else values
                )
        return known[question]


_NEED_A_PATH = ("attributes", "outputs", "outputs_list")


def _listing_order(member: Resource) -> tuple[str, tuple[bool, int, str]]:
    """An instance has the place of its server."""
    group, _, name = (member.host or member.path).rpartition("/")
    return group, member_order(name)


def _require(resource: Resource, name: Value, known: Any) -> None:
    if known is not None and not (isinstance(name, str) and name in known):
        raise TemplateError(f"{resource.path!r} has no attribute {name!r}", hint=suggest(name, known))
