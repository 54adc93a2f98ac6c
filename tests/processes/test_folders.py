"""An embedded command that is typed in another folder than the stack's `up`."""

import signal

import pytest

from tests.support.waiting import wait_until

SITE = """
    heat_template_version: 2027-01-01
    parameters: {release: {type: string}}
    resources:
      page: {type: Local::File, properties: {path: {get_param: release}}}
    policies:
      roll:
        type: rollout
        targets: [page]
        gates:
          sign_off: {when: before_batch}
          probe: {when: after_batch, run: [./probe.sh]}
"""


@pytest.mark.slow
def test_approve_carries_on_where_up_began(stackroll):
    project, up = stackroll.folder, ("up", "site", "-t", stackroll.write("site.yaml", SITE), "--yes")
    stackroll.write("probe.sh", "#!/bin/sh\n").chmod(0o755)
    stackroll(*up, "-p", "release=v1")
    waiting = stackroll.start(*up, "-p", "release=v2")
    wait_until(lambda: "stackroll approve" in waiting.log.read_text())
    waiting.send_signal(signal.SIGINT)
    waiting.wait()

    stackroll.folder = project / "elsewhere"
    stackroll.folder.mkdir()
    stackroll("approve", stackroll.json("gates")[0]["gate"])
    assert [path.relative_to(project).as_posix() for path in project.rglob("v?")] == ["v2"]
