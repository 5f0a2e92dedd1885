"""An OpenAI-compatible server on loopback that answers from a script.

    with ScriptedServer([Failure(429, "Slow down"), "a reply"]) as server:
        ...  # ask server.url, then look at server.bodies

The last step repeats. A script may also be a function from a request's body to a step.
"""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


@dataclass
class Say:
    """A reply, in the form that the request asks for."""

    content: str
    reasoning: str | None = None
    finish_reason: str = "stop"
    usage: dict | None = field(
        default_factory=lambda: {"prompt_tokens": 100, "completion_tokens": 20}
    )
    fingerprint: str | None = None

    def body(self):
        message = {"role": "assistant", "content": self.content, "reasoning": self.reasoning}
        choice = {"index": 0, "message": message, "finish_reason": self.finish_reason}
        return self._envelope([choice], usage=self.usage)

    def chunks(self, with_usage):
        middle = len(self.content) // 2
        yield self._envelope([])
        yield chunk(reasoning=self.reasoning)
        yield chunk(content=self.content[:middle])
        yield chunk(content=self.content[middle:])
        yield chunk(finish_reason=self.finish_reason)
        if with_usage:
            yield self._envelope([], usage=self.usage)
        yield "data: [DONE]"

    def _envelope(self, choices, **more):
        fields = {"model": "scripted", "system_fingerprint": self.fingerprint}
        return {**fields, "choices": choices, **more}


@dataclass
class Failure:
    status: int
    message: str = "Something went wrong"
    code: str | None = None
    headers: dict = field(default_factory=dict)

    def body(self):
        return {"error": {"message": self.message, "code": self.code}}


@dataclass
class Raw:
    """A body as it is given: text, or else JSON."""

    payload: object
    status: int = 200


@dataclass
class Events:
    """A stream as it is given: a dict is an event's data, and a string is a line."""

    events: list


@dataclass
class Hang:
    """After these events, only keep-alives, until the client leaves."""

    events: list = field(default_factory=list)


class Received(NamedTuple):
    path: str
    headers: dict
    body: dict


def chunk(finish_reason=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


def batch_result(custom_id, step):
    """A line of a batch's results file, for a string, a `Say` or a `Failure`."""
    step = Say(step) if isinstance(step, str) else step
    status = step.status if isinstance(step, Failure) else 200
    response = {"status_code": status, "body": step.body()}
    return {"custom_id": custom_id, "response": response, "error": None}


class ScriptedServer:
    def __init__(self, script, models=None):
        """`models` is the step for `GET /models`, which is not found by default."""
        self.models = models or Failure(404)
        self.received = []
        self.hanging = threading.Event()
        self.client_left = threading.Event()
        self.closing = threading.Event()
        self._script = script
        self._lock = threading.Lock()
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"

    @property
    def bodies(self):
        return [request.body for request in self.received]

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._http.shutdown()
        self._http.server_close()

    def step_for(self, request):
        with self._lock:
            self.received.append(request)
            count = len(self.received)
        if callable(self._script):
            return self._script(request.body)
        return self._script[min(count, len(self._script)) - 1]


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._play(self.server.owner.models, {})

    def do_POST(self):
        owner = self.server.owner
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        step = owner.step_for(Received(self.path, headers, body))
        try:
            self._play(Say(step) if isinstance(step, str) else step, body)
        except ConnectionError:
            owner.client_left.set()

    def _play(self, step, body):
        match step:
            case Say() if body.get("stream"):
                self._stream(step.chunks(with_usage="stream_options" in body))
            case Say():
                self._send(200, step.body())
            case Failure():
                self._send(step.status, step.body(), step.headers)
            case Raw():
                self._send(step.status, step.payload)
            case Events():
                self._stream(step.events)
            case Hang():
                self._stream(step.events)
                self.server.owner.hanging.set()
                while not self.server.owner.closing.wait(0.02):
                    self.wfile.write(b": still working\n\n")

    def _send(self, status, payload, headers=None):
        is_text = isinstance(payload, str)
        data = (payload if is_text else json.dumps(payload)).encode()
        kind = "text/html" if is_text else "application/json"
        self._begin(status, {"Content-Type": kind, "Content-Length": len(data), **(headers or {})})
        self.wfile.write(data)

    def _stream(self, events):
        self._begin(200, {"Content-Type": "text/event-stream"})
        for event in events:
            line = event if isinstance(event, str) else f"data: {json.dumps(event)}"
            self.wfile.write(f"{line}\n\n".encode())

    def _begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *_):
        pass
