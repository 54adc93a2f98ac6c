"""What people get wrong on their first day, and what they are then told to do."""

import httpx
import pytest

NEEDS_A_VALUE = "heat_template_version: 2027-01-01\nparameters: {release: {type: string}}\n"


@pytest.mark.parametrize(
    ("line", "env", "advice"),
    [
        ("up app -t app.yaml", {}, "-p release=VALUE"),
        ("up app -t policy.yaml", {}, "give it with -e"),
        ("apply app -t app.yaml", {}, "Did you mean 'up'?"),
        ("plan app -t app.yaml -p release=1 --export no/app.yaml", {}, "cannot write no/app.yaml"),
        ("approve app", {}, "`stackroll gates`"),
        ("serve --allow-hook-host http://127.0.0.1:9000/", {}, "not as a URL"),
        ("list", {"STACKROLL_KEY": "a password"}, "stackroll admin new-key"),
        ("admin backup monday.db", {}, "there is no store at"),
    ],
)
def test_a_refusal_says_what_to_do(stackroll, line, env, advice):
    stackroll.write("app.yaml", NEEDS_A_VALUE)
    stackroll.write("policy.yaml", "policies: {}\n")
    assert advice in stackroll(*line.split(), env=env, code=2).stderr


def test_a_missing_token_names_its_variable(remote):
    assert "STACKROLL_TOKEN" in remote("list", env={"STACKROLL_TOKEN": ""}, code=2).stderr


def test_a_command_that_cannot_go_to_the_server_says_which_store_it_used(remote):
    for line in ("token create --role reader", "admin backup monday.db"):
        assert (
            f"ignores STACKROLL_URL, and works on the store in {remote.home}" in remote(*line.split()).stderr
        )


def test_the_servers_root_leads_to_the_dashboard(server):
    page = httpx.get(server.url, follow_redirects=True, trust_env=False, timeout=60)
    assert (page.status_code, page.url.path) == (200, "/ui/")


async def test_a_schedule_in_a_job_is_in_seconds(http):
    reply = await http.post("/jobs", json={"action": "check", "stack": "app", "every": "10m"})
    [problem] = reply.json()["diagnostics"]
    assert "a number of seconds" in problem["message"]


@pytest.mark.slow
def test_a_worker_that_was_given_no_key_says_so(stackroll, broker_url):
    worker = stackroll.worker(env={"STACKROLL_BROKER": broker_url, "STACKROLL_KEY": ""})
    assert "STACKROLL_KEY is not set" in worker.log.read_text()


def test_a_schedule_may_be_in_plain_seconds_and_zero_ends_it(stackroll):
    stackroll("up", "app", "-t", stackroll.write("app.yaml", NEEDS_A_VALUE), "-p", "release=1")
    assert "every 10m" in stackroll("check", "app", "--every", "600").stderr
    assert "no longer checked" in stackroll("check", "app", "--every", "0s").stderr
