"""One proxied turn, from the request to the stored reply."""

import json
import logging
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import httpx
from starlette.concurrency import run_in_threadpool
from starlette.responses import JSONResponse, Response

from longthread.errors import BudgetTooSmallError, InvalidInputError, LongthreadError
from longthread.proxy.chat import Chat, ChatRequest
from longthread.proxy.upstream import completion_call, error_body, not_set_up, relay
from longthread.records.base import require_json
from longthread.settings import Settings

log = logging.getLogger(__name__)


async def take_turn(
    chat: Chat,
    upstream: httpx.AsyncClient | None,
    request: ChatRequest,
    headers: Mapping[str, str],
    session_id: str | None,
    budget: int,
) -> Response:
    options = _options(request, chat.settings)
    if upstream is None:
        return not_set_up()
    try:
        prompt = await run_in_threadpool(chat.prompt, request, session_id, budget)
    except BudgetTooSmallError as error:
        return JSONResponse(error_body(str(error), "context_length_exceeded", error.field), 400)

    async def keep(reply: Mapping[str, Any]) -> None:
        try:
            await run_in_threadpool(chat.store_reply, prompt, reply)
        except LongthreadError as error:  # the answer is paid for. It is stored when the client sends it back.
            log.warning("A reply was passed on but not stored (%s).", type(error).__name__)

    response = await relay(upstream, completion_call(upstream, {**options, "messages": prompt.messages}, headers), keep)
    response.headers["X-Session-Id"] = quote(prompt.position.session_id, safe="")
    response.headers["X-Prompt-Tokens"] = str(prompt.tokens)
    if prompt.notices:
        response.headers["X-Notices"] = json.dumps(prompt.notices)
    return response


def _options(body: ChatRequest, settings: Settings) -> dict[str, Any]:
    """All of the request but its messages."""
    options = {name: value for name, value in body if name in body.model_fields_set and name != "messages"}
    try:
        require_json([options, body.messages])
    except ValueError as error:
        raise InvalidInputError(f"body: {error}", field="body") from None
    return options | {"model": settings.llm_model} if settings.llm_model and not options.get("model") else options
