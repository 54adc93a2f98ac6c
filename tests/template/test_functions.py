import pytest

from stackroll.template.functions import describe_functions
from stackroll.template.versions import VERSIONS
from stackroll_schemas.values import MASK, UNKNOWN, Secret, mask, reveal, same, secret_texts
from tests.support.language import output, problems, scope_of, source, value_of

PARAMETERS = "parameters: {j: {type: json, default: {80: a, l: [x, y]}}, p: {type: string, default: $1}}"


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("{get_param: [j, l, '1']}", "y"),
        ("{get_param: [j, nope]}", ""),
        ("{get_param: [j, 80]}", ""),
        ("{list_join: [';', [a, null], null, [{b: 1, a: 2}]]}", 'a;;{"a": 2, "b": 1}'),
        ("{str_replace: {template: $a $ab one, params: {$a: one, $ab: 2.5, one: true}}}", "one 2.5 True"),
        ("{str_replace_vstrict: {template: a b, params: {a: 0, b: false}}}", "0 False"),
        ("{str_split: [',', 'a,,b']}", ["a", "", "b"]),
        ("{str_split: [',', 'a,b', '-1']}", "b"),
        ("{str_split: [',', null]}", None),
        ("{digest: [MD5, é]}", "3406877694691ddd1dfb0aca54681407"),
        (
            "{make_url: {scheme: x, username: a@b, host: '::1', port: 5, path: a b, query: {k: a/b&}}}",
            "x://a%40b@[::1]:5/a%20b?k=a/b%26",
        ),
        ("{map_merge: [{a: {x: 1}, b: 1}, null, {a: {y: 2}}]}", {"a": {"y": 2}, "b": 1}),
        ("{map_replace: [{a: x, b: [x]}, {keys: {a: c}, values: {x: 1}}]}", {"c": 1, "b": ["x"]}),
        ("{list_concat: [[a], null, [[b]]]}", ["a", ["b"]]),
        ("{concat_list: [[a], [], [a]]}", ["a", "a"]),
        ("{list_concat_unique: [[b, {k: [1]}], [{k: [1]}, a, b]]}", ["b", {"k": [1]}, "a"]),
        ("{filter: [[null, {a: 1}], [0, null, {a: 1}]]}", [0]),
        ("{contains: [1, ['1']]}", False),
        ("{repeat: {for_each: {P: [a, b], T: [x, y]}, template: TP}}", ["xa", "ya", "xb", "yb"]),
        (
            "{repeat: {for_each: {P: [a], T: [x]}, template: {P: [T, 1]}, permutations: false}}",
            [{"a": ["x", 1]}],
        ),
        ("{repeat: {for_each: {K: {a: 1}, N: null}, template: K}}", []),
        ("{yaql: {expression: '$.data.where($ > 1).sum() / 2', data: [1, 2, 3]}}", 2),
        ("[a, {if: [false, b]}, {if: [true, {if: [false, c]}, d]}]", ["a"]),
        ("{if: [{and: [true, {not: {equals: [1, '1']}}, {or: [false, {contains: [a, [a]]}]}]}, a, b]}", "a"),
        ("{list_join: [',', {if: [false, [a]]}]}", ""),
        ("{if: [false, {Fn::Join: wrong}, b]}", "b"),
        ("{get_param: p, other: 1}", {"get_param": "p", "other": 1}),
        ("{map: [{ip: $1, name: $2}, [1, 2], [a, [b]]]}", [{"ip": 1, "name": "a"}, {"ip": 2, "name": ["b"]}]),
        ("{map: ['$2:$1', [80, null], [a, {k: 1}]]}", ["a:80", '{"k": 1}:']),
        ("{map: [{$1: x, k$1: $1}, [5]]}", [{"5": "x", "k5": 5}]),
        ("{map: ['$1 $2', [$2], [$1]]}", ["$2 $1"]),
        ("{map: ['$$1 $0 $x $1', [a]]}", ["$1 $0 $x a"]),
        ("{map: [[$1, {get_param: p}], [a]]}", [["a", "$1"]]),
        ("{map: [$10$1, [a], [b], [b], [b], [b], [b], [b], [b], [b], [j]]}", ["ja"]),
        ("{map: [{str_split: [., $1, 0]}, [a.b, c.d]]}", ["a", "c"]),
        ("{map: [{map: [<$1>, $1]}, [[a, b], [c]]]}", [["<a>", "<b>"], ["<c>"]]),
        ("{map: [{if: [{equals: [$1, a]}, $2]}, [a, b], [1, 2]]}", [1]),
        ("{map: [$1, null]}", []),
    ],
)
def test_value(expression, expected):
    assert same(value_of(expression, sections=PARAMETERS), expected)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("{Ref: r}", "id of r"),
        ("{Ref: p}", "$1"),
        ("{list_join: [',', [a, null]]}", "a,"),
        ("{Fn::Join: [',', {Fn::Split: [' ', {Fn::Base64: a b}]}]}", "a,b"),
        ("{Fn::Select: ['1', '[1, 2]']}", 2),
        ("[{Fn::Select: [5, [a]]}, {Fn::Select: [k, {}]}, {Fn::Select: [0, '']}]", ["", "", ""]),
        ("{Fn::Replace: [{a: 1}, ab]}", "1b"),
        ("{Fn::MemberListToMap: [N, V, [.member.1.N=a, .member.1.V=b=c, .member.2.N=x]]}", {"a": "b=c"}),
    ],
)
def test_value_in_the_first_version(expression, expected):
    assert value_of(expression, "2013-05-23", PARAMETERS) == expected


