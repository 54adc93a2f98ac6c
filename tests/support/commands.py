"""Runs the real `stackroll` command."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from textwrap import dedent

import httpx

from stackroll_schemas.sealing import Keyring
from stackroll_workers.local.supervised import Supervised
from tests.support.waiting import free_port, wait_until

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "stackroll"]


class Stackroll:
    """Commands run in `folder`. Whatever they start is ended on exit."""

    def __init__(self, folder):
        self.folder, self.home = folder, folder / "home"
        self.env = os.environ | {"STACKROLL_HOME": str(self.home), "STACKROLL_KEY": Keyring.new_key()}
        self._started = []

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text), encoding="utf-8")
        return path

    def __call__(self, *arguments, code=0, env=None):
        done = subprocess.run(**self._launch(arguments, env), capture_output=True, text=True, timeout=120)
        assert done.returncode == code, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    def _launch(self, arguments, env):
        return {
            "args": [*COMMAND, *map(str, arguments)],
            "stdin": subprocess.DEVNULL,
            "cwd": self.folder,
            "env": self.env | (env or {}),
        }

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def start(self, *arguments, env=None):
        """In the background. `.log` is the path of its output."""
        log = self.folder / f"process-{len(self._started)}.log"
        with log.open("wb") as output:
            process = subprocess.Popen(
                **self._launch(arguments, env), stdout=output, stderr=output, start_new_session=True
            )
        process.log = log
        self._started.append(process)
        return process

    def serve(self, *arguments, port=None, env=None):
        """A server that is ready. `.url` is its root."""
        port = port or free_port()
        process = self.start("serve", "--listen", f"127.0.0.1:{port}", *arguments, env=env)
        process.url, process.port = f"http://127.0.0.1:{port}", port

        def ready():
            assert process.poll() is None, "the server has ended"
            with suppress(httpx.TransportError):
                return httpx.get(f"{process.url}/healthz", verify=False, trust_env=False).status_code == 200
            return False

        try:
            wait_until(ready, "the server")
        except AssertionError as error:
            error.add_note(process.log.read_text()[-4000:])
            raise
        return process

    def worker(self, *arguments, env=None):
        process = self.start("worker", *arguments, env=env)
        wait_until(lambda: '"working"' in process.log.read_text(), "the worker")
        return process

    def close(self):
        for process in self._started:
            process.kill()
            process.wait()
        end_local_programs(self.home)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


def end_local_programs(home):
    """Those of Local::Process and Local::Command, which outlive the engine on purpose."""
    for record in home.glob("local/*/*/group"):
        with suppress(OSError, ValueError):
            if Supervised(record.parent).running:
                os.killpg(int(record.read_text()), signal.SIGKILL)
