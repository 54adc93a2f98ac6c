"""Starts one server, then a cluster, and plays the conformance cases against each. See .ci/conformance."""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support import services
from tests.support.commands import Stackroll

CASES_AT_ONCE = 32


def play(shared, server, options):
    url = f"{server.url}/v1/conformance"
    runner = [sys.executable, shared / "tools/hot-conformance", "--url", url, "-j", str(CASES_AT_ONCE)]
    passed = subprocess.run([*runner, *options, shared / "conformance"]).returncode == 0
    if not passed:
        print("The end of the server's log:", server.log.read_text()[-4000:], sep="\n", flush=True)
    return passed


def on_sqlite(folder, shared, options):
    with Stackroll(folder) as stackroll:
        return play(shared, stackroll.serve("--no-auth"), options)


def on_cluster(folder, shared, options):
    with (
        services.any_postgres() as postgres,
        services.new_database(postgres) as database,
        services.any_rabbit_vhost() as broker,
        Stackroll(folder) as stackroll,
    ):
        stackroll.env |= {"STACKROLL_DATABASE": database, "STACKROLL_BROKER": broker}
        server = stackroll.serve("--no-auth", "--no-workers")
        stackroll.serve("--no-auth", "--no-workers")
        stackroll.worker()
        stackroll.worker()
        return play(shared, server, options)


def main(shared, *options):
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # So that the servers and the database go too.
    for name in [name for name in os.environ if name.startswith("STACKROLL_")]:
        del os.environ[name]
    results = []
    for title, run in (("SQLite", on_sqlite), ("PostgreSQL and RabbitMQ", on_cluster)):
        print(f"HOT conformance on {title}", flush=True)
        with tempfile.TemporaryDirectory(prefix="stackroll-conformance-") as folder:
            results.append(run(Path(folder), Path(shared).resolve(), options))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
