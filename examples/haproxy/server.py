"""The application. It says who it is, and a broken release fails at /checkout."""

import os
import time
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

GROUP, INDEX, RELEASE = (os.environ[name] for name in ("GROUP", "INDEX", "RELEASE"))


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        time.sleep(0.01)  # So that a server which is stopped too early has requests to lose.
        is_broken = self.path == "/checkout" and RELEASE in ("broken", f"broken-{GROUP}")
        body = f"{GROUP}/{INDEX} {RELEASE} {os.getpid()}\n".encode()
        self.send_response(500 if is_broken else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


ThreadingTCPServer.allow_reuse_address = True
ThreadingTCPServer.request_queue_size = 128
ThreadingTCPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
