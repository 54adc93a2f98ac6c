from fnmatch import fnmatchcase

import pytest

from stackroll.errors import Refused
from stackroll.gathering import gather
from stackroll_schemas.values import MASK
from tests.support.language import define, diagnose, source

INNER = source("""
    parameters:
      j: {type: json}
      l: {type: comma_delimited_list}
      s: {type: string, hidden: true}
      n: {type: number}
""").template
FIRST = "parameter_defaults: {j: {a: 1, m: {l: [a], t: x}}, l: 'a,b', s: one, n: 1}"
SECOND = 'parameter_defaults: {j: \'{"a": null, "m": {"l": ["b"], "t": "y"}}\', l: [c], s: two, n: 2}'


def layered(*environments, body="", files=None, **fields):
    named = {f"env/{index}.yaml": text for index, text in enumerate(environments)}
    return source(
        body, files={"inner.yaml": INNER} | named | (files or {}), environment_files=list(named), **fields
    )


def implementation(given, name, path="r"):
    definition = define(given)
    found = definition.resolve(name, path, definition.template.document.root)
    return found.document.name if hasattr(found, "document") else found.name


def test_the_request_beats_parameters_which_beat_defaults():
    body = "parameters: {a: &p {type: string, default: template}, b: *p, c: *p}"
    given = layered(
        "parameters: {a: first, b: first, c: first}",
        "parameters: {a: second, b: second, c: null}\nparameter_defaults: {c: default}",
        body=body,
        parameters={"a": "request"},
    )
    assert define(given).parameters == {"a": "request", "b": "second", "c": "first"}


@pytest.mark.parametrize(
    ("strategy", "inner_map"),
    [("merge", {"l": ["b"], "t": "y"}), ("deep_merge", {"l": ["a", "b"], "t": "xy"})],
)
def test_values_merge_by_the_type_that_a_nested_template_declares(strategy, inner_map):
    given = layered(f"parameter_merge_strategies: {{default: {strategy}}}\n{FIRST}", SECOND)
    assert define(given).environment.parameter_defaults == {
        "j": {"a": 1, "m": inner_map},
        "l": ["a", "b", "c"],
        "s": "onetwo",
        "n": 2,
    }


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [("{l: merge}", "{l: overwrite}", "merge in an earlier file"), ("{n: merge}", "{}", "cannot be merged")],
)
def test_a_strategy_that_cannot_be_followed_is_refused(first, second, words):
    key = "parameter_merge_strategies"
    [found] = diagnose(layered(f"{key}: {first}\n{FIRST}", f"{key}: {second}\n{SECOND}"))
    assert found.file == "env/1.yaml"
    assert words in found.message


def test_an_unreadable_environment_is_the_only_problem_reported():
    [found] = diagnose(layered("parameters: {p: 'a}", body="parameters: {p: {type: string}}"))
    assert (found.file, found.line) == ("env/0.yaml", 1)


def test_the_merged_environment_masks_what_any_template_hides():
    registry = (
        "resource_registry: {A::B: C::D, resources: {r: {hooks: pre-create}}}\nevent_sinks:\nparameters:"
    )
    environment = define(layered(FIRST, registry)).environment
    assert environment.as_data()["parameter_defaults"]["s"] == MASK
    assert environment.as_data(masked=False)["parameter_defaults"]["s"] == "one"
    assert environment.as_data()["resource_registry"] == {
        "A::B": "C::D",
        "resources": {"r": {"hooks": ["pre-create"]}},
    }


@pytest.mark.parametrize(
    ("registries", "expected"),
    [
        (["{'My::*': 'OS::Heat::*'}"], "OS::Heat::Value"),
        (["{'My::*': 'OS::Heat::*', My::Value: Other, Other: OS::Heat::None}"], "OS::Heat::None"),
        (["{My::Value: OS::Heat::None, resources: {'r*': {My::Value: ../inner.yaml}}}"], "inner.yaml"),
        (["{My::Value: OS::Heat::None}", "{'My::V*': null, 'My::*': 'OS::Heat::*'}"], "OS::Heat::Value"),
        (["{base_url: 'https://lib.example/v1', My::Value: a.yaml}"], "https://lib.example/v1/a.yaml"),
        (["{base_url: ../lib, My::Value: a.yaml}"], "lib/a.yaml"),
    ],
)
def test_the_registry_maps_a_type(registries, expected):
    files = dict.fromkeys(["https://lib.example/v1/a.yaml", "lib/a.yaml"], INNER)
    given = layered(*(f"resource_registry: {registry}" for registry in registries), files=files)
    assert implementation(given, "My::Value") == expected


