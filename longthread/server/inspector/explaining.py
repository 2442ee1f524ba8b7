"""The page's routes for a context with its reasons, and for a search."""

from collections.abc import Sequence

from fastapi import APIRouter, Request

from longthread.client.operation import USER
from longthread.facade.core import Core
from longthread.language.matching import Wording
from longthread.records.context import Candidate, ContextRequest, Passage, SearchRequest
from longthread.records.inspection import Explanation, Findings, FoundPassage, Question, Tracing
from longthread.retrieval.search import passages
from longthread.server.grants import grant_of
from longthread.server.inspector.fates import Fates
from longthread.server.inspector.findings import excerpts, find, readable
from longthread.server.replies import Json, Library, PathId, TenantCore
from longthread.store import inspection

router = APIRouter(tags=["inspector"])

_TRACED = 10
_FROM_WINDOW = 2


@router.post(f"{USER}/explanation", response_model=Explanation)
def explain_context(memory: Library, core: TenantCore, request: Request, user_id: PathId, body: Question) -> Json:
    """A context with its trace, and its passages best first, each with the sentence that matches the input."""
    fates = _fates(memory, request, user_id, body.request)
    context, query = fates.context, " ".join(fates.trace.rewrite.queries)
    recalled = sorted(context.passages, key=lambda each: -each.score)
    recent = _in_window(core, user_id, fates.trace.candidates)
    texts = list(map(readable, quoted := [*recent, *recalled]))
    found = [
        FoundPassage(passage=each, excerpt=excerpt, fate="in_window" if at < len(recent) else "kept")
        for at, (each, excerpt) in enumerate(zip(quoted, excerpts(texts, query, core.embedder), strict=True))
    ]
    with core.read_user(user_id) as (connection, user_pk):
        size = inspection.history_tokens(connection, user_pk)
    return Json(
        Explanation(
            context=context,
            passages=_with_telling_turns(found[: len(recent)], found[len(recent) :], query),
            memories=excerpts([each.text for each in context.entries if each.kind in ("memory", "profile")], query),
            fates=list(map(fates.of_candidate, fates.trace.candidates)),
            history_tokens=size,
        )
    )


@router.post(f"{USER}/tracing", response_model=Findings)
def trace_words(memory: Library, core: TenantCore, request: Request, user_id: PathId, body: Tracing) -> Json:
    """The passages and memories that have the expected words, each with its fate in a context."""
    fates = _fates(memory, request, user_id, body.request)
    with core.access(user_id) as access:
        wanted = SearchRequest(query=body.expected, limit=_TRACED, now=body.request.now)
        return Json(find(access, wanted, with_memories=True, fates=fates))


@router.post(f"{USER}/findings", response_model=Findings)
def find_words(core: TenantCore, user_id: PathId, body: SearchRequest) -> Json:
    """A search that says which words each passage lacks, and which are nowhere."""
    with core.access(user_id) as access:
        return Json(find(access, body, with_memories=body.session_id is None and body.project is None))


def _fates(memory: Library, request: Request, user_id: str, asked: ContextRequest) -> Fates:
    grant_of(request.scope).authorise_lenders(asked.also_from)
    traced = asked.model_copy(update={"trace": True, "format": "default"})
    return Fates(traced, lambda each: memory.context(user_id, **dict(each)))


def _in_window(core: Core, user_id: str, candidates: Sequence[Candidate]) -> list[Passage]:
    """The recent turns that best match the input's words. The answer may be there, and then it is not recalled."""
    matches = [each for each in candidates if each.outcome == "in_window" and "keyword" in each.signals]
    if not (best := sorted(matches, key=lambda each: -each.signals["keyword"])[:_FROM_WINDOW]):
        return []
    with core.access(user_id) as access:
        pks = [pk for each in best for pk in inspection.chunk_keys_at(access.connection, access.user_pk, each)]
        runs = [[chunk] for chunk in access.reader.chunks(pks)]
        return passages(access, runs, {run[0].pk: 0.0 for run in runs})


def _with_telling_turns(recent: list[FoundPassage], recalled: list[FoundPassage], query: str) -> list[FoundPassage]:
    """A recent turn leads if it has as many of the input's words as the best recalled passage."""
    wording = Wording(query)
    least = max(len(wording.terms_in(recalled[0].excerpt.text)) if recalled else 0, 1)
    return [each for each in recent if len(wording.terms_in(each.excerpt.text)) >= least] + recalled
