"""Serves the page's files. They hold no data, so they need no key."""

import functools
from pathlib import Path

from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse

from longthread.errors import NotFoundError

router = APIRouter(include_in_schema=False)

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


@functools.cache
def _files() -> dict[str, Path]:
    """A request only picks from these, so no part of it ever becomes a path."""
    return {file.relative_to(_FOLDER).as_posix(): file for file in _FOLDER.rglob("*") if file.suffix in _TYPES}


@router.get("/ui")
def get_page() -> Response:
    return Response((_FOLDER / "index.html").read_bytes(), media_type="text/html", headers=_HEADERS)


@router.get("/ui/{name:path}")
def get_file(name: str) -> Response:
    if not name:
        return RedirectResponse("../ui")  # the page's links are relative, so that it works under a proxy's prefix
    if (file := _files().get(name)) is None:
        raise NotFoundError("There is no such file. The inspector is at /ui.")
    return Response(file.read_bytes(), media_type=_TYPES[file.suffix], headers=_HEADERS)