def test_a_template_that_stands_in_for_a_type_can_use_the_real_one():
    body = "resources: {r: {type: OS::Heat::None}}"
    given = layered(
        "resource_registry: {OS::Heat::None: ../w.yaml}", body=body, files={"w.yaml": source(body).template}
    )
    assert implementation(given, "OS::Heat::None") == "w.yaml"
    assert diagnose(given) == []


def test_gathering_follows_every_name_from_the_file_that_has_it(tmp_path):
    files = {
        "top.yaml": source(
            "resources: {a: {type: My::A}, b: {type: OS::Heat::Stack, properties: "
            "{template: {get_file: lib/b.yaml}}}}"
        ).template,
        "env/e.yaml": f"resource_registry: {{My::A: ../lib/a.yaml, My::C: {tmp_path.as_uri()}/c.yaml}}\n"
        "policies: {p: {gates: {g: {run: [{get_file: gate.sh}]}}}}",
        "env/gate.sh": "gate",
        "lib/a.yaml": source("outputs: {o: {value: {if: [false, {get_file: a.sh}]}}}").template,
        "lib/b.yaml": source("outputs: {o: {value: {get_file: ../b.sh}}}").template,
        "lib/a.sh": "a",
        "b.sh": "b",
        "c.yaml": INNER,
        "unused.yaml": INNER,
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8-sig", newline="\r\n")
    gathered = gather(tmp_path / "top.yaml", [tmp_path / "env/e.yaml"]).files
    assert gathered.pop(f"{tmp_path.as_uri()}/c.yaml") == INNER
    assert gathered == {name: files[name] for name in files.keys() - {"top.yaml", "c.yaml", "unused.yaml"}}


def test_a_file_that_is_not_utf_8_is_refused_with_the_cure(tmp_path):
    (tmp_path / "t.yaml").write_text(INNER, encoding="utf-16")
    with pytest.raises(Refused, match="save it as UTF-8"):
        gather(tmp_path / "t.yaml")


def test_a_resource_s_own_name_is_looked_up_and_only_patterns_are_matched(monkeypatch):
    rules = {f"r{n}": {"A": "Own", "hooks": "pre-create"} for n in range(100)}
    environment = {
        "resource_registry": {"resources": {"r[0-9]": {"A": "Any", "hooks": "pre-update"}} | rules}
    }
    registry, tried = define(source("", environment=environment)).environment.registry, []
    monkeypatch.setattr(
        "stackroll.template.registry.fnmatchcase", lambda *pair: tried.append(pair) or fnmatchcase(*pair)
    )
    assert [target for target, _ in registry.lookup("A", "r7")] == ["Own", "Any"]
    assert registry.listed("hooks", "r77") == ["pre-create"]
    assert tried == [("r7", "r[0-9]"), ("r77", "r[0-9]")]


def test_a_nested_template_s_ending_may_be_in_capitals(tmp_path):
    (tmp_path / "top.yaml").write_text(source("resources: {a: {type: A.YAML}}").template)
    (tmp_path / "A.YAML").write_text(INNER)
    assert gather(tmp_path / "top.yaml").files == {"A.YAML": INNER}


def test_one_environment_needs_no_list(tmp_path):
    (tmp_path / "top.yaml").write_text(INNER)
    (tmp_path / "e.yaml").write_text("parameters: {}")
    assert gather(tmp_path / "top.yaml", str(tmp_path / "e.yaml")).environment_files == ["e.yaml"]


def test_text_in_place_of_a_path_is_refused_and_not_quoted():
    with pytest.raises(Refused, match=r"^give the template's path; [\w ]+$"):
        gather("heat_template_version: 2027-01-01\ndescription: private")


def test_a_comment_at_the_top_of_json_is_named_as_the_cause(tmp_path):
    (tmp_path / "top.json").write_text('// mine\n{\n  "resources": {"a": {"type": "a.json"}}\n}')
    with pytest.raises(Refused, match="can have no comment"):
        gather(tmp_path / "top.json")
