"""Has HAProxy read its configuration again, and waits until the old worker has finished its requests."""

import socket
import sys
import time


def ask(command):
    """Gives nothing while the master is starting over."""
    try:
        with socket.socket(socket.AF_UNIX) as master:
            master.settimeout(30)
            master.connect("master.sock")
            master.sendall(f"{command}\n".encode())
            master.shutdown(socket.SHUT_WR)
            return master.makefile().read()
    except OSError:
        return ""


def workers_other_than(old):
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        rows = [line.split() for line in ask("show proc").splitlines()]
        workers = {row[0] for row in rows if row[1:2] == ["worker"]}
        if workers and workers.isdisjoint(old):
            return workers
        time.sleep(0.02)
    sys.exit("HAProxy did not take the new configuration; its log has the reason")


old = workers_other_than(())
ask("reload")
workers_other_than(old)
