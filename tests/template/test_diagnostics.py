from textwrap import dedent

import pytest

from stackroll.errors import Refused
from stackroll.limits import Limits
from stackroll.template.check import check
from stackroll.template.definition import Definition
from stackroll_schemas.sources import Source
from stackroll_workers.catalog import load_catalog


def problems(body, **source):
    text = "heat_template_version: 2027-01-01\n" + dedent(body).lstrip("\n")
    try:
        definition = Definition(
            Source(template=text, template_name="t.yaml", **source), load_catalog(), Limits()
        )
        check(definition)
    except Refused as refusal:
        return refusal.diagnostics
    return definition.problems.diagnostics


def test_every_problem_is_reported_at_once_with_its_place_and_a_hint():
    found = problems("""
        resources:
          database: {type: OS::Heat::Valeu}
          app:
            type: OS::Heat::TestResource
            properties: {vaule: 1}
          web:
            type: OS::Heat::Value
            properties: {value: {get_resource: databse}}
    """)
    assert [(d.line, d.column, d.hint) for d in found] == [
        (3, 20, "did you mean 'OS::Heat::Value'?"),
        (6, 18, "did you mean 'value'?"),
        (9, 25, "did you mean 'database'?"),
    ]
    assert str(found[1]).splitlines()[:3] == [
        "t.yaml:6:18: error: 'app' has no property 'vaule'",
        "  |     properties: {vaule: 1}",
        "  |                  ^",
    ]


@pytest.mark.parametrize(
    ("body", "line", "words"),
    [
        ("resources:\n  a:\n    type: x\n   bad: indent", 5, "not valid YAML"),
        ("resources:\n\ta: 1", 3, "indent with spaces"),
        (
            "resources:\n  a: {type: OS::Heat::None, depends_on: b}\n"
            "  b: {type: OS::Heat::None, depends_on: a}",
            3,
            "a -> b -> a",
        ),
        ("outputs:\n  o: {value: !Ref a}", 3, "!Ref"),
        ("outputs:\n  o: {value: .nan}", 3, "JSON"),
        ("outputs: &a\n  o: *a", 3, "inside its own"),
        ("resources:\n  a: {type: missing.yaml}", 3, "'missing.yaml' was not found"),
        (
            "resources:\n  g: {type: OS::Heat::ResourceGroup, "
            "properties: {count: 999999, resource_def: {type: OS::Heat::None}}}",
            3,
            "max_resources",
        ),
        ("outputs:\n  o: {value: " + "[" * 200 + "]" * 200 + "}", 3, "max_value_depth"),
        ("policies:\n  p: {type: rollout, targets: [nobody]}", 3, "unknown resource 'nobody'"),
    ],
)
def test_bad_input_names_its_cause_and_line(body, line, words):
    [found] = problems(body)
    assert found.line == line
    assert words in str(found)


def test_aliases_cannot_blow_a_file_up():
    levels = "\n".join(f"    a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12))
    [found] = problems(f"outputs:\n  o:\n   value:\n    a0: &a0 text\n{levels}")
    assert "max_alias_bytes" in found.message


def test_a_problem_in_a_nested_template_names_that_file():
    inner = "heat_template_version: wallaby\nresources:\n  r: {type: OS::Heat::Value}\n"
    [found] = problems("resources:\n  n: {type: sub/inner.yaml}", files={"sub/inner.yaml": inner})
    assert (found.file, found.line, found.message) == (
        "sub/inner.yaml",
        3,
        "'n/r' needs the property 'value'",
    )


def test_a_repeated_key_is_a_warning():
    [found] = problems("outputs:\n  o: {value: 1}\n  o: {value: 2}")
    assert (found.severity, found.line) == ("warning", 4)


def test_a_hidden_value_is_in_no_diagnostic():
    found = problems(
        """
        parameters:
          pin: {type: number, hidden: true}
        """,
        environment="parameters:\n  pin: marker",
    )
    assert [(d.file, d.line) for d in found] == [("environment", 2)]
    assert "marker" not in str(found[0])
