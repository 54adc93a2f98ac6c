"""A scraper's view of `/metrics`, and a receiver of OTLP."""

import threading
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families


class Scrape:
    def __init__(self, text):
        self.text = text.decode() if isinstance(text, bytes) else text
        self.families = list(text_string_to_metric_families(self.text))

    def __call__(self, name, **labels):
        """The sum of the series that have these labels."""
        samples = (sample for family in self.families for sample in family.samples)
        return sum(
            s.value for s in samples if s.name == f"stackroll_{name}" and labels.items() <= s.labels.items()
        )


def scrape(url, token=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    answer = httpx.get(f"{url}/metrics", headers=headers, trust_env=False, timeout=60)
    return Scrape(answer.raise_for_status().text)


@dataclass
class Span:
    service: str
    name: str
    trace: str
    id: str
    parent: str
    attributes: dict
    error: str | None


@contextmanager
def receiving():
    """On loopback. `.spans` were sent to /v1/traces, and `.others` are the headers of other posts."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            if is_export := self.path == "/v1/traces":
                server.raw += body
                server.spans += list(_spans(ExportTraceServiceRequest.FromString(body)))
            else:
                server.others.append(self.headers)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"" if is_export else b'{"verdict": "approve"}')

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.spans, server.others, server.raw = (
            f"http://127.0.0.1:{server.server_port}",
            [],
            [],
            b"",
        )
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def _spans(request):
    def plain(attributes):
        return {item.key: getattr(item.value, item.value.WhichOneof("value")) for item in attributes}

    for group in request.resource_spans:
        service = plain(group.resource.attributes)["service.name"]
        for span in (span for scope in group.scope_spans for span in scope.spans):
            ids = (span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex())
            error = span.status.message if span.status.code == span.status.STATUS_CODE_ERROR else None
            yield Span(service, span.name, *ids, plain(span.attributes), error)