@pytest.mark.parametrize(
    ("version", "expression", "words"),
    [
        ("2014-10-16", "{Ref: a}", "use get_resource or get_param"),
        ("2015-10-15", "{Fn::Select: [0, [a]]}", "removed in version 2015-10-15"),
        ("2015-04-30", "{list_join: [',', [a], [b]]}", "a list of 3"),
        ("2015-04-30", "{str_replace: {template: a, params: {a: [1]}}}", "from version 2015-10-15"),
        ("2015-04-30", "{get_attr: [r]}", "get_attr takes"),
        ("2016-04-08", "{repeat: {for_each: {K: {a: 1}}, template: K}}", "must be a list"),
        ("ocata", "{if: [{yaql: {expression: 'true'}}, a, b]}", "a condition cannot use yaql"),
        ("rocky", "{if: [true, a]}", "two values"),
        ("wallaby", "{if: [true, {Fn::Join: [a, []]}, b]}", "use list_join"),
        ("wallaby", "{if: [1, a, b]}", "true or false"),
        ("wallaby", "{if: [{or: [true]}, a, b]}", "at least two"),
        ("wallaby", "{list_join: [',', [1]]}", "put it in quotes"),
        ("wallaby", "{str_replace_strict: {template: ab, params: {ab: x, a: y}}}", "does not hold 'a'"),
        ("wallaby", "{str_replace_vstrict: {template: a, params: {a: []}}}", "'a' is empty"),
        ("wallaby", "{digest: [sha265, a]}", "did you mean 'sha256'"),
        ("wallaby", "{make_url: {prot: 1}}", "did you mean 'port'"),
        ("wallaby", "{make_url: {port: 70000}}", "70000"),
        ("wallaby", "{map_replace: [{a: 1, b: 2}, {keys: {a: b}}]}", "a key already"),
        ("wallaby", "{repeat: {for_each: {A: [a], B: []}, template: A, permutations: false}}", "one length"),
        ("wallaby", "{yaql: {expression: $.data.x}}", "KeyError"),
        ("2027-01-01", "{map: [$1, [a], [b, c]]}", "they have 1, 2 items"),
        ("2027-01-01", "{map: [$1, a]}", "must be a list"),
        ("2027-01-01", "{map: [{get_resource: $1}, [r]]}", "cannot come from an item"),
    ],
)
def test_refusal(version, expression, words):
    [found] = problems(output(expression), version)
    assert (found.severity, found.line) == ("error", 3)
    assert words in str(found)


def test_a_function_is_plain_data_until_its_version():
    arrivals = {
        "2015-04-30": {"repeat", "digest"},
        "2015-10-15": {"str_split"},
        "2016-04-08": {"map_merge"},
        "2016-10-14": {"yaql", "map_replace", "if"},
        "2017-02-24": {"filter", "str_replace_strict"},
        "2017-09-01": {"make_url", "list_concat", "list_concat_unique", "contains", "str_replace_vstrict"},
        "2027-01-01": {"map", "concat_list"},
    }
    for older, newer in zip(VERSIONS, list(VERSIONS)[1:], strict=False):
        new = describe_functions(newer).keys() - describe_functions(older).keys()
        assert new == arrivals.get(newer, set())
        for name in new:
            assert value_of(f"{{{name}: [1]}}", older) == {name: [1]}


