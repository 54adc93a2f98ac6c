"""The problems of components and of their hosting that show before anything runs."""

from collections.abc import Collection, Sequence

from stackroll.errors import suggest
from stackroll.template.components import COMPONENT_ATTRIBUTES, SERVER, Hosting, instance_name, read_software
from stackroll.template.document import Place, Problems, TemplateError
from stackroll.template.expressions import Constant, MapOf
from stackroll.template.functions.references import GetResource
from stackroll.template.policies import DeclaredPolicy
from stackroll.template.properties import normalise
from stackroll.template.scope import Scope, child_path, lineage
from stackroll.template.template import ResourceDefinition
from stackroll.template.wanted import entries
from stackroll_schemas.values import Value, is_unknown, redact, reveal, secret_texts
from stackroll_workers.software.model import RUN_ATTRIBUTES
from stackroll_workers.software.tools import find_tool

_RESERVED = (*RUN_ATTRIBUTES, *COMPONENT_ATTRIBUTES, SERVER, "show")
_NEEDS_AGENT = "a Nova server needs user_data_format SOFTWARE_CONFIG"


class ComponentChecker:
    """It is told what the check of the resources finds, and judges at the end."""

    def __init__(self, problems: Problems) -> None:
        self._problems = problems
        self.outputs: dict[str, list[str] | None] = {}
        """By each component's path. None if they are not known."""
        self._hosts: dict[str, list[tuple[str, Hosting]]] = {}
        self._hosts_of: dict[str, list[str]] = {}
        self._servers: dict[str, list[str]] = {}
        """For a path, the servers at it or inside it."""
        self._attributes: dict[str, Collection[str] | None] = {}
        """By each server's path. None if its type does not declare them."""
        self.naming_their_server: set[str] = set()
        """The nested templates that have the output OS::stack_id."""
        self.unreachable: set[str] = set()
        """The servers whose own properties leave no way to run anything on them."""

    def declare(self, component: ResourceDefinition, scope: Scope) -> None:
        """Before any resource is checked, since any may read a component."""
        listed = scope.template.data["components"][component.name]
        listed = listed.get("outputs") or [] if isinstance(listed, dict) else None
        plain = isinstance(listed, list) and all(type(name) is str for name in listed)
        self.outputs[path := child_path(scope.path, component.name)] = listed if plain else None
        if hosting := scope.graph.hosting.get(component.name):
            self._hosts_of[path] = [child_path(scope.path, server) for server in hosting.servers]
            for host in self._hosts_of[path]:
                self._hosts.setdefault(host, []).append((component.name, hosting))

    def check(self, component: ResourceDefinition, scope: Scope) -> None:
        software, place = read_software(component, scope), component.place
        if not is_unknown([software["tool"], software["options"]]):
            owner = f"component {component.name!r}"
            try:
                tool = find_tool(reveal(software["tool"]))
            except ValueError as error:
                message = redact(f"{owner}: {error}", secret_texts(software["tool"]))
                raise TemplateError(message, place / "tool") from None
            options = entries(software["options"], "options", place / "options")
            normalise(tool.Options, options, place / "options", owner, "option")
        for name in () if is_unknown(software["outputs"]) else reveal(software["outputs"]):
            if name in _RESERVED:
                self._problems.error(place / "outputs", f"every component has the attribute {name!r} already")

    def check_deployment(self, deployment: ResourceDefinition, template_path: str) -> None:
        """Only a server beside it can be told so early."""
        given = deployment.properties
        server = given.items.get("server") if isinstance(given, MapOf) else None
        if isinstance(server, GetResource) and isinstance(server.target, Constant):
            if (path := child_path(template_path, str(server.target.value))) in self.unreachable:
                self._problems.error(server.place, f"nothing can be run on {path!r}", _NEEDS_AGENT)

    def note_server(self, path: str, attributes: Collection[str] | None) -> None:
        self._attributes[path] = attributes
        for around in lineage(path):
            self._servers.setdefault(around, []).append(path)

    def require_attribute(self, path: str, keys: Sequence[Value]) -> None:
        if keys and (keys[0] == "attributes" or str(keys[0]).startswith("resource.")):
            keys = [*str(keys[0]).split(".", 2)[2:], *keys[1:]]
        outputs, name = self.outputs[path], keys[0] if keys else "show"
        if name == SERVER and len(keys) > 1:
            self._require_of_server(path, keys[1])
        if outputs is not None and name not in (known := (*outputs, *_RESERVED)):
            hint = suggest(name, known) or "list it under the component's 'outputs'"
            raise TemplateError(f"component {path!r} has no output {name!r}", hint=hint)

    def check_hosts(self, members: dict[str, list[str]], unexplored: set[str]) -> None:
        """`members` has, for each group, those that were looked into."""
        doubtful = {around for path in unexplored for around in lineage(path)}
        for host, hosted in self._hosts.items():
            for name, hosting in hosted if host in members else ():
                self._check_names(name, hosting, host.rpartition("/")[2])
            for path in members.get(host, [host]):
                if problem := self._unfit(path, members, doubtful):
                    name, hosting = hosted[0]
                    subject = "whose members have" if host in members else "which has"
                    message = f"{name!r} is hosted on {host!r}, {subject} {problem[0]}"
                    self._problems.error(hosting.place, message, problem[1])

    def check_target(self, policy: DeclaredPolicy, target: str, place: Place) -> None:
        """A member rolls with its components, so a policy takes their host whole."""
        host = next(filter(self._hosts.__contains__, lineage(target.rpartition("/")[0])), None)
        if host:
            message = f"policy {policy.name!r} targets {target!r}, a part of {host!r}, which hosts components"
            self._problems.error(place, message, f"target {host!r}")

    def _require_of_server(self, component: str, name: Value) -> None:
        """With servers of several types, the one that is read may be any of them."""
        known: list[str] = []
        for host in self._hosts_of.get(component, ()):
            declared = [self._attributes[server] for server in self._servers.get(host, ())]
            if not declared or None in declared:
                return
            known += [attribute for names in declared for attribute in names or ()]
        if known and name not in (*known, "show"):
            message = f"no server of component {component!r} has the attribute {name!r}"
            raise TemplateError(message, hint=suggest(name, known))

    def _unfit(self, path: str, groups: dict[str, list[str]], doubtful: set[str]) -> tuple[str, str] | None:
        servers = self._servers.get(path, [])
        if not servers and path not in doubtful:
            return "no server", "a server is a resource of a type such as Fleet::Server or OS::Nova::Server"
        if servers and self.unreachable.issuperset(servers):
            return "no agent to run it", _NEEDS_AGENT
        inside = (around for server in servers for around in lineage(server) if len(around) >= len(path))
        if any(around in groups for around in inside):
            return "a group of servers inside", "put the component in the template that has that group"
        if len(servers) > 1 and path not in self.naming_their_server:
            return f"{len(servers)} servers", "name one in the template's output OS::stack_id"
        return None

    def _check_names(self, name: str, hosting: Hosting, group: str) -> None:
        for other in hosting.servers:
            if other == instance_name(group, number := other.rpartition("-")[2]) and number.isdecimal():
                message = (
                    f"{name!r} on {other!r} would have the name of its instance on a member of {group!r}"
                )
                self._problems.error(hosting.place, message, f"rename {other!r}")
