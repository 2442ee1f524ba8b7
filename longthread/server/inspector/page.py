"""Serves the page's files, which hold no data and so need no key, and imports the files that are dropped on it."""

import tempfile
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from starlette.concurrency import run_in_threadpool
from starlette.staticfiles import StaticFiles

from longthread.client.operation import USER
from longthread.errors import UnavailableError, refusal
from longthread.records.base import Identifier, check_id
from longthread.records.imports import ImportOptions, ImportReport
from longthread.server.replies import Json, Library, PathId

files = StaticFiles(directory=Path(__file__).with_name("static"))
router = APIRouter(tags=["inspector"])

# With no trusted-types policy allowed, the browser refuses to parse any string as markup.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)
_BINARY = "application/octet-stream"
_BODY = {"requestBody": {"required": True, "content": {_BINARY: {"schema": {"type": "string", "format": "binary"}}}}}


@router.get("/ui", include_in_schema=False)
def get_page() -> Response:
    headers = {"Content-Security-Policy": _POLICY, "Referrer-Policy": "no-referrer"}
    return HTMLResponse(Path(__file__).with_name("index.html").read_bytes(), headers=headers)


@router.get("/ui/", include_in_schema=False)
def redirect() -> Response:
    return RedirectResponse("../ui")  # The page's links are relative, so that it works under a proxy's prefix.


class Upload(ImportOptions):
    name: Identifier
    """The file's name, which the report uses, and which titles a conversation that has no title."""


@router.post(f"{USER}/imports", response_model=ImportReport, openapi_extra=_BODY)
async def import_file(memory: Library, user_id: PathId, upload: Annotated[Upload, Query()], request: Request) -> Json:
    """Import the body: any file that `longthread ingest` reads. Answers once it is stored; indexing follows."""
    check_id(user_id, "user_id")
    # Another site's page can post a form or plain text to this server unasked, but not this type.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != _BINARY:
        raise refusal("Content-Type", f"send the file itself as the body, as {_BINARY}")
    options = upload.model_dump(exclude={"name"})
    try:
        with tempfile.TemporaryFile() as file:
            async for piece in request.stream():
                await run_in_threadpool(file.write, piece)
            file.seek(0)
            return Json(await run_in_threadpool(memory.ingest, user_id, [(upload.name, file)], **options))
    except OSError as error:
        cause = f"The upload cannot be kept in the temporary folder ({error.strerror}). Free some space or set TMPDIR."
        raise UnavailableError(cause) from None