def test_conditions_choose_resources_and_dependencies():
    scope = scope_of(
        source("""
            parameters: {env: {type: string, default: test}}
            conditions:
              prod: {equals: [{get_param: env}, prod]}
            resources:
              big: {type: No::Such, condition: prod, properties: {a: {Ref: x}}}
              small: {type: OS::Heat::None, condition: {not: prod}}
              each: {type: OS::Heat::None}
              user:
                type: OS::Heat::None
                depends_on: big
                properties:
                  one: {if: [prod, {get_resource: ghost}, {get_resource: small}]}
                  many: {map: [{if: [{equals: [$1, a]}, {get_resource: each}]}, [a]]}
        """)
    )
    assert {name: set(needs) for name, needs in scope.graph.needs.items()} == {
        "small": set(),
        "each": set(),
        "user": {"small", "each"},
    }


@pytest.mark.parametrize("read", ["{get_resource: absent}", "{get_attr: [absent, a]}"])
def test_a_resource_cannot_read_one_whose_condition_is_false(read):
    [found] = problems(f"""
        resources:
          absent: {{type: OS::Heat::None, condition: false}}
          user: {{type: OS::Heat::None, depends_on: absent, properties: {{a: {read}}}}}
    """)
    assert "its condition is false" in found.message


@pytest.mark.parametrize(
    ("conditions", "words"),
    [
        ("{c: {not: d}, d: {not: c}}", "in a circle"),
        ("{c: d, d: true}", "true, false or a function"),
        ("{c: {equal: [1, 1]}}", "did you mean 'equals'"),
        ("{c: {equals: [{get_attr: [r, a]}, 1]}}", "cannot use get_attr"),
        ("{c: {not: c0}, " + ", ".join(f"c{n}: {{not: c{n + 1}}}" for n in range(999)) + "}", "too many"),
    ],
    ids=range(5),
)
def test_a_wrong_condition_is_reported_once(conditions, words):
    [found] = problems(f"conditions: {conditions}\n{output('[{if: [c, 1, 2]}, {if: [c, 3, 4]}]')}")
    assert words in str(found)


@pytest.mark.parametrize(
    ("expression", "shown"),
    [
        ("{list_join: [':', [user, SECRET]]}", MASK),
        ("{digest: [md5, SECRET]}", MASK),
        ("{yaql: {expression: $.data.toUpper(), data: SECRET}}", MASK),
        ("{list_concat: [[a], [SECRET]]}", ["a", MASK]),
        ("{list_concat: [[a], {str_split: [u, SECRET]}]}", MASK),
        ("{map_merge: [{a: 1}, {b: SECRET}]}", {"a": 1, "b": MASK}),
        ("{map: [{user: $1, url: $1/$2}, [a], [SECRET]]}", [{"user": "a", "url": MASK}]),
        ("{map: [{$1: a}, [SECRET]]}", [MASK]),
        ("{map: [$1, {str_split: [u, SECRET]}]}", MASK),
    ],
)
def test_what_is_made_from_a_secret_is_secret_and_the_rest_is_not(expression, shown):
    expression = expression.replace("SECRET", "{get_attr: [r, a]}")
    value = value_of(expression, a=Secret("hunter2"))
    assert mask(value) == shown
    assert reveal(value) == value_of(expression, a="hunter2")
    assert "hunter2" in secret_texts(value)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("{list_join: [':', [a, LATER]]}", UNKNOWN),
        ("{list_concat: [[a], LATER]}", UNKNOWN),
        ("{list_concat: [[a], [LATER]]}", ["a", UNKNOWN]),
        ("{list_concat_unique: [[a], [LATER]]}", UNKNOWN),
        ("{map: [[$1, <$2>], [a], [LATER]]}", [["a", UNKNOWN]]),
        ("{map: [$1, LATER]}", UNKNOWN),
    ],
)
def test_only_what_depends_on_an_unknown_value_is_unknown(expression, expected):
    assert value_of(expression.replace("LATER", "{get_attr: [r, a]}"), a=UNKNOWN) == expected
