"""Runs one case in the current folder, and leaves its time in the file `seconds`."""

import importlib
import sys
from pathlib import Path

from benchmarks.peers.case import Case

peer, shape, n, *options = sys.argv[1].split("/")
case = Case(shape, int(n), dict(option.split("=", 1) for option in options))
importlib.import_module(f"benchmarks.peers.peer_{peer}").run(case)
Path("seconds").write_text(str(case.seconds))
