"""The sandbox's process. It imports nothing of stackroll, so that it starts quickly."""

import json
import re
import resource
import signal
import sys
import time
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any, NoReturn

_IMPURE = ("now", "random", "localtz")
_MAX_MESSAGE = 300


class Refusal(Exception):
    """Its message quotes none of the data."""


@cache
def _yaql(max_items: int) -> tuple[Any, Any]:
    import yaql

    context = yaql.create_context().create_child_context()
    for name in _IMPURE:

        def refuse(*arguments: Any) -> NoReturn:
            raise Refusal("now(), random() and localtz() would change the stack on every run")

        context.register_function(refuse, name=name, exclusive=True)
    options = {"yaql.limitIterators": max_items, "yaql.convertSetsToLists": True}
    return lru_cache(256)(yaql.YaqlFactory().create(options)), context


@cache
def _timezones() -> set[str]:
    import zoneinfo

    return zoneinfo.available_timezones()


def _perform(task: str, arguments: list[Any], max_items: int) -> Any:
    if task == "match":
        pattern, text = arguments
        try:
            found = re.match(pattern, text)
        except (re.error, OverflowError) as error:
            raise Refusal(f"the pattern is no regular expression: {error}") from None
        return found is not None and found.end() == len(text)  # As in Heat, only the first match counts.
    if task == "timezone":
        return arguments[0] in _timezones()
    from yaql.language.exceptions import CollectionTooLargeException

    parse, context = _yaql(max_items)
    statement = parse(arguments[0])
    if task == "parse_yaql":
        return None
    try:
        return statement.evaluate({"data": arguments[1]}, context.create_child_context())
    except CollectionTooLargeException:
        raise Refusal(f"a collection is longer than the limit max_yaql_items ({max_items})") from None


def _as_json(value: Any) -> Any:
    if hasattr(value, "isoformat"):
        return value.isoformat()
    raise Refusal("the result is no value that JSON can hold")


def _answer(line: str) -> str:
    (seconds, memory, max_items, max_bytes), (task, *arguments) = json.loads(line)
    if task.endswith("yaql"):
        _yaql(max_items)  # Loading it is not the expression's time.
    with suppress(ValueError, OSError):  # macOS has no such limit.
        resource.setrlimit(resource.RLIMIT_AS, (memory, resource.getrlimit(resource.RLIMIT_AS)[1]))
    signal.setitimer(signal.ITIMER_PROF, seconds)
    began = time.process_time()

    def encode(**answer: Any) -> str:
        return json.dumps(
            answer | {"seconds": time.process_time() - began}, allow_nan=False, default=_as_json
        )

    try:
        text = encode(value=_perform(task, arguments, max_items))
        if len(text) > max_bytes:
            raise Refusal(f"the result is larger than the limit max_value_bytes ({max_bytes})")
        return text
    except MemoryError:
        problem, discreet = f"the expression needs more than the limit max_expression_memory ({memory})", True
    except Exception as error:  # yaql passes on whatever Python raises.
        discreet = isinstance(error, Refusal)
        problem = str(error) if discreet else f"{type(error).__name__}: {error}"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return encode(error=problem[:_MAX_MESSAGE].encode(errors="replace").decode(), discreet=discreet)


if __name__ == "__main__":
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGPROF])
    for request in sys.stdin:
        print(_answer(request), flush=True)
