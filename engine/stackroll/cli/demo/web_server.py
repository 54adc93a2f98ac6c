"""The demo's application. A release called broken starts well, and then fails every real request."""

import os
from http.server import BaseHTTPRequestHandler
from socketserver import TCPServer


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        release = os.environ["RELEASE"]
        self.send_response(500 if "broken" in release and self.path != "/alive" else 200)
        self.end_headers()
        self.wfile.write(release.encode())


if __name__ == "__main__":
    TCPServer.allow_reuse_address = True
    TCPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
