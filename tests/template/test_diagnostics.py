import traceback

import pytest

from stackroll.errors import Refused
from stackroll.gathering import gather
from tests.support.language import diagnose, output, problems, source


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
        ("description:\xa0a\noutputs: {}", 3, "no-break space"),
        ("parameters: {p: {type: STRING}}", 2, "did you mean 'string'"),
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


def test_each_wrong_function_of_one_resource_is_reported_beside_its_wrong_property():
    found = problems("""
        parameters:
          flavor: {type: string, default: small}
        resources:
          a:
            type: OS::Heat::TestResource
            properties:
              value: {list_join: [",", [{get_param: flavour}, {get_file: absent.sh}]]}
              wait_sec: {str_split: [",", a, 3]}
    """)
    assert [(d.line, d.column) for d in found] == [(8, 33), (8, 55), (9, 7), (9, 17)]
    assert found[0].hint == "did you mean 'flavor'?"


def test_a_bad_value_is_reported_once_and_hides_nothing():
    found = problems(
        """
        parameters:
          size: {type: number, default: 0, constraints: [{range: {min: 1}}]}
          port: {type: number}
          names: {type: string, default: "a,b"}
        outputs:
          uses_them: {value: {make_url: {port: {get_param: port}, path: {get_param: size}}}}
          third: {value: {str_split: [",", {get_param: names}, 2]}}
        """,
        environment="parameters:\n  port: http",
    )
    assert [(d.file, d.line) for d in found] == [("environment", 2), ("t.yaml", 3), ("t.yaml", 8)]
    assert all(d.source for d in found)


def test_a_template_that_is_used_often_has_its_problem_reported_once():
    inner = source(output("{get_param: ghost}")).template
    uses = "".join(f"  r{n}: {{type: inner.yaml}}\n" for n in range(150))
    found = problems(f"resources:\n{uses}{output('{get_param: other}')}", files={"inner.yaml": inner})
    assert [d.file for d in found] == ["inner.yaml", "t.yaml"]


def test_a_function_of_the_wrong_outline_is_refused_before_its_arguments_are_known():
    for wrong in ("{str_replace: {template: X}}", "{yaql: {expression: '$.(', data: X}}", "{map: [$2, X]}"):
        expression = wrong.replace("X", "{get_resource: r}")
        [found] = problems(f"resources: {{r: {{type: OS::Heat::None}}}}\n{output(expression)}")
        assert found.line == 4


HIDDEN = "parameters: {pin: {type: string, hidden: true}}\n"
INNER = source("parameters: {pin: {type: number, hidden: true}}").template


@pytest.mark.parametrize(
    ("body", "fields"),
    [
        ("parameters:\n  pin: {type: number, hidden: true, default: marker}", {}),
        ("parameters:\n  pin: {type: string, hiden: true, default: marker}", {}),
        ("parameters:\n  pin: {type: string, hidden: true, defualt: marker}", {}),
        ("parameter:\n  pin: {type: string, hidden: true, default: marker}\nx: 1", {}),
        ("parameters:\n  pin:\n    hidden: true\n    default: !marker", {}),
        ("parameters:\n  pin:\n    hidden: true\n    default: *marker", {}),
        ("parameters:\n  pin:\n    hidden: true\n    default: marker: x", {}),
        ("x: &a marker\nparameters:\n  pin: {type: string, hidden: true, default: *a}", {}),
        (
            "parameters:\n  pin: {type: string, hidden: true, constraints: [{length: {min: 9}}]}",
            {"environment": "parameter_defaults: {pin: marker}"},
        ),
        (HIDDEN, {"environment": "parameters: {pin: a, pim: marker}"}),
        (HIDDEN, {"environment": "parameter: {pin: marker}"}),
        (HIDDEN, {"environment": "parameters: {pin: 'marker}"}),
        (HIDDEN + output("{str_split: [',', a, {get_param: pin}]}"), {"parameters": {"pin": "marker"}}),
        (
            HIDDEN + output("{yaql: {expression: {get_param: pin}}}"),
            {"parameters": {"pin": "(marker marker"}},
        ),
        (HIDDEN + output("{if: [{get_param: pin}, a, b]}"), {"parameters": {"pin": "marker"}}),
        (HIDDEN + output("{get_param: {get_param: pin}}"), {"parameters": {"pin": "marker"}}),
        ("resources: {n: {type: inner.yaml, properties: {pin: marker}}}", {"files": {"inner.yaml": INNER}}),
        *(
            (f"resources: {{n: {resource}}}", {"files": {"inner.yaml": INNER}})
            for resource in (
                "{type: inner.yaml, depends_on: nothing, properties: {pin: marker}}",
                "{type: inner.yaml, propertys: {pin: marker}}",
                "{type: iner.yaml, properties: {map_merge: [{pin: marker}]}}",
                "{type: inner.yaml, properties: {pin: marker}, metadata: {mode: 0755}}",
                "{type: inner.yaml, properties: {pin: !marker x}}",
                "{type: inner.yaml, properties: {pin: marker}",
            )
        ),
        *(
            ("resources: {n: {type: inner.yaml, depends_on: x, properties: {pin: marker}}}", {"files": files})
            for files in (
                {"inner.yaml": f"{INNER}\n  ]"},
                {"inner.yaml": INNER.replace("parameters", "parameter")},
                {"inner.yaml": INNER.replace("heat_template_version", "version")},
            )
        ),
        ("resources: {n: {type: missing.yaml, properties: {pin: marker}}}", {}),
        *(
            (f"resources: {{n: {{type: {kind}, {rest}}}}}", fields)
            for kind, fields in (
                ("missing.yaml", {}),
                ("My::Inner", {"environment": "resource_registry: {My::Inner: missing.yaml}"}),
                ("inner.yaml", {"files": {"inner.yaml": "<html>502 Bad Gateway: x: y"}}),
                ("inner.yaml", {"files": {"inner.yaml": ""}}),
            )
            for rest in (
                "depends_on: x, properties: {pin: marker}",
                "propertys: {pin: marker}",
                "properties: {pin: marker, mode: 0755}",
                "properties: {pin: !marker x}",
                "properties: {pin: marker",
            )
        ),
        ("resources: {n: {type: Not::Mapped, properties: {pin: marker}}}", {}),
    ],
)
def test_no_mistake_shows_a_hidden_value(body, fields):
    found = problems(body, **fields)
    assert found
    assert "marker" not in "".join(map(str, found))


