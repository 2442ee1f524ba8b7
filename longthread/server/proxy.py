"""The routes of the OpenAI-compatible proxy. They find out who is asking, and leave the turn to `proxy`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated
from urllib.parse import unquote_to_bytes

from fastapi import APIRouter, Body, FastAPI, Header, Request, Response

from longthread.errors import InvalidInputError
from longthread.proxy.chat import Chat, ChatRequest
from longthread.proxy.turn import take_turn
from longthread.proxy.upstream import connect, not_set_up, relay
from longthread.records.base import check_id
from longthread.records.context import MAX_BUDGET
from longthread.server.grants import grant_of
from longthread.server.replies import TenantCore

_EXAMPLE = {"model": "gpt-4o-mini", "user": "ana", "messages": [{"role": "user", "content": "Where is the spare key?"}]}


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    app.state.upstream = connect(app.state.core.settings)
    yield
    if app.state.upstream is not None:
        await app.state.upstream.aclose()


router = APIRouter(tags=["proxy"], lifespan=_lifespan)


@router.post("/v1/chat/completions")
async def chat_completions(
    core: TenantCore,
    request: Request,
    body: Annotated[ChatRequest, Body(examples=[_EXAMPLE])],
    x_session_id: Annotated[str | None, Header(description="Default: recognised from the resent history.")] = None,
    x_budget: Annotated[int | None, Header(ge=1, le=MAX_BUDGET, description="Default: the server's setting.")] = None,
) -> Response:
    """Store the new turns, put a context in place of the history, call the upstream model, and store its answer."""
    chat, budget = Chat(core, _user(request, body)), x_budget or core.settings.proxy_budget
    return await take_turn(chat, request.app.state.upstream, body, request.headers, _session(x_session_id), budget)


@router.get("/v1/models")
async def models(request: Request) -> Response:
    """The upstream's list of models, which many chat apps ask for first."""
    if (upstream := request.app.state.upstream) is None:
        return not_set_up()
    return await relay(upstream, upstream.build_request("GET", "models"))


def _user(request: Request, body: ChatRequest) -> str:
    grant = grant_of(request.scope)
    if (user_id := body.user or grant.user_id) is None:
        raise InvalidInputError('user: name whose memory to use, as in "user": "ana"', field="user")
    grant.authorise(check_id(user_id, "user"), write=True)
    return user_id


def _session(header: str | None) -> str | None:
    try:
        return check_id(unquote_to_bytes(header.encode("latin-1")).decode(), "X-Session-Id") if header else None
    except UnicodeError:
        raise InvalidInputError("X-Session-Id: must be percent-encoded UTF-8", field="X-Session-Id") from None
