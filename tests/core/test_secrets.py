import json
from hashlib import md5, sha256

import pytest
from pydantic_core import to_json

from stackroll_schemas.values import MASK, mask
from stackroll_workers.output import REASON_BYTES
from tests.support.templates import attr, group, hot, outputs, rollout, thing

MARKER = "s3cr3t-marker"
PARAMETERS = {"password": {"type": "string", "hidden": True}}
MD5 = {"digest": ["md5", {"get_param": "password"}]}


def template(release):
    dsn = {"str_replace": {"template": "db://P@h", "params": {"P": {"get_param": "password"}}}}
    return hot(
        {
            "dsn": {"type": "OS::Heat::Value", "properties": {"value": dsn}},
            "web": group(1, thing(value=attr("dsn", "value"), image=release)),
        },
        parameters=PARAMETERS,
        policies=rollout("web", gates={"smoke": {"when": "after_batch"}}),
        outputs=outputs(dsn=attr("web", "value"), hashed=MD5),
    )


def test_a_secret_reaches_the_worker_and_the_outputs_and_nothing_else(bench):
    bench.apply(template(1), parameters={"password": MARKER})
    plan = bench.plan(template(2), parameters={"password": f"{MARKER}-2"})
    bench.apply(template(2), parameters={"password": f"{MARKER}-2"})
    bench.approve_all()
    assert bench.objects() == {"web/0": f"db://{MARKER}-2@h"}
    assert bench.outputs["dsn"] == [f"db://{MARKER}-2@h"]
    assert mask(bench.stack.root.attributes) == {"dsn": ["******"], "hashed": "******"}
    assert bench.gates
    shown = to_json([plan, bench.events, bench.replies, [gate.members for gate in bench.gates.values()]])
    assert MARKER.encode() not in shown + b"".join(bench._rows.values())


def test_a_script_is_told_to_mask_the_secret_that_its_input_came_from(bench):
    bench.start(template(1), parameters={"password": MARKER})
    assert bench.queued[0].secrets == [f"db://{MARKER}@h", MARKER]


@pytest.mark.parametrize("verdict", ["approve", "abort", "wait"])
def test_a_verdict_that_quotes_a_secret_is_masked(bench, verdict):
    def release(number):
        source = template(number)
        source["resources"]["beside"] = thing(value=MD5)
        return source

    bench.apply(release(1), parameters={"password": "the-old-one"})
    bench.apply(release(2), parameters={"password": MARKER})
    [gate] = bench.open_gates
    bench.answer(verdict, reason=f"saw {MARKER}, the-old-one and {md5(MARKER.encode()).hexdigest()}")
    assert gate.reason == "saw ******, ****** and ******"
    assert MARKER.encode() not in to_json([bench.events, bench.replies])


def test_the_digest_of_a_secret_is_one(stackroll):
    files = {
        name: {"type": "Local::File", "properties": {"path": name, "content": content}}
        for name, content in {"closed": {"get_param": "password"}, "open": "text"}.items()
    }
    source = stackroll.write("app.json", json.dumps(hot(files, parameters=PARAMETERS)))
    for password in ("first", "second"):
        stackroll("up", "app", "-t", source, "-p", f"password={password}")
        shown = {row["path"]: row["attributes"]["sha256"] for row in stackroll.json("resources", "app")}
        assert shown == {"closed": "******", "open": sha256(b"text").hexdigest()}


def test_a_local_program_that_prints_a_secret_which_it_was_not_given_is_masked(stackroll):
    (stackroll.folder / "found").write_text(f"{MARKER} and ")
    dies = {"command": ["sh", "-c", "cat found config; exit 1"]}
    resources = {
        "token": {"type": "OS::Heat::RandomString"},
        "config": {
            "type": "Local::File",
            "properties": {"path": "config", "content": attr("token", "value")},
        },
        "reads": {
            "type": "Local::Command",
            "depends_on": "config",
            "properties": {"create": "cat config"},
        },
        "dies": group(1, {"type": "Local::Process", "properties": dies})
        | {"depends_on": ["config", "reads"]},
    }
    source = stackroll.write("app.json", json.dumps(hot(resources, parameters=PARAMETERS)))
    said = stackroll("up", "app", "-t", source, "-p", f"password={MARKER}", code=1).stderr
    assert f"code 1: {MASK} and {MASK}\n" in said
    assert stackroll.json("resources", "app", "reads")["attributes"]["stdout"] == MASK


def test_a_reason_that_is_cut_short_keeps_no_start_of_a_long_secret(stackroll):
    process = {"type": "Local::Process", "properties": {"command": "true", "cwd": {"get_param": "password"}}}
    source = stackroll.write("app.json", json.dumps(hot({"process": process}, parameters=PARAMETERS)))
    said = stackroll("up", "app", "-t", source, "-p", f"password={MARKER * 400}", code=1).stderr
    assert f"'{MASK}'" in said
    assert MARKER not in said


def test_a_workers_log_and_a_reason_keep_no_part_of_a_secret_from_elsewhere(stackroll):
    def template(**more):
        keys = group(1, {"type": "OS::Heat::RandomString"})
        return stackroll.write(
            "app.json", json.dumps(hot({"keys": keys} | more, outputs=outputs(keys=attr("keys", "refs"))))
        )

    stackroll("up", "app", "-t", template())
    [key] = stackroll.json("outputs", "app")["keys"]
    (stackroll.folder / "found").write_text(f"{key} {key}".ljust(REASON_BYTES + 10, "."))
    fails = {"type": "Local::Command", "properties": {"create": "cat found; exit 1"}}
    debug = {"STACKROLL_LOG_LEVEL": "debug"}
    said = stackroll("up", "app", "-t", template(fails=fails), env=debug, code=1).stderr
    assert "task failed" in said
    assert f"[10 bytes left out] {MASK} {MASK}..." in said
    assert key[-8:] not in said
