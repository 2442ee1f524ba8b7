"""Routes for whoever runs the server. None waits in line behind the requests for data."""

import asyncio
from typing import Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from longthread.admin.health import Readiness
from longthread.records.base import Record
from longthread.server.replies import Json

router = APIRouter(tags=["operations"])


class Alive(Record):
    status: Literal["ok"] = "ok"


@router.get("/healthz")
async def health() -> Alive:
    """The process serves requests. It says nothing of the stores."""
    return Alive()


@router.get("/readyz", response_model=Readiness, responses={503: {"model": Readiness, "description": "Not ready."}})
async def readiness(request: Request, strict: bool = False) -> Json:
    """The status is 503 when the database is down, and with `strict` also when the server is degraded."""
    found, _ = await asyncio.to_thread(request.app.state.metrics.health.check)
    return Json(found, 200 if found.status == "ready" or (found.status == "degraded" and not strict) else 503)


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(request: Request) -> Response:
    """The format is Prometheus's. It needs a key of the default tenant that is not narrowed to a user."""
    text = await asyncio.to_thread(generate_latest, request.app.state.metrics.registry)
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
