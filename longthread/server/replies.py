"""What every route shares: ids in paths, the caller's store, and how answers and errors go over HTTP."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import Depends, FastAPI, Path, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import AfterValidator
from pydantic_core import PydanticSerializationError
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import Scope

from longthread.core import Core
from longthread.errors import ConflictError, ForbiddenError, InvalidInputError, LongthreadError, NotFoundError, refusal
from longthread.facade.longthread import Longthread
from longthread.proxy.protocols.base import COMPLETIONS, error_body, protocol_of
from longthread.records.base import Record, invalid, to_json
from longthread.records.context import Context
from longthread.server.grants import grant_of

_STATUSES = {InvalidInputError: 422, ForbiddenError: 403, NotFoundError: 404, ConflictError: 409}
_BELOW_USER = re.compile("/v1/users/([^/]+)(.*)", re.DOTALL)


class RefusalError(LongthreadError):
    """An error that only HTTP knows, such as a missing key, a body that is too large, or an unknown route."""

    def __init__(self, status: int, field: str | None, cause: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(f"{field}: {cause}" if field else cause, field=field)
        self.status = status
        self.headers = headers


class Problem(Record):
    message: str
    field: str | None = None
    ids: list[str] = []


class ErrorBody(Record):
    error: Problem


ERRORS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": ErrorBody, "description": "The caller's mistake: the body names the field and the cause."},
    "5XX": {"model": ErrorBody, "description": "503: a store or a model is down, and nothing was written."},
}


class Json(Response):
    """Unlike FastAPI's own encoder, this returns any text as it was sent, lone surrogates included."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        if isinstance(content, Context):
            with suppress(PydanticSerializationError):  # several times quicker, where the text allows it
                return content.__pydantic_serializer__.to_json(content)
        return to_json(content).encode()


async def _memory(request: Request) -> Longthread:
    memory: Longthread = request.app.state.memory
    return memory.for_tenant(grant_of(request.scope).tenant)


async def _core(request: Request) -> Core:
    return (await _memory(request))._core


TenantCore = Annotated[Core, Depends(_core)]
Library = Annotated[Longthread, Depends(_memory)]


def protocol_spoken(scope: Scope) -> str | None:
    """Return None outside the proxy."""
    return protocol_of(scope["path"], anthropic="anthropic-version" in Headers(scope=scope))


def error_reply(scope: Scope, error: LongthreadError) -> Json:
    """Put an error into the shape that the route's clients read."""
    problem = Problem(message=str(error), field=error.field, ids=getattr(error, "ids", []))
    usual = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 503)
    status, headers = (error.status, error.headers) if isinstance(error, RefusalError) else (usual, None)
    if (protocol := protocol_spoken(scope)) is None:
        return Json(ErrorBody(error=problem), status, headers)
    status = 400 if status == 422 and protocol != COMPLETIONS else status
    return Json(error_body(protocol, status, problem.message, field=problem.field), status, headers)


def explain_errors(app: FastAPI) -> None:
    @app.exception_handler(LongthreadError)
    async def ours(request: Request, error: LongthreadError) -> Json:
        return error_reply(request.scope, error)

    @app.exception_handler(RequestValidationError)
    async def malformed(request: Request, error: RequestValidationError) -> Json:
        problems = error.errors()
        if problems[0]["type"] == "json_invalid":
            cause = f"is not valid JSON ({problems[0]['ctx']['error']} at character {problems[0]['loc'][-1]})"
            return await ours(request, refusal("body", cause))
        if tuple(problems[0]["loc"]) == ("body",) and problems[0]["type"] != "value_error":
            cause = "must be a JSON object, sent with Content-Type: application/json"
            return await ours(request, refusal("body", cause))
        return await ours(request, invalid({**each, "loc": each["loc"][1:]} for each in problems))

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Json:
        if error.status_code == 400:
            return await ours(request, RefusalError(400, "body", "must be JSON in UTF-8, with numbers of usual length"))
        advice = ": /docs lists the routes" if error.status_code == 404 else ""
        return await ours(request, RefusalError(error.status_code, None, error.detail + advice, error.headers))


def split_user(path: str) -> tuple[str, str] | None:
    """The user that a raw path is about, and the rest of the path. An id that is not UTF-8 equals no real one."""
    parts = _BELOW_USER.fullmatch(path)
    return (unquote(parts[1], errors="surrogateescape"), parts[2]) if parts else None


def _decoded(segment: str) -> str:
    try:
        return unquote(segment, errors="strict")
    except UnicodeDecodeError:
        raise ValueError("must be percent-encoded UTF-8") from None


PathId = Annotated[str, Path(examples=["ana"]), AfterValidator(_decoded)]
