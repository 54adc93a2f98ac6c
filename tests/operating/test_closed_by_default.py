import json

import httpx

from tests.support.templates import group, hot, rollout, simulated


def gated(**gate):
    return hot(
        {"g": group(1, simulated())}, policies=rollout("g", gates={"x": {"when": "after_batch", **gate}})
    )


def test_a_new_server_lets_nobody_in_and_runs_nothing_of_theirs(stackroll):
    server = stackroll.serve("--allow-hook-host", "127.0.0.1:1")
    assert "stackroll token create" in server.log.read_text()

    def apply(template, token=None):
        job = {"action": "apply", "stack": "app", "template": template, "token": token}
        reply = httpx.post(f"{server.url}/v1/default/jobs", json=job, trust_env=False, timeout=60)
        return reply.status_code, reply.text

    status, text = apply(hot())
    assert (status, "stackroll token create" in text) == (401, True)
    made = stackroll.json("token", "create", "--role", "admin")
    assert made["token"].encode() not in b"".join(
        path.read_bytes() for path in stackroll.home.glob("*.db*") if path.is_file()
    )
    for template, flag in [
        (hot({"c": {"type": "Local::Command", "properties": {"create": "touch ran"}}}), "--allow-local"),
        (gated(run=["touch", "ran"]), "--allow-local"),
        (gated(url="http://127.0.0.1:2/"), "--allow-hook-host"),
    ]:
        status, text = apply(template, made["token"])
        assert (status, flag in text) == (400, True)
    assert not (stackroll.folder / "ran").exists()
    assert apply(gated(url="http://127.0.0.1:1/"), made["token"])[0] == 202
    stackroll("token", "revoke", made["id"])
    assert apply(hot(), made["token"])[0] == 401


def test_a_local_type_that_only_shows_at_run_time_is_not_run_either(stackroll):
    server = stackroll.serve("--no-auth")
    member = {"type": {"get_attr": ["kind", "output"]}, "properties": {"create": "touch ran"}}
    template = hot({"kind": simulated(value="Local::Command"), "g": group(1, member)})
    stackroll.write("t.json", json.dumps(template))
    done = stackroll(
        "up", "app", "-t", "t.json", "--timeout", "1s", env={"STACKROLL_URL": server.url}, code=1
    )
    assert "timeout" in done.stderr
    assert not (stackroll.folder / "ran").exists()


def test_an_open_server_is_only_for_this_machines_own_programs(stackroll):
    assert "not loopback" in stackroll("serve", "--no-auth", "--listen", "0.0.0.0:0", code=2).stderr
    server = stackroll.serve("--no-auth")
    statuses = [
        httpx.get(f"{server.url}/v1/default/stacks", headers=headers, trust_env=False, timeout=60).status_code
        for headers in (
            {},
            {"origin": server.url},
            {"origin": "https://other.example"},
            {"host": "other.example"},
        )
    ]
    assert statuses == [200, 200, 403, 403]
