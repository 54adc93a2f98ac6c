"""The ansible tool, with the real ansible-playbook, and a tool from a plug-in."""

import json
import re

import pytest

from stackroll_workers.software import tools
from tests.support.commands import ROOT

PLAYBOOK = """
- hosts: all
  gather_facts: false
  tasks:
    - copy:
        dest: "{{ heat_outputs_path }}.seen"
        content: "{{ [given, deploy_action, lookup('env', 'HOME')] | to_json }}"
    - fail: {msg: "no luck with {{ given.password }}"}
      tags: [doomed]
"""
GIVEN = {
    "password": "hunter2",
    "jinja": ["{{ 6 * 7 }}", "{% raw %}", "{a: 1}", "{# gone #}\nnext line\n", '{"a": "{{ 1 }}"}'],
    "scalars": ["8", 8, "true", True, None, "0o7", "1e3", "é"],
}


@pytest.mark.slow
async def test_a_playbook_runs_on_its_server_with_its_inputs_as_data(remote):
    options = {"skip_tags": "doomed"}
    attributes = await remote.create(
        PLAYBOOK, tool="ansible", inputs={"given": GIVEN}, outputs=["seen"], options=options
    )
    assert json.loads(attributes["seen"]) == [GIVEN, "CREATE", str(remote.home)]
    assert list(remote.records.glob("*/files")) == []


@pytest.mark.slow
async def test_a_failed_task_is_in_the_reason(remote):
    error = await remote.failure(PLAYBOOK, tool="ansible", inputs={"given": GIVEN})
    assert str(error).startswith("the create script exited with code 2: ")
    assert "no luck with hunter2" in str(error)


@pytest.mark.slow
async def test_a_play_for_other_hosts_fails(remote):
    error = await remote.failure("- {hosts: web, tasks: [ping: {}]}", tool="ansible")
    assert "Could not match supplied host pattern" in str(error)


async def test_a_plug_in_is_found_by_its_entry_point(local, tmp_path, monkeypatch):
    page = (ROOT / "docs/plugins.md").read_text().partition("## Tools")[2]
    (tmp_path / "awk_tool.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    (package := tmp_path / "awk_tool-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: awk-tool\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[stackroll.tools]\nawk = awk_tool:Awk\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(tools, "_plug_ins", tools._plug_ins.__wrapped__)
    attributes = await local.create('BEGIN { print ENVIRON["who"] }', tool="awk", inputs={"who": "me"})
    assert attributes["stdout"] == "me"
    with pytest.raises(ValueError, match="no tool 'sed'; there are script, ansible, awk"):
        tools.find_tool("sed")
