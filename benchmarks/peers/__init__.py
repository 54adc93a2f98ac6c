"""The same empty work on other engines, each installed apart under the temporary folder.

A case is PEER/SHAPE/N[/OPTION=VALUE...]. Each task adds one to its input, and each run checks the results.
The shapes are `wide` (independent tasks), `chain`, and `many` (N chains of five, submitted together).
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

HERE = Path(__file__).parent
HOME = Path(tempfile.gettempdir(), "stackroll-peers")
PROGRAMS = {"tofu": "opentofu=1.11", "temporal": "temporalio-cli=1.7"}


def _call(*command: str | Path, **options) -> None:
    subprocess.run(command, check=True, stdout=sys.stderr, **options)


@cache
def _installed_python() -> Path:
    python = HOME / "venv/bin/python"
    if not python.exists():
        _call(sys.executable, "-m", "venv", HOME / "venv")
    _call(
        python, "-m", "pip", "install", "-q", "--disable-pip-version-check", "-r", HERE / "requirements.txt"
    )
    for program, package in PROGRAMS.items():
        if not (HOME / program / "bin" / program).exists():
            _call("micromamba", "create", "-qy", "-p", HOME / program, "-c", "conda-forge", package)
    return python


def seconds_of(case: str) -> float:
    python = _installed_python()
    path = os.pathsep.join([*(str(HOME / program / "bin") for program in PROGRAMS), os.environ["PATH"]])
    env = os.environ | {"PATH": path, "PYTHONPATH": str(HERE.parents[1])}
    with tempfile.TemporaryDirectory(dir=HOME) as scratch:
        _call(python, "-m", __name__, case, cwd=scratch, env=env, timeout=120)
        return float(Path(scratch, "seconds").read_text())


@contextmanager
def heat() -> Iterator[str]:
    """Gives the URL of its API."""
    from benchmarks.peers import peer_heat

    try:
        peer_heat.up()
        yield f"{peer_heat.ROOT}/v1/admin"
    finally:
        peer_heat.down()
