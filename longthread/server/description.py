"""Completes the OpenAPI description that FastAPI derives from the routes, so that a generated client is right."""

from functools import cache
from typing import Any

from fastapi import FastAPI

from longthread.records.base import to_json
from longthread.server.guard import OPEN
from longthread.server.replies import ERRORS

_Part = dict[str, Any]

_ERROR = {"application/json": {"schema": {"$ref": "#/components/schemas/ErrorBody"}}}


def describe(app: FastAPI) -> None:
    derive = app.openapi

    @cache
    def completed() -> _Part:
        description = derive()
        # FastAPI does not know of the guard. This gives the docs page its Authorize button.
        description["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        description["security"] = [{"key": []}, {}]
        for path, methods in description["paths"].items():
            if OPEN.fullmatch(path) and "get" in methods:
                methods["get"]["security"] = []
            for operation in methods.values():
                if "proxy" in operation.get("tags", ()):
                    operation["responses"] = _relayed_answers()
                for status in operation["responses"].keys() & ERRORS.keys():  # JSON, whatever the route's own type
                    operation["responses"][status]["content"] = _ERROR
        for schema in description["components"]["schemas"].values():
            _put_defaults_in_words(schema)
        return description

    app.openapi = completed  # type: ignore[method-assign]


def _relayed_answers() -> _Part:
    return {
        "200": {
            "description": "The upstream's answer, in its own protocol: as events, if the request asks for a stream.",
            "content": {
                "application/json": {"schema": {"type": "object", "additionalProperties": True}},
                "text/event-stream": {"schema": {"type": "string"}},
            },
        },
        "default": {
            "description": "An error in the protocol's shape, or the upstream's own answer as it came.",
            "content": {"*/*": {}},
        },
    }


def _put_defaults_in_words(schema: _Part) -> None:
    """Generators make a field with a `default` compulsory, or send it unasked, which would empty a patch's lists."""
    for name, field in schema.get("properties", {}).items():
        default = field.pop("default", None)
        if name not in schema.get("required", ()) and default not in (None, [], {}):
            field["description"] = f"{field.get('description', '')} Default: `{to_json(default)}`.".lstrip()
