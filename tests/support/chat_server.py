"""A mock of an OpenAI-compatible server, on loopback."""

import json
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Lock, Thread
from typing import NamedTuple


class Request(NamedTuple):
    index: int
    path: str
    headers: dict
    body: dict

    @property
    def document(self):
        return json.loads(self.body["messages"][-1]["content"])


def build_completion(content, finish_reason="stop", **message):
    choice = {"message": {"content": content, **message}, "finish_reason": finish_reason}
    return 200, {"choices": [choice], "usage": {"prompt_tokens": 50, "completion_tokens": 7}}, {}


def build_answer(answer="match", confidence=0.75, reason="Same name."):
    content = {"reason": reason, "answer": answer, "confidence": confidence}
    return build_completion(json.dumps(content))


def build_error(status, message="Failure.", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return status, {"error": {"message": message}}, {"retry-after-ms": "1"} | headers


class ChatServer(ThreadingHTTPServer):
    """Tests replace `respond`, which returns the status, the JSON or text body, and the headers."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests = []
        self.respond = lambda request: build_answer()
        self.lock = Lock()
        self.closing = Event()

    def block_until_closed(self, request=None):
        self.closing.wait()
        return build_answer()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        with self.server.lock:
            request = Request(len(self.server.requests), self.path, headers, body)
            self.server.requests.append(request)
        status, content, response_headers = self.server.respond(request)
        data = (content if isinstance(content, str) else json.dumps(content)).encode()
        with suppress(ConnectionError):  # after the client's timeout
            self.send_response(status)
            for name, value in {"Content-Length": len(data), **response_headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *arguments):
        pass


@contextmanager
def serve_chat():
    with ChatServer() as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
