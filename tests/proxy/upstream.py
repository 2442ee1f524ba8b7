"""A fake model endpoint that is as strict about tool messages as OpenAI's."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def calls(*made):
    """An answer that calls tools, each given as (id, name, arguments)."""
    functions = [(id, {"name": name, "arguments": json.dumps(arguments)}) for id, name, arguments in made]
    return {"content": None, "tool_calls": [{"id": id, "type": "function", "function": f} for id, f in functions]}


def event(delta, finish=None, index=0):
    choice = {"index": index, "delta": delta, "finish_reason": finish}
    chunk = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "fake", "choices": [choice]}
    return f"data: {json.dumps(chunk, ensure_ascii=False)}\n\n".encode()


def is_valid(messages):
    """Each call is answered at once, and each result has its call."""
    waiting = set()
    for message in messages:
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                return False
            waiting.remove(message["tool_call_id"])
        elif waiting:
            return False
        else:
            waiting = {call["id"] for call in message.get("tool_calls") or ()}
    return not waiting


class FakeUpstream:
    """Gives the answers in `script`, and after those a numbered one.

    An answer is text, a message, (status, headers, pieces of the body), or a function of the request that gives one.
    """

    def __init__(self):
        self.script, self.requests, self.headers = [], [], []
        self.paths, self.connections = [], []
        fake = self

        class Handler(BaseHTTPRequestHandler):
            disable_nagle_algorithm = True

            def do_GET(self):
                self.send(200, {}, [json.dumps({"object": "list", "data": [{"id": self.path}]}).encode()])

            def do_POST(self):
                fake.requests.append(request := json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                fake.headers.append(self.headers)
                fake.paths.append(self.path)
                fake.connections.append(self.connection)
                self.send(*fake._answer(request, self.path))

            def send(self, status, headers, pieces):
                self.send_response(status)
                for name, value in {"Content-Type": "application/json", **headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                for piece in pieces:
                    self.wfile.write(piece)

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *arguments: None  # a client that hung up
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    @property
    def prompt(self):
        return self.requests[-1]["messages"]

    def _next(self, request):
        answer = self.script.pop(0) if self.script else f"Answer {len(self.requests)}."
        return answer(request) if callable(answer) else answer

    def _answer(self, request, path):
        if not is_valid(request["messages"]):
            return 400, {}, [b'{"error": {"message": "tool calls and results do not pair up"}}']
        if isinstance(answer := self._next(request), tuple):
            return answer
        message = {"role": "assistant", **({"content": answer} if isinstance(answer, str) else answer)}
        finish = "tool_calls" if "tool_calls" in message else "stop"
        if request.get("stream"):
            return 200, {"Content-Type": "text/event-stream"}, _streamed(message, finish)
        usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
        choice = {"index": 0, "message": message, "finish_reason": finish}
        body = {"id": "c", "object": "chat.completion", "created": 1, "model": request["model"], "usage": usage}
        return 200, {}, [json.dumps(body | {"choices": [choice]}).encode()]

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()


def _streamed(message, finish):
    yield event({"role": "assistant"})
    for character in message["content"] or "":
        yield event({"content": character})
    for index, call in enumerate(message.get("tool_calls", ())):
        yield event({"tool_calls": [{**call, "index": index, "function": {"name": call["function"]["name"]}}]})
        for character in call["function"]["arguments"]:
            yield event({"tool_calls": [{"index": index, "function": {"arguments": character}}]})
    yield event({}, finish)
    yield b"data: [DONE]\n\n"