@pytest.mark.parametrize("mistake", ["{pin: marker", "{pin: !marker x}"])
@pytest.mark.parametrize("kind", ["sub/inner.yaml", "My::Inner"])
@pytest.mark.parametrize("hides", [True, False])
def test_a_client_quotes_a_syntax_error_only_if_no_nested_file_hides_anything(tmp_path, mistake, kind, hides):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/inner.yaml").write_text(INNER if hides else source("").template)
    (tmp_path / "sub/env.yaml").write_text("resource_registry: {My::Inner: inner.yaml}")
    body = f"resources:\n  n:\n    type: {kind}\n    properties: {mistake}: x: y"
    (tmp_path / "top.yaml").write_text(source(body).template)
    with pytest.raises(Refused, match=r"top\.yaml:5") as refused:
        gather(tmp_path / "top.yaml", [tmp_path / "sub/env.yaml"] * (kind == "My::Inner"))
    assert ("marker" in "".join(traceback.format_exception(refused.value, limit=0))) != hides


@pytest.mark.parametrize(
    ("kind", "name", "encoding"),
    [
        ("inner.yaml", "inner.yaml", "utf-16"),
        ("inner.yaml", "elsewhere.yaml", "utf-8"),
        ("'my inner.yaml'", "my inner.yaml", "utf-8"),
        ("OS::Heat::Stack\n    metadata: {get_file: inner.txt}", "inner.txt", "utf-8"),
    ],
)
def test_a_client_quotes_no_syntax_error_beside_a_nested_file_that_is_hard_to_get(
    tmp_path, kind, name, encoding
):
    (tmp_path / name).write_text(INNER, encoding=encoding)
    body = f"resources:\n  n:\n    type: {kind}\n    properties: {{pin: marker: x: y"
    (tmp_path / "top.yaml").write_text(source(body).template)
    with pytest.raises(Refused, match=r"top\.yaml:\d") as refused:
        gather(tmp_path / "top.yaml")
    assert "marker" not in "".join(traceback.format_exception(refused.value, limit=0))


@pytest.mark.parametrize(
    ("value", "words"),
    [("0755", "octal"), ("22:22", "base 60"), ("3.10", "last 0"), ("{on: 1}", "boolean")],
)
def test_yaml_s_traps_are_warned_of(value, words):
    [found] = problems(output(value))
    assert (found.severity, found.line) == ("warning", 3)
    assert words in found.message


def test_what_yaml_reads_as_people_do_is_not_warned_of():
    assert problems(output("['0755', 0, 07, 0.50, 1.0, 80:80, yes, {true: 1}, {80: a}]")) == []


@pytest.mark.parametrize(
    "text",
    [
        '{"heat_template_version": "wallaby", "description": "\\ud83d\\ude00",\n\t"output": {}}',
        "heat_template_version: wallaby\r\noutput: {}\r\n---\r\n",
        "\ufeffheat_template_version: wallaby # é\noutput: {}",
    ],
)
def test_a_place_is_found_however_the_file_was_saved(text):
    [found] = diagnose(source("").model_copy(update={"template": text}))
    assert (found.line, found.hint) == (2, "did you mean 'outputs'?")


def test_a_mistake_in_json_gets_a_hint_about_json():
    [found] = diagnose(source("").model_copy(update={"template": '{\n\t"a": "b"\n\t"c": 1}'}))
    assert found.line == 3
    assert "a comma" in found.hint


def test_a_problem_in_a_merged_map_is_shown_where_it_is_written():
    found = problems("""
        resources:
          a: &base
            type: OS::Heat::Valeu
          b: {<<: *base}
    """)
    assert [d.line for d in found] == [4]
