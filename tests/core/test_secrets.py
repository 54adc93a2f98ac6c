from pydantic_core import to_json

from stackroll_schemas.values import mask
from tests.support.templates import attr, group, hot, outputs, rollout, thing

MARKER = "s3cr3t-marker"


def template(release):
    dsn = {"str_replace": {"template": "db://P@h", "params": {"P": {"get_param": "password"}}}}
    return hot(
        {
            "dsn": {"type": "OS::Heat::Value", "properties": {"value": dsn}},
            "web": group(1, thing(value=attr("dsn", "value"), image=release)),
        },
        parameters={"password": {"type": "string", "hidden": True}},
        policies=rollout("web", gates={"smoke": {"when": "after_batch"}}),
        outputs=outputs(dsn=attr("web", "value"), hashed={"digest": ["md5", {"get_param": "password"}]}),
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
