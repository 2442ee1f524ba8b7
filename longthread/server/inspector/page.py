"""Serves the page's files, which hold no data and so need no key, and imports the files that are dropped on it."""

import functools
import tempfile
from pathlib import Path
from typing import IO, Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from longthread.client.operation import USER
from longthread.errors import InvalidInputError, NotFoundError, UnavailableError
from longthread.records.base import Identifier, check_id
from longthread.records.imports import ImportOptions, ImportReport
from longthread.server.replies import Json, Library, PathId

_FOLDER = Path(__file__).with_name("static")
# Not from `mimetypes`, which on some Windows machines calls a script text/plain.
_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
# With no trusted-types policy allowed, the browser refuses to parse any string as markup.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}
router = APIRouter(tags=["inspector"])

_BINARY = "application/octet-stream"
_BODY = {"requestBody": {"required": True, "content": {_BINARY: {"schema": {"type": "string", "format": "binary"}}}}}


@functools.cache
def _files() -> dict[str, Path]:
    """A request only picks from these, so no part of it ever becomes a path."""
    return {file.relative_to(_FOLDER).as_posix(): file for file in _FOLDER.rglob("*") if file.suffix in _TYPES}


@router.get("/ui", include_in_schema=False)
def get_page() -> Response:
    return Response((_FOLDER / "index.html").read_bytes(), media_type="text/html", headers=_HEADERS)


@router.get("/ui/{name:path}", include_in_schema=False)
def get_file(name: str) -> Response:
    if not name:
        return RedirectResponse("../ui")  # the page's links are relative, so that it works under a proxy's prefix
    if (file := _files().get(name)) is None:
        raise NotFoundError("There is no such file. The inspector is at /ui.")
    return Response(file.read_bytes(), media_type=_TYPES[file.suffix], headers=_HEADERS)


class Upload(ImportOptions):
    name: Identifier
    """The file's name, which the report uses, and which titles a conversation that has no title."""


@router.post(f"{USER}/imports", response_model=ImportReport, openapi_extra=_BODY)
async def import_file(memory: Library, user_id: PathId, upload: Annotated[Upload, Query()], request: Request) -> Json:
    """Import the body: any file that `longthread ingest` reads. Answers once it is stored; indexing follows."""
    check_id(user_id, "user_id")
    # Another site's page can post a form or plain text to this server unasked, but not this type.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != _BINARY:
        raise InvalidInputError(f"Content-Type: send the file itself as the body, as {_BINARY}", field="Content-Type")
    options = upload.model_dump(exclude={"name"})
    try:
        with tempfile.TemporaryFile() as file:
            await _receive(request, file)
            return Json(await run_in_threadpool(memory.ingest, user_id, [(upload.name, file)], **options))
    except OSError as error:
        raise UnavailableError(
            f"The upload cannot be kept in the temporary folder ({error.strerror}). Free some space or set TMPDIR."
        ) from None


async def _receive(request: Request, file: IO[bytes]) -> None:
    try:
        async for piece in request.stream():
            await run_in_threadpool(file.write, piece)
    except ClientDisconnect:
        raise InvalidInputError("body: the upload broke off. Nothing was imported.", field="body") from None
    file.seek(0)
