"""The route that imports an uploaded file."""

import tempfile
from typing import IO, Annotated

from fastapi import APIRouter, Query, Request
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from longthread.client.operation import USER
from longthread.errors import InvalidInputError, UnavailableError
from longthread.records.base import Identifier, check_id
from longthread.records.imports import ImportOptions, ImportReport
from longthread.server.paths import PathId
from longthread.server.replies import Json, Library

router = APIRouter(tags=["inspector"])

_BINARY = "application/octet-stream"
_BODY = {"requestBody": {"required": True, "content": {_BINARY: {"schema": {"type": "string", "format": "binary"}}}}}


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
