import json
import os
import signal

import pytest

from tests.support.waiting import wait_until

# Each script notes its start and its end. Step b waits until the test lets it go.
STEPS = """
    heat_template_version: 2027-01-01
    resources:
      a: {type: Local::Command, properties: {create: "echo a >> started; echo a >> ended"}}
      b:
        type: Local::Command
        depends_on: a
        properties:
          create: "echo b >> started; until [ -e go ]; do sleep 0.02; done; echo b >> ended; echo from-b"
          repeatable: {get_param: repeatable}
      c: {type: Local::Command, depends_on: b, properties: {create: "echo c >> started; echo c >> ended"}}
    parameters:
      repeatable: {type: boolean, default: false}
    outputs:
      said: {value: {get_attr: [b, stdout]}}
"""


def lines(stackroll, name):
    path = stackroll.folder / name
    return path.read_text().split() if path.exists() else []


def half_way(stackroll, *options):
    command = ("up", "app", "-t", stackroll.write("steps.yaml", STEPS), *options)
    process = stackroll.start(*command)
    wait_until(lambda: "b" in lines(stackroll, "started"))
    return command, process


@pytest.mark.parametrize("ends_while_down", [True, False])
def test_after_kill_9_the_same_command_finishes_with_nothing_done_twice(stackroll, ends_while_down):
    command, process = half_way(stackroll)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    assert "interrupted" in stackroll.json("show", "app")["waiting_for"][0]
    if ends_while_down:
        (stackroll.folder / "go").touch()
        wait_until(lambda: "b" in lines(stackroll, "ended"))
    again = stackroll.start(*command)
    if not ends_while_down:
        wait_until(lambda: stackroll.json("show", "app")["waiting_for"] == ["work on b"])
        (stackroll.folder / "go").touch()
    assert again.wait(60) == 0, again.log.read_text()
    assert lines(stackroll, "started") == lines(stackroll, "ended") == ["a", "b", "c"]
    assert stackroll.json("outputs", "app") == {"said": "from-b"}
    assert list(stackroll.home.glob("local/commands/*.1/stdout")) == []


@pytest.mark.parametrize("repeatable", [True, False])
def test_a_script_that_died_too_runs_again_only_if_it_is_repeatable(stackroll, repeatable):
    command, process = half_way(stackroll, "-p", f"repeatable={repeatable}")
    process.kill()
    process.wait()
    stackroll.close()
    (stackroll.folder / "go").touch()
    done = stackroll(*command, code=0 if repeatable else 1)
    assert lines(stackroll, "started") == (["a", "b", "b", "c"] if repeatable else ["a", "b"])
    assert ("outcome is unknown" in done.stderr) != repeatable


def test_ctrl_c_stops_cleanly_and_says_how_to_resume(stackroll):
    command, process = half_way(stackroll)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130
    assert "run the same command again" in process.log.read_text()
    assert "Traceback" not in process.log.read_text()
    (stackroll.folder / "go").touch()
    stackroll(*command)
    assert lines(stackroll, "started") == ["a", "b", "c"]


def test_sigterm_stops_a_command_that_was_started_with_sigint_ignored(stackroll):
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        _, process = half_way(stackroll)
    finally:
        signal.signal(signal.SIGINT, before)
    process.terminate()
    assert process.wait(60) == 130
    assert "run the same command again" in process.log.read_text()
    (stackroll.folder / "go").touch()


def test_the_commands_from_up_to_down(stackroll):
    stackroll.write("app/parts/motd.txt", "hello NAME")
    stackroll.write(
        "app/parts/page.yaml",
        """
        heat_template_version: wallaby
        parameters: {name: {type: string}, path: {type: string}}
        resources:
          file:
            type: Local::File
            properties:
              path: {get_param: path}
              content: {str_replace: {template: {get_file: motd.txt}, params: {NAME: {get_param: name}}}}
        """,
    )
    stackroll.write(
        "env.yaml", "resource_registry: {App::Page: app/parts/page.yaml}\nparameter_defaults: {name: you}"
    )
    stackroll.write(
        "app/main.yaml",
        """
        heat_template_version: wallaby
        parameters: {path: {type: string}}
        resources: {page: {type: App::Page, properties: {path: {get_param: path}}}}
        """,
    )
    source = ("-t", "app/main.yaml", "-e", "env.yaml")
    assert "unknown resource type 'App::Page'" in stackroll("validate", "-t", "app/main.yaml", code=2).stderr
    stackroll("validate", *source)
    done = stackroll("up", "site", *source, "-p", "path=one")
    assert (done.stdout, (stackroll.folder / "one").read_text()) == ("", "hello you")
    assert "page/file  CREATE_COMPLETE" in done.stderr

    assert "replace page/file" in stackroll("up", "site", *source, "-p", "path=two", code=2).stderr
    assert stackroll.json("up", "site", *source, "-p", "path=two", "--yes")["revision"] == 2
    assert [(stack["name"], stack["status"]) for stack in stackroll.json("list")] == [
        ("site", "UPDATE_COMPLETE")
    ]
    assert [resource["path"] for resource in stackroll.json("resources", "site")] == ["page", "page/file"]
    events = [json.loads(line) for line in stackroll("events", "--json").stdout.splitlines()]
    assert (events[0]["type"], events[-1]["type"]) == (
        "stackroll.operation.started",
        "stackroll.operation.completed",
    )

    assert "--yes" in stackroll("down", "site", code=2).stderr
    stackroll("down", "site", "--yes")
    assert not (stackroll.folder / "one").exists()
    assert not (stackroll.folder / "two").exists()
    assert "no stack 'site'" in stackroll("show", "site", code=2).stderr


def test_the_demo_ends_healthy_on_the_good_release_and_leaves_nothing(stackroll):
    scratch = stackroll.folder / "scratch"
    scratch.mkdir()
    report = stackroll.json("demo", env={"TMPDIR": str(scratch)})
    assert [(act["status"], set(act["answers"])) for act in report["releases"]] == [
        ("completed", {"200 v1"}),
        ("completed", {"200 v2"}),
        ("failed", {"200 v2"}),
    ]
    assert (report["left_running"], list(scratch.iterdir()), stackroll.home.exists()) == ([], [], False)


def test_types_describes_a_type_from_its_model(stackroll):
    path = stackroll.json("types", "Local::File")["properties"][0]
    assert (path["name"], path["default"], path["forces_replacement"]) == ("path", "required", True)
    assert "OS::Heat::ResourceGroup" in stackroll("types").stdout
    assert "did you mean 'Local::File'?" in stackroll("types", "Local::file", code=2).stderr
