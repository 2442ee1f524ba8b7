"""Lets an id in a URL hold any character, a slash (as %2F) included."""

import re
from typing import Annotated
from urllib.parse import unquote

from fastapi import Path
from pydantic import AfterValidator
from starlette.types import ASGIApp, Receive, Scope, Send

_BELOW_USER = re.compile("/v1/users/([^/]+)(.*)", re.DOTALL)


class RouteOnRawPath:
    """Routers decode a path before they split it, which would cut "a%2Fb" in two. `PathId` decodes afterwards."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope.get("raw_path"):
            scope = {**scope, "path": scope["raw_path"].partition(b"?")[0].decode(errors="replace")}
        await self._app(scope, receive, send)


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
