"""A small template cannot take much time or memory."""

import json
import subprocess
import sys
from contextlib import suppress

import pytest

import stackroll.sandbox
from stackroll.limits import Limits
from stackroll.template.confined import Confined
from stackroll.template.document import TemplateError
from tests.support.commands import ROOT
from tests.support.language import output, problems, source, value_of

SMALL = Limits(
    max_function_bytes=1 << 20, max_value_bytes=1 << 18, max_yaql_items=100, max_expression_seconds=1
)
HUNDRED = str([str(n) for n in range(100)])


def nested(wrapper, times, inner):
    for _ in range(times):
        inner = wrapper.replace("INNER", inner)
    return inner


def yaql(expression):
    return f'{{yaql: {{expression: "{expression}"}}}}'


@pytest.mark.parametrize(
    ("expression", "limit"),
    [
        (
            f"{{repeat: {{for_each: {{A: &h {HUNDRED}, B: *h, C: *h, D: *h, E: *h}}, template: A}}}}",
            "max_function_bytes",
        ),
        (
            nested(f"{{str_replace: {{template: INNER, params: {{a: {'a' * 100}}}}}}}", 9, "a"),
            "max_function_bytes",
        ),
        (nested(f"{{list_join: [INNER, {HUNDRED}]}}", 9, "a"), "max_function_bytes"),
        (nested(f"{{contains: [a, {{map: [INNER, {HUNDRED}]}}]}}", 6, "a"), "max_function_bytes"),
        (nested(f"{{map: [{['$1'] * 100}, INNER]}}", 9, "[a]"), "max_value_bytes"),
        (yaql("sequence().sum()"), "max_yaql_items"),
        (yaql("'a' * 1000000"), "max_value_bytes"),
        (yaql("'a' * 10000000000"), "max_expression_memory"),
        (yaql("pow(9, pow(9, 9))"), "max_expression_seconds"),
    ],
    ids=range(9),
)
def test_an_expression_is_stopped_at_a_named_limit(expression, limit):
    [found] = problems(output(expression), limits=SMALL)
    assert limit in found.message
    assert found.line == 3


def test_backtracking_patterns_are_stopped_and_do_not_add_up():
    declare = "  p{0}: {{type: string, default: {1}{0}, constraints: [{{allowed_pattern: (a+)+b}}]}}\n".format
    found = problems("parameters:\n" + "".join(declare(n, "a" * 64) for n in range(50)), limits=SMALL)
    assert sum("runs past the limit" in d.message for d in found) == 2
    assert value_of(yaql("1 + 1")) == 2


@pytest.mark.parametrize(("seconds", "run"), [(0.9, 2), (0.01, 500)])
def test_slow_expressions_add_up_and_quick_ones_do_not(seconds, run):
    confined, results = Confined(lambda *_: json.dumps({"value": 1, "seconds": seconds}), SMALL), []
    for number in range(500):
        with suppress(TemplateError):
            results.append(confined.run("yaql", "$.data", number))
    assert len(results) == run


def test_a_thread_s_expression_does_not_hold_up_the_loop_s():
    with stackroll.sandbox._for_threads._turn:
        assert value_of(yaql("1 + 1")) == 2


def test_a_value_cannot_grow_through_nested_templates():
    body = "parameters: {p: {type: json, default: [a]}}\n"
    body += "resources: {r: {type: self.yaml, properties: {p: WIDER}}}"
    body = body.replace("WIDER", f"[{', '.join(['{get_param: p}'] * 100)}]")
    [found] = problems(body, files={"self.yaml": source(body).template}, limits=SMALL)
    assert "max_value_bytes" in found.message


@pytest.mark.parametrize("expression", ["now()", "random(1, 9)", "call(random, [], {})"])
def test_yaql_has_no_clock_and_no_chance(expression):
    [found] = problems(output(yaql(expression)))
    assert "on every run" in found.message


def test_yaql_s_sets_have_one_order_in_every_process():
    expression = yaql("set(a, b, c, d, e, f, g, h, i, j).join('')")
    program = f"from tests.support.language import value_of; print(value_of({expression!r}))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True, cwd=ROOT).strip() == value_of(
        expression
    )


def test_a_sandbox_that_was_killed_is_started_again():
    assert value_of(yaql("1")) == 1
    stackroll.sandbox._for_loop._child.kill()
    assert value_of(yaql("2")) == 2
