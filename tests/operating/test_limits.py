"""Each limit, at its default, under a cap on memory and processor time that an unbounded run would pass."""

import json
import resource
import subprocess

import httpx
import pytest

from tests.support.commands import COMMAND
from tests.support.templates import group, hot, outputs

MEMORY_BYTES, CPU_SECONDS = 600 << 20, 20
NONE = {"type": "OS::Heat::None"}


def doubling(function):
    """A value that doubles in each of forty resources."""
    values = {"v0": {"type": "OS::Heat::Value", "properties": {"value": "x" * 1000}}}
    for n in range(1, 41):
        before = {"get_attr": [f"v{n - 1}", "value"]}
        values[f"v{n}"] = {"type": "OS::Heat::Value", "properties": {"value": function(before)}}
    return hot(values)


def aliases():
    levels = "\n".join(f"      a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 30))
    return f"heat_template_version: wallaby\noutputs:\n  o:\n    value:\n      a0: &a0 text\n{levels}"


def fanning_out(levels):
    """Each template uses the next ten times."""
    files = {
        f"t{n}.yaml": hot({f"r{i}": {"type": f"t{n + 1}.yaml"} for i in range(10)}) for n in range(levels)
    }
    return {"t.yaml": hot({"top": {"type": "t0.yaml"}}), f"t{levels}.yaml": hot({"leaf": NONE})} | files


def as_value(value):
    return hot({"v": {"type": "OS::Heat::Value", "properties": {"value": value}}})


HUNDRED = list(range(100))
PAST_A_LIMIT = {
    "one large file": ("max_job_bytes", lambda: "#" * (9 << 20)),
    "many files": (
        "max_job_bytes",
        lambda: (
            {"t.yaml": hot(outputs=outputs(o=[{"get_file": f"{n}"} for n in range(5)]))}
            | {f"{n}": "x" * (2 << 20) for n in range(5)}
        ),
    ),
    "a huge group": ("max_resources", lambda: hot({"g": group(10**9, NONE)})),
    "groups in groups": ("max_resources", lambda: hot({"g": group(1000, group(1000, NONE))})),
    "templates that fan out": ("max_resources", lambda: fanning_out(9)),
    "a template in itself": ("max_nesting", lambda: hot({n: {"type": "t.yaml"} for n in "ab"})),
    "deep values": ("max_value_depth", lambda: "heat_template_version: wallaby\nx: " + "[" * 10**6),
    "aliases": ("max_alias_bytes", aliases),
    "repeat": (
        "limit",
        lambda: as_value({"repeat": {"template": "a", "for_each": dict.fromkeys("abcdef", HUNDRED)}}),
    ),
    "yaql": ("yaql", lambda: as_value({"yaql": {"expression": "range(1000000000).sum()", "data": {}}})),
    "text that doubles": ("limit", lambda: doubling(lambda before: {"list_join": ["", [before, before]]})),
    "a list that doubles": ("limit", lambda: doubling(lambda before: [before, before])),
}


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))


@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_input_past_a_limit_is_stopped_with_the_limits_name(stackroll, case):
    words, make = PAST_A_LIMIT[case]
    made = make()
    for name, content in (made if isinstance(made, dict) and "t.yaml" in made else {"t.yaml": made}).items():
        (stackroll.folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    done = subprocess.run(
        [*COMMAND, "up", "app", "-t", "t.yaml"],
        cwd=stackroll.folder,
        env=stackroll.env,
        preexec_fn=capped,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode in (1, 2), done.stderr[-2000:]
    ending = done.stderr if done.returncode == 2 else "".join(done.stderr.splitlines()[-2:])
    assert words in ending
    assert "Traceback" not in done.stderr


def test_attributes_past_their_limit_fail_the_resource(stackroll):
    command = {"type": "Local::Command", "properties": {"create": "head -c 5000 /dev/zero | tr '\\0' x"}}
    template = stackroll.write("t.json", json.dumps(hot({"c": command})))
    done = stackroll("up", "app", "-t", template, code=1, env={"STACKROLL_MAX_ATTRIBUTE_BYTES": "4000"})
    assert "max_attribute_bytes" in done.stderr


def test_a_server_stops_reading_a_body_at_the_limit(stackroll):
    server = stackroll.serve("--no-auth", env={"STACKROLL_MAX_JOB_BYTES": "1000"})
    for content in (b" " * 3000, iter([b" " * 1500] * 2)):
        reply = httpx.post(f"{server.url}/v1/default/jobs", content=content, trust_env=False, timeout=60)
        assert (reply.status_code, "max_job_bytes" in reply.text) == (413, True)
