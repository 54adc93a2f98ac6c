"""Stands in for a service manager, so that the example needs no privileges.

`service.py stop` ends the tier in this folder, and `service.py PORT` succeeds if it is healthy.
"""

import fcntl
import os
import signal
import sys
from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

HERE = Path(__file__).absolute().parent


def get(address, path="/", headers=None):
    with closing(HTTPConnection(address, timeout=30)) as connection:
        connection.request("GET", path, headers=headers or {})
        reply = connection.getresponse()
        return reply.status, reply.read().decode()


def stop():
    """Gives the lock, which a running tier holds."""
    lock = (HERE / "lock").open("a")
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.kill(int((HERE / "pid").read_text()), signal.SIGTERM)
        fcntl.flock(lock, fcntl.LOCK_EX)
    return lock


def serve(answer):
    """Take the running copy's place and port, print that port, and go on in the background."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, text = (200, "") if self.path == "/health" else answer(self)
            self.send_response(status)
            self.send_header("Content-Length", str(len(text.encode())))
            self.end_headers()
            self.wfile.write(text.encode())

    with stop(), (HERE / "log").open("a") as log:
        kept = HERE / "port"
        server = ThreadingHTTPServer(
            (os.environ["LISTEN"], int(kept.read_text()) if kept.exists() else 0), Handler
        )
        kept.write_text(str(server.server_port))
        if pid := os.fork():
            (HERE / "pid").write_text(str(pid))
            print(server.server_port)
            return
        os.setsid()
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
        server.serve_forever()


if __name__ == "__main__":
    if sys.argv[1] == "stop":
        stop().close()
    else:
        sys.exit(get(f"127.0.0.1:{sys.argv[1]}", "/health")[0] != 200)
