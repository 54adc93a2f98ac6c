"""Programs that users write, yaql and regular expressions, which could run for ever.

The core has no clock with which to stop one, so it is handed a `Sandbox` that runs them elsewhere.
To the core that is a function: the same request always gets the same answer.
"""

import json
from collections.abc import Callable
from functools import lru_cache
from typing import Any, Literal

from stackroll.limits import Limits
from stackroll.template.document import Discreet, TemplateError

Sandbox = Callable[[str, Limits], str | None]
"""Answers a request, both as JSON, and says how many `seconds` it took. None means that the time ran out."""

Task = Literal["yaql", "parse_yaql", "match", "timezone"]

_SLOW_SECONDS = 0.1
"""Quicker expressions are not added up, so that each member of a large group can have some."""
_REMEMBERED = 128


class Confined:
    """The sandbox as one definition uses it."""

    def __init__(self, sandbox: Sandbox | None, limits: Limits) -> None:
        self._sandbox, self._limits = sandbox, limits
        self._slow_seconds = 0.0
        self._remembered = lru_cache(_REMEMBERED)(self._ask)  # A group's members ask alike.

    def run(self, task: Task, *arguments: Any) -> Any:
        answer = self._remembered(json.dumps([task, *arguments]))
        if answer is None:
            limit = f"max_expression_seconds ({self._limits.max_expression_seconds})"
            raise Discreet(f"the expression runs past the limit {limit}")
        if "error" in answer:
            raise (Discreet if answer["discreet"] else TemplateError)(answer["error"])
        return answer["value"]

    def _ask(self, request: str) -> Any:
        assert self._sandbox, "a Definition that is evaluated needs a sandbox"
        allowed = self._limits.max_expression_seconds
        if self._slow_seconds > allowed:  # Or each of a thousand members could take the whole time.
            limit = f"max_expression_seconds ({allowed})"
            raise Discreet(f"the expression was not run, as slow ones before it used up the limit {limit}")
        text = self._sandbox(request, self._limits)
        answer = text and json.loads(text)
        if (seconds := answer["seconds"] if answer else allowed) >= _SLOW_SECONDS:
            self._slow_seconds += seconds
        return answer
