"""Stand-ins on loopback, for tests in which several processes share a Qdrant server or an embedding model."""

import json
import os
import re
import threading
import warnings
from contextlib import suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import jsonschema
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python
from qdrant_client import QdrantClient, models

from tests.fakes import FakeEmbedder

OPENAPI_FILE = os.environ.get("LONGTHREAD_TEST_QDRANT_OPENAPI") or None


class _Loopback:
    def __init__(self):
        outer = self

        class Handler(BaseHTTPRequestHandler):
            def respond(self):
                sent = self.rfile.read(int(self.headers.get("Content-Length") or 0))
                status, answer = outer.answer(self.command, self.path, self.headers, json.loads(sent) if sent else None)
                body = json.dumps(answer).encode()
                with suppress(OSError):  # the caller was killed, or gave up
                    self.send_response(status)
                    self.send_header("Content-Type", "application/json")
                    self.send_header("Content-Length", str(len(body)))
                    self.end_headers()
                    self.wfile.write(body)

            do_GET = do_PUT = do_POST = do_PATCH = do_DELETE = respond

            def log_message(self, *arguments):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

        self._server = Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()


class FakeEmbeddings(_Loopback):
    """FakeEmbedder as an OpenAI-compatible endpoint. `before(texts, headers)` may block."""

    def __init__(self):
        super().__init__()
        self.embedder = FakeEmbedder()
        self.before = lambda texts, headers: None

    def answer(self, method, path, headers, body):
        self.before(body["input"], headers)
        vectors = self.embedder.embed(body["input"])
        return 200, {"data": [{"index": at, "embedding": vector.tolist()} for at, vector in enumerate(vectors)]}


class QdrantStandIn(_Loopback):
    """Not Qdrant: its HTTP routes over qdrant-client's local mode.

    If LONGTHREAD_TEST_QDRANT_OPENAPI names Qdrant's OpenAPI description, each request is checked against it.
    `before(method, path)` may block, or return a status to fail with.
    """

    def __init__(self, api_key=None):
        super().__init__()
        self.local = QdrantClient(":memory:")
        self.api_key = api_key
        self.before = lambda method, path: None
        self.requests = []
        self.problems = []
        self._lock = threading.Lock()
        self._indexed = {}

    def __exit__(self, *exception):
        super().__exit__(*exception)
        assert self.problems == []

    def answer(self, method, target, headers, body):
        url = urlsplit(target)
        if headers.get("api-key") != self.api_key:
            return 401, {"status": {"error": "Must provide an API key"}}
        if status := self.before(method, url.path):
            return status, {"status": {"error": "an injected fault"}}
        _, _, name, *rest = url.path.split("/")
        route = f"{method} {'/'.join(rest)}".strip()
        with self._lock, warnings.catch_warnings(action="ignore"):
            self.requests.append((route, body))
            try:
                if OPENAPI_FILE:
                    check_request(method, url.path, parse_qs(url.query), body)
                status, result = self._carry_out(route, name, body)
            except Exception as error:
                self.problems.append(f"{route}: {error!r}"[:500])
                status, result = 400, repr(error)
        if status != 200:
            return status, {"status": {"error": result}}
        return 200, {"result": to_jsonable_python(result), "status": "ok", "time": 0}

    def _carry_out(self, route, name, body):
        exists = self.local.collection_exists(name)
        if route == "GET exists":
            return 200, {"exists": exists}
        if route == "DELETE":
            return 200, exists and self.local.delete_collection(name)
        if route == "PUT":
            if exists:
                return 409, f"Collection `{name}` already exists!"
            asked, self._indexed[name] = models.CreateCollection(**body), {}
            return 200, self.local.create_collection(name, asked.vectors, asked.sparse_vectors)
        if not exists:
            return 404, f"Collection `{name}` doesn't exist!"
        if route == "GET":
            return 200, self.local.get_collection(name).model_copy(update={"payload_schema": self._indexed[name]})
        if route == "PATCH":
            return 200, self.local.update_collection(name, metadata=body.get("metadata"))
        if route == "PUT index":
            kind = body["field_schema"]["type"]
            self._indexed[name][body["field_name"]] = models.PayloadIndexInfo(data_type=kind, points=0)
            return 200, {"status": "completed"}
        if route.startswith("PUT vectors/"):
            vector = route.partition("/")[2]
            if vector in self.local.get_collection(name).config.params.vectors:
                return 400, f"Vector `{vector}` already exists"
            config = TypeAdapter(models.VectorNameConfig).validate_python(body)
            return 200, self.local.create_vector_name(name, vector, config)
        return self._on_points(route, name, body)

    def _on_points(self, route, name, body):
        local = self.local
        match route:
            case "PUT points":
                asked = models.PointsList(**body)
                return 200, local.upsert(name, asked.points, update_mode=asked.update_mode)
            case "POST points":
                return 200, local.retrieve(name, body["ids"], body.get("with_payload"), body.get("with_vector"))
            case "PUT points/vectors":
                points = models.UpdateVectors(**body).points
                if len(local.retrieve(name, [point.id for point in points])) < len(points):
                    return 404, "No point with that id found"
                return 200, local.update_vectors(name, points)
            case "POST points/query/batch":
                return 200, local.query_batch_points(name, models.QueryRequestBatch(**body).searches)
            case "POST points/delete":
                return 200, local.delete(name, models.FilterSelector(**body))
            case "POST points/count":
                return 200, local.count(name, models.CountRequest(**body).filter)
            case "POST points/scroll":
                asked = {"with_payload": body.get("with_payload"), "with_vectors": body.get("with_vector")}
                points, after = local.scroll(name, limit=body["limit"], offset=body.get("offset"), **asked)
                return 200, {"points": points, "next_page_offset": after}
        raise NotImplementedError(route)


@cache
def _description():
    return json.loads(Path(OPENAPI_FILE).read_text(), object_hook=_as_strict_json_schema)


def _as_strict_json_schema(node):
    """Qdrant ignores a field that it does not know. Here that is an error, since the field would have no effect."""
    if node.get("type") == "object" and "properties" in node:
        node.setdefault("additionalProperties", False)
    if node.get("nullable") is True:
        if "type" in node:
            node["type"] = [node["type"], "null"]
        elif len(node) == 1:
            return {"type": "null"}
    return node


def check_request(method, path, query, body):
    description = _description()
    templates = [each for each in description["paths"] if re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", each), path)]
    operation = description["paths"][min(templates, key=lambda each: each.count("{"))][method.lower()]
    assert set(query) <= {each["name"] for each in operation.get("parameters", ())}, f"unknown parameter in {query}"
    if body is not None:
        schema = operation["requestBody"]["content"]["application/json"]["schema"]
        jsonschema.Draft4Validator({"allOf": [schema], "components": description["components"]}).validate(body)
