"""stackroll as users run it: real processes with default settings, each time on an empty store."""

import argparse
import os
import random
import re
import select
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.support import services
from tests.support.commands import Stackroll


class Cost(NamedTuple):
    seconds: float
    mebibytes: float = 0


def parser_for(description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    return parser


def print_row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_heading(*cells, words=1):
    """The first `words` columns are of text, and the rest of figures."""
    print()
    print_row(*cells)
    print(f"|{'---|' * words}{'--:|' * (len(cells) - words)}")


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


@contextmanager
def embedded():
    with tempfile.TemporaryDirectory() as folder, Stackroll(Path(folder)) as command:
        # An installed program has its bytecode, and so must a checkout that stands in for one.
        command.env.pop("PYTHONDONTWRITEBYTECODE", None)
        yield command


@contextmanager
def one_server():
    """`.server` is the process."""
    with embedded() as command:
        command.server = command.serve("--no-auth", "--allow-local")
        yield command


@contextmanager
def cluster(coordinators=1, workers=1):
    """`.server` is the first of `.servers`."""
    with ExitStack() as stack:
        database = stack.enter_context(services.new_database(stack.enter_context(services.any_postgres())))
        broker = stack.enter_context(services.any_rabbit_vhost())
        command = stack.enter_context(embedded())
        command.env |= {"STACKROLL_DATABASE": database, "STACKROLL_BROKER": broker}
        command.servers = [command.serve("--no-auth", "--no-workers") for _ in range(coordinators)]
        command.workers = [command.worker("--allow-local") for _ in range(workers)]
        command.server, command.broker = command.servers[0], broker
        yield command


def whole_process(command, *arguments, env=None):
    """What a command costs from its start to its exit, and what it printed."""
    began = time.perf_counter()
    process = command.start(*arguments, env=env)
    peak = 0  # Sampled, since what `wait4` reports includes the memory of this process.
    with os.fdopen(os.pidfd_open(process.pid)) as ended:
        while not select.select([ended], [], [], 0.01)[0]:
            peak = max(peak, peak_mebibytes(process))
    cost, printed = Cost(time.perf_counter() - began, peak), process.log.read_text()
    assert process.wait() == 0, printed[-2000:]
    return cost, printed


def peak_mebibytes(process):
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0  # It has just ended.
