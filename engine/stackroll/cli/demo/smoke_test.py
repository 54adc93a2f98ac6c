"""The demo's hook: a webhook that requests a page from each server in the batch."""

import json
import threading
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from socketserver import TCPServer

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def probe(url: str) -> str:
    """What a server answers, as `200 v1`."""
    try:
        with _DIRECT.open(url, timeout=5) as reply:
            return f"{reply.status} {reply.read().decode()}"
    except urllib.error.HTTPError as error:
        return f"{error.code} {error.read().decode()}"
    except OSError:
        return "down"


class _Hook(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        event = json.loads(self.rfile.read(int(self.headers["content-length"])))
        verdict = {}
        if event["type"] == "stackroll.gate.requested":
            answers = [probe(member["attributes"]["new"]["url"]) for member in event["data"]["members"]]
            healthy = all(answer.startswith("200") for answer in answers)
            verdict = {
                "verdict": "approve" if healthy else "abort",
                "reason": f"GET / gave {', '.join(answers)}",
            }
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(verdict).encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


@contextmanager
def smoke_test_hook() -> Iterator[str]:
    """Gives its URL."""
    with TCPServer(("127.0.0.1", 0), _Hook) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}/"
        finally:
            server.shutdown()
