"""The real `openstack` command."""

import json
import os
import subprocess
from contextlib import contextmanager

from tests.support.venvs import cached_venv

PACKAGES = ["python-openstackclient==10.5.0", "python-heatclient==5.3.0"]
# The command takes a second or two to start, so one process runs them all, each through its own entry point.
DRIVER = """
import contextlib, io, json, sys
from openstackclient.shell import main
for line in sys.stdin:
    output = io.StringIO()
    with contextlib.redirect_stdout(output):
        try:
            code = main(json.loads(line))
        except SystemExit as exit:
            code = exit.code
    print(json.dumps([code, output.getvalue()]), flush=True)
"""


class OpenStack:
    def __init__(self, process, log):
        self._process, self._log = process, log

    def __call__(self, command, code=0):
        print(json.dumps(command.split()), file=self._process.stdin, flush=True)
        answer = self._process.stdout.readline()
        assert answer, self._log.read_text()
        got, output = json.loads(answer)
        assert got == code, f"{command}\n{output}\n{self._log.read_text()[-3000:]}"
        return output

    def json(self, command):
        return json.loads(self(f"{command} -f json"))

    def column(self, command, name):
        return [row[name] for row in self.json(command)]

    def status(self, stack):
        return self.json(f"stack show {stack}")["stack_status"]


@contextmanager
def openstack_client(folder, settings):
    python = cached_venv("openstack", PACKAGES) / "bin/python"
    env = {"PATH": os.environ["PATH"], "HOME": str(folder)} | settings
    log, pipes = folder / "client.log", {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        log.open("w") as errors,
        subprocess.Popen(
            [python, "-c", DRIVER], **pipes, stderr=errors, text=True, cwd=folder, env=env
        ) as process,
    ):
        try:
            yield OpenStack(process, log)
        finally:
            process.kill()
