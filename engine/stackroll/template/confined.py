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
"""Answers a request, both as JSON. None means that the time ran out."""

Task = Literal["yaql", "parse_yaql", "match", "timezone"]

_MAX_OVERRUNS = 2
_REMEMBERED = 128


class Confined:
    """The sandbox as one definition uses it."""

    def __init__(self, sandbox: Sandbox | None, limits: Limits) -> None:
        self._sandbox, self._limits, self._overruns = sandbox, limits, 0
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
        if self._overruns >= _MAX_OVERRUNS:  # Or each of a thousand members would take the whole time.
            raise Discreet("the expression was not run, as others ran past the limit max_expression_seconds")
        answer = self._sandbox(request, self._limits)
        self._overruns += answer is None
        return answer and json.loads(answer)
