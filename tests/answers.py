"""Holds every answer that a test gets from a server in its own process against the OpenAPI description."""

import json
import re
from dataclasses import dataclass
from functools import cache
from unittest.mock import MagicMock

import jsonschema_rs
from starlette.datastructures import Headers

from longthread import Settings
from longthread.records.base import storable
from longthread.server.app import create_app
from longthread.server.monitoring import Observe


@dataclass
class Answer:
    method: str
    path: str
    status: int
    media_type: str
    body: bytes


given = []


class Recording(Observe):
    """Stands in for the app's outermost layer that can answer, and adds each whole answer to `given`."""

    async def __call__(self, scope, receive, send):
        start, pieces = {}, []

        async def sending(message):
            if message["type"] == "http.response.start":
                start.update(message)
            elif message["type"] == "http.response.body":
                pieces.append(message.get("body", b""))
                if not message.get("more_body"):
                    media_type = Headers(raw=start["headers"]).get("content-type", "").partition(";")[0]
                    given.append(Answer(scope["method"], scope["path"], start["status"], media_type, b"".join(pieces)))
            await send(message)

        await super().__call__(scope, receive, sending)


def faults_of(answer):
    """How an answer departs from the description. What the proxy relays is the upstream's, and has no faults."""
    for path, methods in description()["paths"].items():
        operation = methods.get(answer.method.lower())
        if operation and "proxy" not in operation.get("tags", ()) and _pattern(path).fullmatch(answer.path):
            faults = _faults(operation["responses"], answer)
            return [f"{answer.method} {path} {answer.status}: {fault[:300]}" for fault in faults]
    return []


@cache
def description():
    return create_app(MagicMock(_core=MagicMock(settings=Settings()))).openapi()


def _faults(responses, answer):
    described = responses.get(str(answer.status)) or responses.get(f"{answer.status // 100}XX")
    if described is None:
        return ["this status is not described"]
    if answer.media_type not in described["content"]:
        return [f"{answer.media_type!r} is not described"]
    if answer.media_type != "application/json":
        return []
    body = json.loads(answer.body)
    if b"\\ud" in answer.body:  # the validator cannot read a lone surrogate
        body = json.loads(storable(json.dumps(body, ensure_ascii=False)))
    validator = _validator(json.dumps(described["content"][answer.media_type]["schema"]))
    return [f"at {error.instance_path}: {error.message}" for error in validator.iter_errors(body)]


@cache
def _pattern(path):
    return re.compile(re.sub(r"\{\w+\}", "[^/]+", path))


@cache
def _validator(schema):
    whole = {**json.loads(schema), "components": description()["components"]}
    return jsonschema_rs.Draft202012Validator(whole, validate_formats=True)
