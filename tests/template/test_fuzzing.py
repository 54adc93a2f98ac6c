"""Whatever the input, the answer is a list of diagnostics: never another exception."""

import json

import yaml
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from stackroll.limits import Limits
from stackroll.template import versions
from stackroll.template.document import Document, Problems
from stackroll.template.functions.registry import FUNCTIONS
from stackroll.template.loader import load
from stackroll_schemas.sources import Source
from stackroll_schemas.values import same
from tests.support.language import diagnose

seeded = settings(
    max_examples=200, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)

INNER = "heat_template_version: wallaby\nparameters: {p: {type: json}}\noutputs: {o: {value: {get_param: p}}}"
TEMPLATE = """\
heat_template_version: 2027-01-01
parameter_groups: [{label: a, parameters: [p, n]}]
parameters:
  p: {type: json, default: {a: [1]}, constraints: [{length: {min: 0}}], tags: [a]}
  n: {type: number, default: 2, constraints: [{range: {max: 9}}, {modulo: {step: 1, offset: 0}}]}
  s: {type: string, hidden: true, constraints: [{allowed_pattern: .*}, {custom_constraint: dns_name}]}
  l: {type: comma_delimited_list, default: a, constraints: [{allowed_values: [a, b]}]}
conditions:
  c: {and: [true, {not: {equals: [{get_param: n}, 1]}}]}
resources:
  r: &r
    type: OS::Heat::Value
    properties: {value: {if: [c, {get_file: inner.yaml}, a]}}
    metadata: {a: {get_param: [p, a, 0]}}
    deletion_policy: retain
  k: {<<: *r, type: My::Kid, condition: c, depends_on: [r], properties: {p: {get_attr: [r, value]}}}
  g:
    type: OS::Heat::ResourceGroup
    update_policy: {rolling_update: {max_batch_size: 1}}
    properties: {count: {get_param: n}, resource_def: {type: inner.yaml, properties: {p: ["%index%"]}}}
  v: {type: Fleet::Server, properties: {flavor: a}}
components:
  m: {config: {get_param: s}, ready: {script: a}, inputs: {a: {get_param: p}}, outputs: [a], condition: c}
  w: {tool: ansible, config: a, options: {tags: a}, inputs: {a: {get_attr: [m, a]}}, depends_on: [m]}
hosting: {m: v}
policies:
  roll: {type: rollout, targets: [r], steps: [1], gates: {a: {when: after_batch}}}
outputs:
  a: {value: {map: [{$1: <$2>}, {get_param: l}, [{get_param: s}, a]]}, condition: c, description: a}
  b: {value: {repeat: {for_each: {a: [b]}, template: {make_url: {host: a, port: 1, query: {a: 1}}}}}}
  c: {value: {str_replace: {template: {list_join: [a, [b]]}, params: {a: {str_split: [a, b, 0]}}}}}
  d: {value: {map_replace: [{map_merge: [{a: b}]}, {keys: {a: c}, values: {b: {digest: [md5, a]}}}]}}
  e: {value: {yaql: {expression: $.data, data: {filter: [[a], {list_concat_unique: [[a]]}]}}}}
"""
ENVIRONMENT = """\
parameter_merge_strategies: {default: deep_merge, l: merge}
parameters: {s: a}
parameter_defaults: {p: {a: [b]}, l: [b]}
resource_registry: {base_url: ., My::Kid: inner.yaml, resources: {r: {hooks: [pre-create], 'A*': 'B*'}}}
encrypted_param_names: [s]
hosting: {w: {servers: [v], once: true}}
"""

WORDS = [
    *"abcgklmnprsvw",
    "",
    "$1",
    "$2",
    "*",
    "value",
    "template",
    "params",
    "type",
    "inner.yaml",
    "OS::stack_id",
]
words = st.sampled_from([*WORDS, "x://[", "é", "\0", "9" * 400, *versions.VERSIONS])
scalars = st.sampled_from([None, True, False, 0, 1, -1, 1.5, 1e308, 10**399]) | words
calls = st.sampled_from(sorted({function.name for function in FUNCTIONS}))
values = st.recursive(
    scalars
    | st.builds(lambda name: {"get_param": name}, st.sampled_from("pnsl"))
    | st.just({"get_attr": ["r", "value"]}),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(words, inner, max_size=2)
        | st.builds(
            lambda name, arguments: {name: arguments}, calls, inner | st.lists(inner, min_size=2, max_size=3)
        )
    ),
    max_leaves=6,
)


def slots(data):
    for key in data if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ():
        yield data, key
        yield from slots(data[key])


def plain(text):
    return json.loads(json.dumps(yaml.load(text, yaml.CSafeLoader), default=str))


def diagnosed(template, environment=ENVIRONMENT):
    files = {"inner.yaml": INNER, "e.yaml": ENVIRONMENT}
    found = diagnose(
        Source(template=template, environment=environment, files=files, environment_files=["e.yaml"])
    )
    for diagnostic in found:
        assert diagnostic.file, diagnostic
        diagnostic.model_dump_json()
    return found


def test_what_is_mutated_is_valid():
    assert diagnosed(TEMPLATE) == []


@seeded
@given(st.data())
def test_a_template_or_environment_with_any_part_replaced(data):
    documents = [plain(TEMPLATE), plain(ENVIRONMENT)]
    everywhere = [slot for document in documents for slot in slots(document)]
    for index, value in data.draw(
        st.lists(st.tuples(st.sampled_from(range(len(everywhere))), values), min_size=1, max_size=3)
    ):
        container, key = everywhere[index]
        container[key] = value
    diagnosed(*documents)


@seeded
@given(st.sampled_from(list(versions.VERSIONS)), calls, values | st.lists(values, min_size=2, max_size=3))
def test_any_function_of_any_arguments(version, name, arguments):
    resources = {"r": {"type": "OS::Heat::Value", "properties": {"value": 1}}}
    template = {
        "heat_template_version": version,
        "parameters": plain(TEMPLATE)["parameters"],
        "resources": resources,
    }
    resources["user"] = {"type": "OS::Heat::None", "properties": {"a": {name: arguments}}}
    diagnosed(template | {"outputs": {"o": {"value": {name: arguments}}}})


SYNTAX = [
    *"[]{}:,-?&*!|>'\"#%@\t\n\r \0\x85\ufeff\u2028\ud800",
    "---\n",
    "<<: ",
    "*r",
    "&r ",
    "!!int ",
    "0x",
    "\\u",
]


@seeded
@given(
    st.lists(
        st.tuples(st.sampled_from(range(len(TEMPLATE))), st.integers(0, 9), st.sampled_from(SYNTAX)),
        max_size=3,
    )
)
@example([(0, 0, "[" * 100_000)])
def test_text_with_any_slip_of_the_finger(edits):
    text = TEMPLATE
    for at, length, typed in edits:
        text = text[:at] + typed + text[at + length :]
    diagnosed(text)


plain_data = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
    max_leaves=8,
)


@seeded
@given(
    plain_data,
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["", "\ufeff", "---\n", "# é\n%YAML 1.1\n---\n"]),
)
def test_data_reads_back_however_it_was_saved(value, line_break, start):
    data = {"once": value, "again": value}  # The second is written as an alias.
    text = start + yaml.dump(data, Dumper=yaml.CSafeDumper, allow_unicode=True, line_break=line_break)
    assert same(load(Document("t", text), Limits(), Problems()), data)
