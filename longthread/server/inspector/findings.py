"""The page's routes that find a query's words in a context, the history and the memories, and tell their fates."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial

from fastapi import APIRouter, Request

from longthread.client.operation import USER
from longthread.facade.longthread import Longthread
from longthread.index.vectors import Search
from longthread.language.matching import unescaped
from longthread.language.prose import is_pleasantry
from longthread.language.sentences import sentence_spans
from longthread.language.terms import Wording, query_vector, terms
from longthread.records.context import MAX_BUDGET, Candidate, Context, ContextRequest, Passage, SearchRequest
from longthread.records.inspection import Excerpt, Explanation, Fate, Findings, FoundMemory, FoundPassage, Tracing
from longthread.records.memories import Memory
from longthread.records.metadata import Flat, matching_keys, spellings
from longthread.retrieval.builder import NOTHING_RECALLED
from longthread.retrieval.search import passages, search
from longthread.retrieval.view import View
from longthread.server.grants import grant_of
from longthread.server.replies import Json, Library, PathId, TenantCore
from longthread.store import inspection, memories

router = APIRouter(tags=["inspector"])

_MOST_FOUND, _MEMORY_CHARS = 20, 4000
_BARRED = ("other_project", "other_agent", "filtered", "hidden", "expired")
_ROOMY_BUDGET = 128_000


class Fates:
    """Says why something is in a context, or is not. Where the trace cannot say, the context is built again."""

    def __init__(self, memory: Longthread, user_id: str, request: ContextRequest) -> None:
        self._request, self._build = request, partial(memory.context, user_id, **dict(request))
        self._letters = cache(lambda text: re.sub(r"\W+", "", unescaped(text)))  # Quoting changes spaces and marks.
        self.context = self._build(trace=True, format="default")
        assert self.context.trace is not None
        self.trace = self.context.trace

    @cached_property
    def _roomy(self) -> Context:
        return self._build(budget=min(max(4 * self._request.budget, _ROOMY_BUDGET), MAX_BUDGET), trace=False)

    def of_candidate(self, candidate: Candidate) -> Fate:
        if candidate.outcome == "ranked_too_low" and NOTHING_RECALLED in self.context.notices:
            return "not_needed"
        if candidate.outcome == "duplicate" and not self._sections(self.context, candidate.text):
            return "out_of_budget"  # So was the copy that stands for it.
        return candidate.outcome

    def of_passage(self, hit: Passage, excerpt: Excerpt) -> Fate:
        if any(_overlap(each, hit) for each in self.context.passages):
            return "kept"
        sentence = excerpt.text[slice(*excerpt.focus)] if excerpt.focus else excerpt.text
        if holders := self._sections(self.context, sentence):
            return "in_window" if "window" in holders else "in_prompt"
        if barred := self._barred(hit.project, hit.metadata):
            return barred
        if self.trace.route.plan == "pick_up" and all(e.found_by == ["last_session"] for e in self.trace.candidates):
            return "picked_up"
        if is_pleasantry(self._request.text):
            return "not_searched"
        fates = [self.of_candidate(each) for each in self.trace.candidates if _overlap(each, hit)]
        if "out_of_budget" in fates or self._sections(self._roomy, sentence):
            return "out_of_budget"
        if "in_window" in fates:
            return "cut_from_window"
        return fates[0] if fates else "not_reached"

    def of_memory(self, memory: Memory) -> Fate:
        if memory.agent_id not in (None, self._request.agent_id):
            return "other_agent"
        if barred := self._barred(memory.project, None):
            return barred
        if self._sections(self.context, memory.value, memory.key):
            return "kept"
        if memory.status != "current":
            return memory.status
        if memory.origin == "quoted" and self._sections(self.context, memory.value):
            return "in_prompt"
        if self._sections(self._roomy, memory.value, memory.key):
            return "out_of_budget"
        return self._barred(None, memory.metadata) or "not_chosen"

    def _sections(self, context: Context, text: str, key: str | None = None) -> set[str]:
        """The sections that show this text. With a `key`, only the entries of that memory count."""
        wanted, entries = self._letters(text), (each for each in context.entries if key in (None, each.key))
        return {each.section for each in entries if wanted and wanted in self._letters(each.text)}

    def _barred(self, project: str | None, metadata: Flat | None) -> Fate | None:
        if self.context.project is not None and project not in (None, self.context.project):
            return "other_project"
        wanted = spellings(self._request.filters.metadata or {})
        return "filtered" if metadata is not None and matching_keys(metadata, wanted) != wanted.keys() else None


def _overlap(one: Passage | Candidate, other: Passage) -> bool:
    same = (one.user_id, one.session_id, one.message_id) == (other.user_id, other.session_id, other.message_id)
    return same and one.start < other.end and other.start < one.end


@router.post(f"{USER}/explanation", response_model=Explanation)
def explain_context(memory: Library, core: TenantCore, request: Request, user_id: PathId, body: ContextRequest) -> Json:
    """Build a context with its trace, and mark the input's words in each of its entries."""
    grant_of(request.scope).authorise(user_id, "read", body.also_from)
    fates = Fates(memory, user_id, body)
    with core.read_user(user_id) as (connection, user_pk):
        size = inspection.history_tokens(connection, user_pk)
    shown = excerpts([each.text for each in fates.context.entries], " ".join(fates.trace.rewrite.queries))
    judged = list(map(fates.of_candidate, fates.trace.candidates))
    return Json(Explanation(context=fates.context, excerpts=shown, fates=judged, history_tokens=size))


