"""A resource of the definition, as a step: what leaves, nested templates and groups have in common."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NoReturn

from stackroll.converge.state import Kind, Resource
from stackroll.converge.steps import Halt, Postponed, Step
from stackroll.template.document import TemplateError
from stackroll.template.wanted import Undetermined, Wanted
from stackroll_schemas.diagnostics import Diagnostic
from stackroll_schemas.gates import MemberAction
from stackroll_schemas.values import UNKNOWN

if TYPE_CHECKING:
    from stackroll.converge.container import Container
    from stackroll.converge.members import Member
    from stackroll.converge.site import Site
    from stackroll.converge.walk import Walk


class Deferred(Exception):
    """Between batches only changes in place are made. This node's has to wait for the end."""


class Node(Step):
    __slots__ = ("declared_type", "member", "name", "needs", "parent", "path", "sites", "started", "walk")
    kind: Kind

    def __init__(
        self, walk: Walk, parent: Container | None, name: str, path: str, declared_type: str
    ) -> None:
        super().__init__(walk.agenda)
        self.walk = walk
        self.parent = parent
        self.name = name
        self.path = path
        self.declared_type = declared_type
        self.needs: Sequence[str] = ()
        """The names of the siblings that it depends on."""
        self.member: Member | None = parent.member if parent else None
        """The innermost member of a pool that it is, or is part of."""
        self.sites: Sequence[Site] = ()
        """The components that it hosts."""
        self.started = False

    @property
    def type(self) -> str:
        raise NotImplementedError

    @property
    def resource(self) -> Resource:
        """The current incarnation. If there is none, one is added that has not started."""
        return self.walk.stack.current.get(self.path) or self.new_incarnation()

    @property
    def as_member(self) -> Member | None:
        return self.member if self.member and self.member.node is self else None

    def follow(self, needed: Node) -> None:
        self.wait_for(needed)

    def visit(self) -> None:
        raise NotImplementedError

    def run(self) -> None:
        try:
            if not self.started:
                self.started = True
                self.walk.arrive(self)
                for site in self.sites if self.kind != "group" else ():  # A group has to open first.
                    site.attach()
            self.visit()
        except TemplateError as error:
            self.fail(str(error), [part.diagnostic() for part in error.each()])
        except Postponed:
            pass
        except Deferred:
            self.walk.defer(self)
        except Undetermined:
            self.walk.give_up(self)

    def evaluate(self) -> Wanted:
        assert self.parent
        return self.parent.wanted_of(self.name)

    def new_incarnation(self) -> Resource:
        assert self.parent
        return self.walk.stack.add(
            self.path, self.parent.resource.id, self.kind, self.type, self.declared_type
        )

    def depend_on(self, names: Sequence[str]) -> None:
        self.needs, stack = names, self.walk.stack
        resource = None if self.walk.between_batches else stack.current.get(self.path)
        if resource and resource.action == "INIT" and resource.awaits != tuple(names):
            resource.awaits = tuple(names)
            stack.touch(resource)

    def may_change(self, action: MemberAction, *, certain: bool = True) -> bool:
        """If this returns False, the node runs again when its batch has come and its hook is cleared."""
        if certain and self.walk.has_rules:
            self._refuse_if_restricted(action)
        if self.member and (outermost := self.member.outermost_waiting()):
            outermost.park(self, action if outermost.node is self else "update")
            return False
        if self.parent:
            self.parent.begin_change()
        if not self.walk.has_hooks:
            return True
        resource = self.resource
        if resource.established:
            return self.walk.passes_hook(self, resource, "pre-update")
        return not self._is_in_new_stack() or self.walk.passes_hook(self, resource, "pre-create")

    def may_pass(self) -> bool:
        """Heat's `pre-update` stops every update at a resource, whether or not that is to change."""
        walk = self.walk
        if not (walk.has_hooks and self.parent and walk.is_new_revision):
            return True
        resource = self.resource
        untouched = resource.established and resource.operation != walk.stack.operation.id
        return not untouched or walk.passes_hook(self, resource, "pre-update")

    def _is_in_new_stack(self) -> bool:
        """Heat's create hooks are for the creation of a template, and not for what an update adds to one."""
        action, parent = self.walk.stack.operation.action, self.parent
        return action == "CREATE" or bool(
            action != "ADOPT" and parent and parent.parent and not parent.resource.established
        )

    def _refuse_if_restricted(self, action: MemberAction) -> None:
        """A change in a nested template or a group is an update of it."""
        if action in self.walk.restricted_actions(self.path):
            reason = f"it needs the action {action!r}, which the environment's restricted_actions forbids"
            # Nothing is wrong with the resource, so it keeps its status.
            shown = {"action": "UPDATE", "status": "FAILED", "operation": self.walk.stack.operation.id}
            self.walk.stack.announce("resource.failed", self.resource, reason, **shown)
            raise self.halt(reason)
        if self.parent and self.parent.parent and self.parent.resource.established:
            self.parent._refuse_if_restricted("update")

    def describe(self, resource: Resource, wanted: Wanted) -> None:
        """Store what the template says about a resource, and that takes no action."""
        assert self.parent
        stack, needs = self.walk.stack, self.needed_ids()
        if needs != resource.needs and (resource.established or resource.needs):
            resource.earlier_needs = tuple(dict.fromkeys((*(resource.earlier_needs or ()), *resource.needs)))
        said = (self.declared_type, wanted.deletion_policy == "Retain", needs, self.walk.hooks_of(self.path))
        stored = (resource.declared_type, resource.retain, resource.needs, resource.hooks)
        if said != stored or resource.awaits:
            resource.declared_type, resource.retain, resource.needs, resource.hooks = said
            resource.awaits = ()
            stack.touch(resource)
        if resource.parent != (parent := self.parent.resource.id):
            stack.move(resource, parent)

    def needed_ids(self) -> tuple[int, ...]:
        if not self.needs:
            return ()
        current, prefix = self.walk.stack.current, self.path[: -len(self.name)]
        return tuple(found.id for name in self.needs if (found := current.get(prefix + name)))

    def complete(self, resource: Resource) -> None:
        walk = self.walk
        if walk.has_hooks and (hook := self._hook_after(resource)):
            if not walk.passes_hook(self, resource, hook):
                return
        walk.reach(resource)
        if self.member and self.member.node is self:
            self.member.note_built()  # What follows it waits for the whole pool.
        else:
            self.finish()

    def _hook_after(self, resource: Resource) -> str | None:
        operation = self.walk.stack.operation.id
        if resource.established == operation:
            return "post-create" if resource.action == "CREATE" and self._is_in_new_stack() else None
        entered = resource.kind != "leaf" and self.walk.is_new_revision
        return "post-update" if entered or resource.operation == operation else None

    def leave_unknown(self) -> None:
        """In a plan: nothing can be said of this resource, or of what is inside it."""
        resource = self.resource
        resource.attributes, resource.physical_id = UNKNOWN, UNKNOWN
        for inner in self.walk.stack.subtree(resource):
            self.walk.reach(inner)
        self.complete(resource)

    def fail(self, reason: str, diagnostics: list[Diagnostic] | None = None) -> NoReturn:
        """Fail without having touched the object."""
        stack, resource = self.walk.stack, self.resource
        if self.parent and not resource.broken and not resource.task:
            resource.operation = stack.operation.id
            stack.report(resource, "UPDATE" if resource.established else "CREATE", "FAILED", reason)
            resource.intact = True
        raise self.halt(reason, diagnostics)

    def halt(self, reason: str, diagnostics: list[Diagnostic] | None = None) -> Halt:
        member = self.member
        while member and not member.pool.native:
            member = member.outer
        aborts = member.pool.name if member else self.walk.serves
        return Halt(f"{self.path}: {reason}" if self.path else reason, aborts=aborts, diagnostics=diagnostics)
