"""Routes that read: context and search."""

from typing import Annotated

from fastapi import APIRouter, Body

from longthread.records.context import Context, ContextRequest, SearchRequest, SearchResults
from longthread.server.paths import USER, PathId
from longthread.server.replies import Json, Library

router = APIRouter(tags=["recall"])

_CONTEXT = {"input": "Where is the spare key?", "session_id": "today", "system": "Be brief.", "budget": 8000}


@router.post(f"{USER}/context", response_model=Context)
def build_context(memory: Library, user_id: PathId, body: Annotated[ContextRequest, Body(examples=[_CONTEXT])]) -> Json:
    """The messages to send to a model for a new input, within the budget. Nothing is stored."""
    return Json(memory.context(user_id, **dict(body)))


@router.post(f"{USER}/search", response_model=SearchResults)
def search(
    memory: Library, user_id: PathId, body: Annotated[SearchRequest, Body(examples=[{"query": "备用钥匙", "limit": 5}])]
) -> Json:
    """The passages of the user's history that best answer a query, best first."""
    return Json(memory.search(user_id, **dict(body)))
