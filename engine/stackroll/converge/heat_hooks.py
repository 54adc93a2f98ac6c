"""Heat's hooks: a resource stops before or after an action until a signal clears it."""

from stackroll.converge.stack import Stack
from stackroll.converge.state import Resource
from stackroll.converge.steps import Step
from stackroll.errors import Refused


class Hooks:
    def __init__(self, stack: Stack) -> None:
        self._stack = stack
        self.waiting: dict[int, Step] = {}

    def passes(self, step: Step, resource: Resource, hook: str, declared: tuple[str, ...]) -> bool:
        """If not, the step runs again once the hook is cleared."""
        stack = self._stack
        if hook not in declared or (stack.operation.id, hook) in resource.cleared_hooks:
            return True
        self.waiting[resource.id] = step
        if resource.waiting_hook != hook:
            resource.waiting_hook = hook
            stack.touch(resource)
            # Heat's client matches these reasons word for word.
            action = hook.partition("-")[2].upper()
            stack.announce(
                "resource.paused", resource, f"{action} paused until Hook {hook} is cleared", hook=hook
            )
        return False


def clear_hook(stack: Stack, hooks: Hooks | None, resource: Resource, hook: object) -> None:
    if resource.waiting_hook is None or resource.waiting_hook != hook:
        raise Refused(f"{resource.path!r} is not waiting at the hook {hook!r:.80}")
    operation = stack.operation.id
    earlier = [entry for entry in resource.cleared_hooks if entry[0] == operation]
    resource.cleared_hooks, resource.waiting_hook = (*earlier, (operation, resource.waiting_hook)), None
    stack.touch(resource)
    stack.announce("resource.resumed", resource, f"Hook {hook} is cleared", hook=hook)
    if hooks and (step := hooks.waiting.pop(resource.id, None)):
        step.wake()
