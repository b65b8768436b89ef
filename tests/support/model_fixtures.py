"""A stand-in for a hosted model, which enforces OpenAI's contract for Chat Completions."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

KEY, NAME = "made-up-model-key-0123456789", "model-a"
ROLES = {"system", "developer", "user", "assistant"}


def error(status, message, code=None, headers=None):
    return (
        status,
        {"error": {"message": message, "type": "invalid_request_error", "code": code}},
        headers or {},
    )


class ModelServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests = []  # the bodies that were valid
        self.answer, self.finish_reason = lambda body: "NONE", "stop"
        self.failures = []  # each is given once, in place of an answer
        self.environ = {"MODEL_KEY": KEY}

    def settings(self, more=""):
        return f'[model]\nurl = "{self.url}"\nname = "{NAME}"\nkey_env = "MODEL_KEY"\n{more}\n'

    def says(self, text):
        self.answer = lambda body: text

    def reply(self, path, headers, body):
        if path != "/v1/chat/completions":
            return error(404, f"Invalid URL (POST {path})")
        if (offered := headers.get("authorization", "")) != f"Bearer {KEY}":
            return error(
                401, f"Incorrect API key provided: {offered.removeprefix('Bearer ')}", "invalid_api_key"
            )
        if headers.get("content-type") != "application/json":
            return error(400, "We could not parse the JSON body of your request.")
        # As its reasoning models do, it refuses `max_tokens` and `temperature` too.
        if unknown := body.keys() - {"model", "messages", "max_completion_tokens"}:
            return error(400, f"Unsupported parameter: {min(unknown)!r}", "unsupported_parameter")
        if body.get("model") != NAME:
            return error(404, f"The model `{body.get('model')}` does not exist", "model_not_found")
        messages, most = body.get("messages"), body.get("max_completion_tokens", 1)
        if not (messages and all(m["role"] in ROLES and isinstance(m["content"], str) for m in messages)):
            return error(400, "Invalid value for 'messages'")
        if not (isinstance(most, int) and most >= 1):
            return error(400, "Invalid 'max_completion_tokens'")
        self.requests.append(body)
        if self.failures:
            return self.failures.pop(0)
        message = {"role": "assistant", "content": self.answer(body), "refusal": None}
        choice = {"index": 0, "message": message, "finish_reason": self.finish_reason}
        return 200, {"id": "chatcmpl-1", "object": "chat.completion", "model": NAME, "choices": [choice]}, {}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        status, answer, headers = self.server.reply(self.path, self.headers, body)
        data = json.dumps(answer).encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(data),
            **headers,
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def model():
    with ModelServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