@router.post(f"{USER}/tracing", response_model=Findings)
def trace_words(memory: Library, core: TenantCore, request: Request, user_id: PathId, body: Tracing) -> Json:
    """Find the passages and memories that have the expected words, each with its fate in a context."""
    grant_of(request.scope).authorise(user_id, "read", body.request.also_from)
    fates = Fates(memory, user_id, body.request)
    with core.access(user_id, body.request.also_from) as view:
        found = _find(view, wanted := SearchRequest(query=body.expected, now=body.request.now), fates)
        scope = {**dict(body.request.filters), "project": fates.context.project}
        for theirs in (_find(each, wanted.model_copy(update=scope), fates, shared=True) for each in view.shared):
            both = {"passages": found.passages + theirs.passages, "memories": found.memories + theirs.memories}
            found = found.model_copy(update=both | {"absent": [each for each in found.absent if each in theirs.absent]})
    return Json(found)


@router.post(f"{USER}/findings", response_model=Findings)
def find_words(core: TenantCore, user_id: PathId, body: SearchRequest) -> Json:
    """Search, and say which words each passage lacks and which are nowhere."""
    with core.access(user_id) as view:
        return Json(_find(view, body))


def _find(view: View, request: SearchRequest, fates: Fates | None = None, *, shared: bool = False) -> Findings:
    """What may not be shown is listed with its place and the reason, and without its words.

    Of a `shared` user, it is not listed at all, and nothing tells that it exists.
    """
    view = replace(view, project=request.project, filters=request)
    wording, ranked, hidden = Wording(request.query), search(view, request).results, list[Passage]()
    present = set(wording.terms)
    with view.optional("Whether each word occurs could not be checked."):
        literal, hidden, present = _by_keyword(view, request.query, wording)
        ranked, hidden, present = (ranked + literal, [], set()) if shared else (ranked + literal, hidden, present)
    hits = list({(each.session_id, each.message_id, each.start): each for each in ranked + hidden}.values())
    pairs = zip(hits, excerpts([each.text for each in hits], request.query), strict=True)
    found = []
    for hit, excerpt in sorted(pairs, key=lambda pair: pair[0] not in hidden and bool(pair[1].lacks))[: request.limit]:
        present |= wording.terms_in(excerpt.text)
        fate = "hidden" if hit in hidden else fates.of_passage(hit, excerpt) if fates else None
        place = hit.model_copy(update={"text": "", "later": []})  # The search looked beyond the context's project.
        shown = Excerpt(lacks=[] if hit in hidden else excerpt.lacks) if fate in _BARRED else excerpt
        found.append(FoundPassage(passage=place, excerpt=shown, fate=fate))
    held = list(_memories(view, request.query, fates, shared)) if request.session_id is None else []
    return Findings(
        words=wording.lacking(set()),
        absent=wording.lacking(present.union(*(has for has, _ in held))),
        passages=found,
        memories=[each for _, each in held],
        notices=list(dict.fromkeys(view.notices)),
    )


