"""Fakes that keep unit tests quick, or inject faults."""

import json
import threading
import time
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np

from longthread import UnavailableError
from longthread.language.terms import terms
from longthread.models.embedding import unit


class FakeEmbedder:
    """A hashed bag of terms. Set `error` to make it fail."""

    def __init__(self, name="fake", width=256):
        self.name = name
        self.width = width
        self.error = None
        self.seen = []

    def go_down(self):
        self.error = UnavailableError("The fake embedder is down.")

    def embed(self, texts, *, query=False):
        if self.error:
            raise self.error
        vectors = np.zeros((len(texts), self.width), np.float32)
        for row, text in zip(vectors, texts, strict=True):
            for term in terms(text) or [text]:
                code = zlib.crc32(term.encode(errors="replace"))
                row[code % self.width] += 1 if code & 1 << 20 else -1
        if not query:
            self.seen += texts
        return unit(vectors)


class FakeLlm:
    """An OpenAI-compatible endpoint on loopback.

    `reply(request)` returns the answer's text, or an HTTP status, or bytes to send as the whole body, or a status
    and a body. `headers` go with every answer.
    """

    def __init__(self, reply=lambda request: "", delay=0):
        self.reply = reply
        self.delay = delay
        self.requests = []
        self.headers = {}
        fake = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                fake.requests.append(request)
                time.sleep(fake.delay)
                answer = fake.reply(request)
                status, answer = answer if isinstance(answer, tuple) else (200, answer)
                body = answer if isinstance(answer, bytes) else b"{}"
                if isinstance(answer, str):
                    body = json.dumps({"choices": [{"message": {"role": "assistant", "content": answer}}]}).encode()
                self.send_response(answer if isinstance(answer, int) else status)
                for name, value in {"Content-Length": str(len(body)), **fake.headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *arguments: None  # a client that timed out and hung up
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()
