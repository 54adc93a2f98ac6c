import os
import signal
from dataclasses import dataclass
from pathlib import Path

import pytest

from stackroll_workers.resource_type import PermanentError
from stackroll_workers.software.model import InstanceProperties
from tests.support.attempts import attempt_at
from tests.support.waiting import eventually

# It gives up by itself, should its test fail before it lets it go.
HELD = """
echo ran >> log
for i in $(seq 3000); do [ -e go ] && break; sleep 0.02; done
echo finished >> log
printf done > "$heat_outputs_path.result"
"""


@dataclass
class Target:
    """A server, and a worker's type that reaches it."""

    kind: object
    connect: str
    home: Path
    folder: Path
    records: Path
    server: object = None

    def prepare(self, config, number=1, verb="create", task=None, **software):
        want = InstanceProperties(config=config, server="server-1", connect=self.connect, **software)
        return attempt_at(self.folder, number, verb, properties=want.model_dump(), **task or {}), want

    async def create(self, config, number=1, **software):
        return (await self.kind.create(*self.prepare(config, number, **software))).attributes

    async def failure(self, config, number=1, **software):
        with pytest.raises(PermanentError) as caught:
            await self.create(config, number, **software)
        return caught.value

    @property
    def log(self):
        return (self.home / "log").read_text().split() if (self.home / "log").exists() else []

    async def has_begun(self):
        await eventually(lambda: self.log, "the script to begin")

    def let_go(self):
        (self.home / "go").touch()

    def kill_run(self):
        os.killpg(int(next(self.records.glob("*.0/started")).read_text()), signal.SIGKILL)