def _by_keyword(view: View, query: str, wording: Wording) -> tuple[list[Passage], list[Passage], set[str]]:
    """The best matches by words alone, those that a request to forget hides, and which of the terms occur at all."""
    if (scope := view.scope) is None or not (asked := sorted(wording.terms)):
        return [], [], set()
    spelt = [terms(query), terms(json.dumps(query))]  # The second finds JSON that a program has escaped.
    wanted = [*([term] for term in asked), *spelt]
    answers = view.index.search([Search(query_vector(each), scope, _MOST_FOUND) for each in wanted])
    loaded = {chunk.pk: chunk for chunk in view.reader.load({pk for hits in answers for pk in hits})}
    present = {term for term, hits in zip(asked, answers, strict=False) if not loaded.keys().isdisjoint(hits)}
    scores = {pk: score for hits in answers[len(asked) :] for pk, score in hits.items() if pk in loaded}
    literal, hidden = [], []
    for pk, each in zip(scores, passages(view, [[loaded[pk]] for pk in scores], scores), strict=True):
        stored, spans = view.reader.hidden.get(pk, ("", []))
        if wording.terms_in(unescaped(each.text)):
            literal.append(each)
        elif any(wording.terms_in(stored[start:end]) for start, end in spans):
            hidden.append(each)
    return literal, hidden, present


def _memories(view: View, query: str, fates: Fates | None, shared: bool) -> Iterator[tuple[set[str], FoundMemory]]:
    """The best memories, each with the terms that it has. A pin stores the same value again, which is listed once."""
    stored = [each for each in memories.every_value(view.connection, view.user_pk) if each.stored_status == "current"]
    if shared:
        stored = [e for e in stored if e.is_callers and e.memory.status == "current" and not e.memory.agent_id]
    wording, admitted = Wording(query), view.memory_keys([each.pk for each in stored], searched=shared)
    latest = {(each.timeline, each.searched[:_MEMORY_CHARS]): each for each in stored if each.pk in admitted}
    held = [(has, view.masked(text), each) for (_, text), each in latest.items() if (has := wording.terms_in(text))]
    best = sorted(held, key=lambda one: (-len(one[0]), one[2].memory.status != "current"))[:_MOST_FOUND]
    for (has, _, each), excerpt in zip(best, excerpts([text for _, text, _ in best], query), strict=True):
        memory = each.memory.model_copy(update={"value": view.masked(each.text)[:_MEMORY_CHARS]})
        fate = fates.of_memory(memory) if fates else "other_agent" if memory.agent_id else None
        excerpt = Excerpt(lacks=excerpt.lacks) if fate in _BARRED or memory.status in _BARRED else excerpt
        about = memory.model_copy(update={"value": None})
        yield has, FoundMemory(user_id=view.user_id, memory=about, excerpt=excerpt, fate=fate)


def excerpts(stored: Sequence[str], query: str) -> list[Excerpt]:
    """Mark the query's words, and the sentence that has most of them."""
    wording, texts = Wording(query), list(map(unescaped, stored))
    scores = [{span: len(wording.terms_in(text[slice(*span)])) for span in sentence_spans(text)} for text in texts]
    return [
        Excerpt(
            text=text,
            marks=wording.marks(text),
            focus=max(scored, key=scored.__getitem__) if any(scored.values()) else None,
            lacks=wording.lacking(wording.terms_in(text)),
        )
        for text, scored in zip(texts, scores, strict=True)
    ]
