import pytest

from stackroll_schemas.values import MASK, same
from tests.support.language import define, problems, scope_of, source


def declared(kind, constraint=""):
    return f"parameters:\n  p: {{type: {kind}, constraints: [{constraint}]}}\n"


@pytest.mark.parametrize(
    ("kind", "given", "expected"),
    [
        ("number", "42", 42),
        ("number", "1e3", 1000.0),
        ("string", True, "True"),
        ("string", [], "[]"),
        ("boolean", "OFF", False),
        ("comma_delimited_list", "a, b,", ["a", " b", ""]),
        ("comma_delimited_list", "", []),
        ("comma_delimited_list", ["a,b", 2], ["a,b", "2"]),
        ("json", '{"a": [1]}', {"a": [1]}),
        ("json", "", ""),
    ],
)
def test_a_value_takes_its_parameter_s_type(kind, given, expected):
    assert same(scope_of(source(declared(kind), parameters={"p": given})).parameters["p"], expected)


@pytest.mark.parametrize(
    ("kind", "constraint", "good", "bad"),
    [
        ("number", "", "1", "inf"),
        ("boolean", "", "y", "maybe"),
        ("json", "", "[]", "NaN"),
        ("number", "range: {min: 1, max: '10'}", "10", 10.5),
        ("number", "modulo: {step: 2, offset: 1}", -3, 4),
        ("string", "length: {max: 3}", "ééé", "abcd"),
        ("json", "length: {min: 2}", {"a": 1, "b": 2}, {"a": [1, 2]}),
        ("json", "length: {min: 0}", "[]", 5),
        ("string", "allowed_values: [a, 2]", "2", "A"),
        ("number", "allowed_values: ['2']", 2.0, 3),
        ("comma_delimited_list", "allowed_values: [a, b]", "b,a,b", "a,c"),
        ("string", "allowed_pattern: '(?=.*1)[a-z1]+'", "a1", "a1!"),
        ("string", "custom_constraint: ip_addr", "::1", "300.1.1.1"),
        ("string", "custom_constraint: net_cidr", "10.0.0.1/8", "10.0.0.1"),
        ("string", "custom_constraint: ip_or_cidr", "10.0.0.1", "10.0.0.0/33"),
        ("string", "custom_constraint: mac_addr", "5254.0012.3456", "52:54:00:12:34"),
        ("string", "custom_constraint: dns_name", "a-1.example.", "-a"),
        ("string", "custom_constraint: rel_dns_name", "a", "a."),
        ("string", "custom_constraint: dns_domain", "a.", "a"),
        ("string", "custom_constraint: iso_8601", "2020-01-02T03:04Z", "today"),
        ("string", "custom_constraint: expiration", "", "2020-13-01"),
        ("string", "custom_constraint: cron_expression", "*/5 1-3 L jan mon#2", "60 * * * *"),
        ("string", "custom_constraint: timezone", "Europe/Oslo", "Mars/Olympus"),
        ("string", "custom_constraint: json_string", "{}", "{"),
    ],
)
def test_a_value_must_fit(kind, constraint, good, bad):
    assert problems(declared(kind, constraint), parameters={"p": good}) == []
    [found] = problems(declared(kind, constraint), parameters={"p": bad})
    assert found.message.startswith("parameter 'p' must")


@pytest.mark.parametrize(
    ("kind", "constraint", "words"),
    [
        ("string", "range: {min: 1}", "cannot have the constraint 'range'"),
        ("string", "lenght: {min: 1}", "did you mean 'length'"),
        ("string", "length: {}", "'min', 'max' or both"),
        ("string", "length: {min: 1.5}", "whole numbers"),
        ("number", "modulo: {step: 2, offset: 2}", "just short"),
        ("number", "allowed_values: [a]", "of type number"),
        ("string", "allowed_pattern: '('", "no regular expression"),
        ("string", "custom_constraint: nova.flavour", "did you mean 'nova.flavor'"),
        ("string", "description: nothing", "no constraint"),
    ],
)
def test_a_wrong_constraint_is_refused(kind, constraint, words):
    [found] = problems(declared(kind, constraint), parameters={"p": "1"})
    assert words in str(found)


@pytest.mark.parametrize(
    ("key", "before", "since"),
    [("tags: [a]", "pike", "queens"), ("constraints: [{modulo: {step: 1, offset: 0}}]", "newton", "ocata")],
)
def test_a_key_needs_its_version(key, before, since):
    body = f"parameters: {{p: {{type: number, default: 1, {key}}}}}"
    assert problems(body, since) == []
    assert "or later" in problems(body, before)[0].message


def test_a_default_that_is_overridden_must_keep_only_the_plain_constraints():
    body = "parameters: {p: {type: string, default: '', constraints: [CONSTRAINT]}}"
    given = {"p": "192.0.2.1"}
    assert problems(body.replace("CONSTRAINT", "custom_constraint: ip_addr"), parameters=given) == []
    [found] = problems(body.replace("CONSTRAINT", "length: {min: 1}"), parameters=given)
    assert found.message.startswith("the default of parameter 'p'")


def test_an_environment_s_default_takes_the_place_of_a_nested_template_s():
    inner = source("parameters: {p: {type: string, default: '', constraints: [length: {min: 1}]}}").template
    body, files = "resources: {r: {type: inner.yaml}}", {"inner.yaml": inner}
    assert problems(body, files=files, environment="parameter_defaults: {p: a}") == []
    assert len(problems(body, files=files)) == 1


def test_a_group_lists_declared_parameters_once():
    found = problems("""
        parameter_groups: [{parameters: [name, nmae]}, {parameters: [name]}, {label: empty}]
        parameters: {name: {type: string, default: a}}
    """)
    assert [d.hint for d in found] == ["did you mean 'name'?", "list it once", None]


def test_a_parameter_is_described_in_heat_s_words_without_its_secrets():
    body = """
        parameters:
          names:
            type: comma_delimited_list
            default: a
            tags: [t]
            constraints: [{length: {max: 3}, description: Few}, {custom_constraint: nova.host}]
          key: {type: string, hidden: true, default: marker, label: Key}
    """
    definition = define(
        source(body, parameters={"key": "marker"}, environment="parameter_defaults: {names: b}")
    )
    assert definition.describe_parameters() == {
        "names": {
            "Type": "CommaDelimitedList",
            "Description": "",
            "NoEcho": "false",
            "Label": "names",
            "Default": "b",
            "Tags": ["t"],
            "MaxLength": 3,
            "CustomConstraint": "nova.host",
            "ConstraintDescription": "Few",
        },
        "key": {
            "Type": "String",
            "Description": "",
            "NoEcho": "true",
            "Label": "Key",
            "Default": MASK,
            "Value": MASK,
        },
    }
