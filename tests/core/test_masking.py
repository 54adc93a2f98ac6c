"""What a script prints is masked for every secret of its stack."""

import pytest
from pydantic_core import to_json

from stackroll.converge import known_secrets
from stackroll.converge.masking import Masker, SecretIndex
from stackroll_schemas.values import MASK, mask, reveal
from stackroll_workers.output import tail
from stackroll_workers.performing import result_of
from tests.support.bench import Bench
from tests.support.templates import attr, group, hot, rollout, thing

RANDOM = {"type": "OS::Heat::RandomString"}


def command(**properties):
    return {"type": "Local::Command", "properties": {"create": "true"} | properties}


def hiding(default, resources=None):
    return hot(resources or {}, parameters={"pin": {"type": "string", "hidden": True, "default": default}})


def prints(bench, text, *, fails=True):
    """Let all else finish, and then have the script print this, across a restart. Gives its row."""
    while not (found := [task for task in bench.queued if task.type == "Local::Command"]):
        bench.claim_all()
        bench.finish()
    bench.claim(task := found[0])
    _, run = bench.running.pop()
    bench.crash()
    said = {"reason": text} if fails else {"attributes": {"stdout": text}, "physical_id": task.key}
    bench.report(result_of(task, "failed" if fails else "succeeded", run=run, **said))
    assert task.secrets is None
    return bench.stack.current[task.path]


def generated(bench, path):
    return reveal(bench.stack.current[path].attributes["value"])


@pytest.mark.parametrize("fails", [True, False])
def test_a_script_that_prints_the_secrets_of_distant_resources(bench, fails):
    files = {"far.yaml": hiding("far-away", {"key": RANDOM})}
    resources = {"far": group(2, {"type": "far.yaml"})}
    bench.apply(hot(resources), files=files)
    key = generated(bench, "far/1/key")
    bench.start(hot(resources | {"script": command()}), files=files)
    script = prints(bench, f"{key} and far-away", fails=fails)
    assert (script.reason if fails else mask(script.attributes["stdout"])) == (
        f"{MASK} and {MASK}" if fails else MASK
    )
    assert key.encode() not in to_json([bench.events, bench.replies]) + b"".join(bench._rows.values())


def test_a_nested_templates_hidden_parameter_is_known_before_that_template_is_complete(bench):
    bench.start(hot({"n": {"type": "n.yaml"}}), files={"n.yaml": hiding("inner-pin", {"script": command()})})
    assert prints(bench, "it is inner-pin").reason == f"it is {MASK}"


def test_secrets_that_were_rotated_stay_masked(bench):
    old = []
    for number in range(4):
        resources = {"key": RANDOM | {"properties": {"salt": str(number)}}, "n": {"type": "n.yaml"}}
        files = {"n.yaml": hiding(f"inner-{number}")}
        bench.apply(hiding(f"outer-{number}", resources), files=files)
        old += [generated(bench, "key"), f"inner-{number}", f"outer-{number}"]
    bench.check_store()
    bench.start(hiding("outer-3", resources | {"script": command()}), files=files)
    assert prints(bench, " ".join(old)).reason.split() == [MASK] * 12


def test_a_large_secret_that_members_share_stays_masked_after_its_rotation(bench):
    files = {"member.yaml": hiding("unused")}
    for pin in ("old." * 600, "new." * 600):
        resources = {"web": group(2, {"type": "member.yaml", "properties": {"pin": pin}})}
        bench.apply(hot(resources), files=files)
    bench.check_store()
    bench.start(hot(resources | {"script": command()}), files=files)
    assert prints(bench, "old." * 600).reason == MASK


def test_the_rotation_of_one_parameter_does_not_push_out_the_history_of_another(bench):
    def template(one, other, resources=None):
        declared = {"one": one, "other": other}.items()
        return hot(
            resources, parameters={n: {"type": "string", "hidden": True, "default": v} for n, v in declared}
        )

    bench.apply(template("one-old", "other-0"))
    for number in range(5):
        bench.apply(template("one-new", f"other-{number}"))
    bench.start(template("one-new", "other-4", {"script": command()}))
    assert prints(bench, "one-old other-1 other-0").reason == f"{MASK} {MASK} other-0"


def test_a_parameter_that_is_no_longer_hidden_is_no_longer_masked(bench):
    bench.apply(hiding("deploy"))
    bench.start(hot({"script": command()}, parameters={"pin": {"type": "string", "default": "deploy"}}))
    assert prints(bench, "/home/deploy").reason == "/home/deploy"


@pytest.mark.parametrize("index", [[], [1]])
def test_a_piece_that_is_split_off_a_secret(bench, index):
    pieces = {"str_split": [":", {"get_param": "pin"}, *index]}
    bench.start(
        hiding("me:pw123", {"user": thing(value=pieces), "script": command() | {"depends_on": "user"}})
    )
    assert prints(bench, "pw123 for me").reason == f"{MASK} for me"


