"""A web hook on loopback."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Listener(ThreadingHTTPServer):
    """Where alerts go. It answers with the statuses in `answers`, and after those with 200."""

    def __init__(self):
        self.received, self.answers, self.answering = [], [], threading.Event()
        self.answering.set()
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"json://127.0.0.1:{self.server_port}/hook/s3cr3t-t0ken"

    def titles(self):
        return [each["title"] for each in self.received]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.answers.pop(0) if self.server.answers else 200
        self.server.received += [message] * (status == 200)
        self.server.answering.wait()
        with suppress(OSError):  # the sender may have been killed
            self.send_response(status)
            self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def listener(monkeypatch):
    with Listener() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        monkeypatch.setenv("ALERT_URL", server.url)
        yield server
        server.answering.set()
        server.shutdown()
