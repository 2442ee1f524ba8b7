"""The page's routes for a context with its reasons, and for a search."""

from fastapi import APIRouter, Request

from longthread.client.operation import USER
from longthread.records.context import ContextRequest, SearchRequest
from longthread.records.inspection import Explanation, Findings, Tracing
from longthread.server.grants import grant_of
from longthread.server.inspector.fates import Fates
from longthread.server.inspector.findings import excerpts, find
from longthread.server.replies import Json, Library, PathId, TenantCore
from longthread.store import inspection

router = APIRouter(tags=["inspector"])


@router.post(f"{USER}/explanation", response_model=Explanation)
def explain_context(memory: Library, core: TenantCore, request: Request, user_id: PathId, body: ContextRequest) -> Json:
    """Build a context with its trace, and mark the input's words in each of its entries."""
    grant_of(request.scope).authorise_shared(body.also_from)
    fates = Fates(memory, user_id, body)
    with core.read_user(user_id) as (connection, user_pk):
        size = inspection.history_tokens(connection, user_pk)
    shown = excerpts([each.text for each in fates.context.entries], " ".join(fates.trace.rewrite.queries))
    judged = list(map(fates.of_candidate, fates.trace.candidates))
    return Json(Explanation(context=fates.context, excerpts=shown, fates=judged, history_tokens=size))


@router.post(f"{USER}/tracing", response_model=Findings)
def trace_words(memory: Library, core: TenantCore, request: Request, user_id: PathId, body: Tracing) -> Json:
    """Find the passages and memories that have the expected words, each with its fate in a context."""
    grant_of(request.scope).authorise_shared(body.request.also_from)
    fates = Fates(memory, user_id, body.request)
    with core.access(user_id) as view:
        return Json(find(view, SearchRequest(query=body.expected, now=body.request.now), fates))


@router.post(f"{USER}/findings", response_model=Findings)
def find_words(core: TenantCore, user_id: PathId, body: SearchRequest) -> Json:
    """Search, and say which words each passage lacks and which are nowhere."""
    with core.access(user_id) as view:
        return Json(find(view, body))