def test_hiding_a_value_that_was_printed_earlier_changes_nothing_that_read_it(bench):
    def template(hidden):
        return hot(
            {"db": {"type": "Test::Server"}, "reader": thing(image=attr("app", "resource.0.stdout"))},
            parameters={"user": {"type": "string", "hidden": hidden, "default": "deploy"}},
            components={"app": {"config": "echo /home/$user", "inputs": {"user": {"get_param": "user"}}}},
            hosting={"app": "db"},
        )

    bench.start(template(hidden=False))
    bench.claim()
    bench.finish("db")
    bench.claim()
    task, run = bench.running.pop()
    said = {"stdout": "/home/deploy"}
    bench.report(result_of(task, "succeeded", run=run, physical_id=task.key, attributes=said))
    bench.settle()
    assert bench.apply(template(hidden=True)).status == "completed"
    assert (bench.log, bench.objects("image")["reader"]) == ([], "/home/deploy")
    assert mask(bench.stack.current[task.path].attributes["stdout"]) == MASK


def test_a_delete_script_that_prints_a_secret_which_has_just_been_deleted(bench):
    bench.apply(hot({"script": command(), "key": RANDOM | {"depends_on": "script"}}))
    key = generated(bench, "key")
    bench.crash()
    bench.submit("delete")
    bench.claim()
    bench.finish("key")
    bench.claim()
    task, run = bench.running.pop()
    bench.report(result_of(task, "failed", run=run, reason=key))
    assert bench.stack.current["script"].reason == MASK


def test_a_verdict_that_quotes_a_secret_from_outside_its_batch(bench):
    for image in (1, 2):
        resources = {"web": group(1, thing(image=image)), "keys": group(1, RANDOM)}
        bench.apply(hot(resources, policies=rollout("web", gates={"smoke": {"when": "after_batch"}})))
    [gate] = bench.open_gates
    bench.answer("abort", reason=f"saw {generated(bench, 'keys/0')}")
    assert gate.reason == f"saw {MASK}"


@pytest.mark.parametrize("secret", ["hunter2", "pässwörd-ü", "two\nlines", "ab"])
def test_no_cut_leaves_the_end_of_a_secret(secret):
    masker, printed = Masker([SecretIndex([secret], short_as_words=True)]), f"... {secret} !".encode()
    for limit in range(3, len(printed)):
        text = tail(printed, len(printed), limit)
        for shown in (masker.mask(text), mask(masker.conceal_output(text))):
            assert shown.partition("] ")[2].strip(". *!") == ""


@pytest.mark.parametrize(
    ("secrets", "text", "shown"),
    [
        (["pass", "password123"], "a password123", f"a {MASK}"),
        (["abcdef", "defghi"], "abcdefghi", MASK),
        (["abab"], "ababab", MASK),
        (["a1"], "a1 data1 -a1.", f"{MASK} data1 -{MASK}."),
        (["a1b2"], "-pa1b2", f"-p{MASK}"),
        (['say "x"'], r'{"v": "say \"x\""}', f'{{"v": "{MASK}"}}'),
    ],
)
@pytest.mark.parametrize("others", [0, 200])
def test_secrets_that_overlap_are_short_or_are_quoted(secrets, text, shown, others):
    secrets = [*secrets, *(f"other-{number:04}" for number in range(others))]
    assert Masker([SecretIndex(secrets, short_as_words=True)]).mask(text) == shown


def test_a_short_secret_is_masked_inside_a_word_by_the_script_that_was_given_it(bench):
    bench.start(hiding("x7", {"script": command(env={"P": {"get_param": "pin"}})}))
    bench.claim()
    task, run = bench.running.pop()
    bench.report(result_of(task, "failed", run=run, reason="mysql -px7"))
    assert bench.stack.current["script"].reason == f"mysql -p{MASK}"


def test_a_cut_is_masked_for_the_one_among_many_secrets_that_end_alike():
    masker = Masker([SecretIndex(f"key {number:04} -----END-----" for number in range(200))])
    assert masker.mask("[9 bytes left out] 57 -----END----- ok") == f"[9 bytes left out] {MASK} ok"
    assert masker.mask(other := "[9 bytes left out] 957 -----END----- ok") == other


def test_each_member_costs_the_same_however_many_have_secrets(monkeypatch):
    read, telling = [], known_secrets._telling_texts
    monkeypatch.setattr(known_secrets, "_telling_texts", lambda values: read.append(1) or telling(values))
    member = hot({"key": RANDOM, "script": command(env={"KEY": attr("key", "value")})})
    Bench().apply(hot({"web": group(100, {"type": "member.yaml"})}), files={"member.yaml": member})
    assert 100 <= len(read) <= 500


def test_secrets_that_begin_alike_are_not_tried_in_turn():
    index = SecretIndex(f"-----BEGIN KEY-----{number:08}" for number in range(1000))
    assert max(map(len, index._anchors.values())) == 1
