"""Searches history and memories, tells what has the words from what is merely nearest, and marks the words."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import cast

import numpy as np

from longthread.errors import UnavailableError
from longthread.index.vectors import Search
from longthread.language.matching import LEFT_OUT, Span, Wording, unescaped
from longthread.language.sentences import sentence_spans
from longthread.language.terms import query_vector, terms
from longthread.models.embedding import Embedder
from longthread.records.context import Passage, SearchRequest
from longthread.records.inspection import Excerpt, Findings, FoundMemory, FoundPassage, Standing
from longthread.records.memories import value_text
from longthread.retrieval.search import passages, search
from longthread.retrieval.view import View
from longthread.server.inspector.fates import Fates
from longthread.store import memories
from longthread.store.memories import Stored

_BY_KEYWORD = 20
_MOST_MEMORIES = 20
_MEMORY_CHARS = 4000
_OUT_OF_SCOPE = ("other_project", "other_agent", "filtered")
_BLANK = Excerpt(text=LEFT_OUT, marks=[], focus=None, lacks=[])
_MOST_EMBEDDED, _SENTENCE_CHARS = 48, 300
_MEANING_WEIGHT = 2.0
_CALL = re.compile(r"^[\w.:-]+\([{\[\"]", re.M)


def find(view: View, request: SearchRequest, *, with_memories: bool, fates: Fates | None = None) -> Findings:
    """What may not be shown is listed with its place and the reason, and without its words."""
    view = replace(view, project=request.project, filters=request)
    wording = Wording(request.query)
    ranked = search(view, request).results
    literal: list[Passage] = []
    hidden: list[Passage] = []
    present = set(wording.terms)
    with view.optional("Whether each word occurs could not be checked."):
        literal, hidden, present = _by_keyword(view, request, wording)
    hits = list(
        {(each.session_id, each.message_id, each.start): each for each in (*ranked, *literal, *hidden)}.values()
    )
    shown = excerpts(list(map(readable, hits)), request.query)
    found = [
        FoundPassage(passage=hit, excerpt=_BLANK, fate="forgotten")
        if hit in hidden
        else FoundPassage(passage=hit, excerpt=excerpt)
        for hit, excerpt in zip(hits, shown, strict=True)
    ]
    found.sort(key=lambda each: bool(each.excerpt.lacks))
    stored = memories.every_value(view.connection, view.user_pk) if with_memories and view.user_pk else []
    held = [(wording.terms_in(_text_of(each)), each) for each in are_memories(stored)]
    present = present.union(*(wording.terms_in(each.text) for each in shown), *(has for has, _ in held))
    return Findings(
        words=wording.lacking(set()),
        absent=wording.lacking(present),
        passages=[_judged(each, fates) if fates else each for each in found[: request.limit]],
        memories=list(_best_memories(view, held, request.query, fates)),
        notices=list(dict.fromkeys(view.notices)),
    )


def _by_keyword(view: View, request: SearchRequest, wording: Wording) -> tuple[list[Passage], list[Passage], set[str]]:
    """The best matches by words alone, those that a request to forget hides, and which of the terms occur at all."""
    if (scope := view.scope) is None or not (asked := sorted(wording.terms)):
        return [], [], set()
    spellings = {request.query, json.dumps(request.query)}  # the second, for JSON that a program has escaped
    searches = [Search(query_vector(terms(text)), scope, _BY_KEYWORD) for text in sorted(spellings)]
    answers = view.index.search([*(Search(query_vector([term]), scope, 5) for term in asked), *searches])
    pks = {pk for hits in answers for pk in hits}
    loaded = {chunk.pk: chunk for chunk in view.reader.load(pks)}
    present = {term for term, hits in zip(asked, answers, strict=False) if not loaded.keys().isdisjoint(hits)}
    scores = {pk: score for hits in answers[len(asked) :] for pk, score in hits.items() if pk in loaded}
    literal, hidden = [], []
    for pk, each in zip(scores, passages(view, [[loaded[pk]] for pk in scores], scores), strict=True):
        stored, spans = view.reader.hidden.get(pk, ("", []))
        if wording.terms_in(readable(each)):
            literal.append(each)
        elif any(wording.terms_in(stored[start:end]) for start, end in spans):
            hidden.append(each)
    return literal, hidden, present


def _judged(found: FoundPassage, fates: Fates) -> FoundPassage:
    """The search looked beyond the context's project and filters, and so did the later words that it brought."""
    is_barred = (fate := found.fate or fates.of_passage(found)) in _OUT_OF_SCOPE
    passage = found.passage.model_copy(update={"text": LEFT_OUT if is_barred else found.passage.text, "later": []})
    return FoundPassage(passage=passage, excerpt=_BLANK if is_barred else found.excerpt, fate=fate)


def _text_of(stored: Stored) -> str:
    return stored.searched[:_MEMORY_CHARS]


def _best_memories(
    view: View, held: Sequence[tuple[set[str], Stored]], query: str, fates: Fates | None
) -> Iterator[FoundMemory]:
    """A pin stores the same value again, which is listed once."""
    latest = {(e.memory.key, e.memory.agent_id, e.memory.project, _text_of(e)): (has, e) for has, e in held if has}
    order = sorted(latest.values(), key=lambda pair: (-len(pair[0]), standing_of(pair[1]) != "current"))
    best = [each for _, each in order[:_MOST_MEMORIES]]
    admitted = view.memory_keys([each.pk for each in best])
    for each, excerpt in zip(best, excerpts([view.masked(_text_of(each)) for each in best], query), strict=True):
        memory = each.memory.model_copy(update={"value": view.masked(value_text(each.memory.value))[:_MEMORY_CHARS]})
        found = FoundMemory(memory=memory, excerpt=excerpt, standing=standing_of(each))
        fate = fates.of_memory(found) if fates else None
        is_barred = fate in _OUT_OF_SCOPE or (memory.agent_id and not fates) or each.pk not in admitted
        if is_barred or found.standing in ("forgotten", "expired"):
            memory, excerpt = memory.model_copy(update={"value": LEFT_OUT}), _BLANK
        yield FoundMemory(memory=memory, excerpt=excerpt, standing=found.standing, fate=fate)


def readable(passage: Passage) -> str:
    """Programs often escape the JSON of calls and results. What people write stays as it is."""
    if passage.role in ("tool", "function"):
        return unescaped(passage.text)
    call = _CALL.search(passage.text) if passage.role == "assistant" else None
    return passage.text[: call.start()] + unescaped(passage.text[call.start() :]) if call else passage.text


def excerpts(texts: Sequence[str], query: str, embedder: Embedder | None = None) -> list[Excerpt]:
    """A rare word counts for more than a common one. In the first texts, a sentence's meaning counts too."""
    wording = Wording(query)
    sentences = [{span: wording.terms_in(text[slice(*span)]) for span in sentence_spans(text)} for text in texts]
    counts = Counter(term for each in sentences for found in each.values() for term in found)
    weights = {term: count**-0.5 for term, count in counts.items()}
    total = sum(weights.values())
    scores = [{span: sum(weights[t] / total for t in found) for span, found in each.items()} for each in sentences]
    if embedder:
        _add_meaning(scores, texts, query, embedder)
    return [
        Excerpt(
            text=text,
            marks=wording.marks(text),
            focus=max(scored, key=scored.__getitem__) if any(scored.values()) else None,
            lacks=wording.lacking(wording.terms_in(text)),
        )
        for text, scored in zip(texts, scores, strict=True)
    ]


def _add_meaning(scores: Sequence[dict[Span, float]], texts: Sequence[str], query: str, embedder: Embedder) -> None:
    chosen: list[tuple[int, Span]] = []
    for at, scored in enumerate(scores):
        if len(scored) > 1:
            chosen += [(at, span) for span in sorted(scored, key=lambda span: -scored[span])]
    if not (chosen := chosen[:_MOST_EMBEDDED]):
        return
    with suppress(UnavailableError):
        said = embedder.embed([texts[at][slice(*span)][:_SENTENCE_CHARS] for at, span in chosen])
        likeness = np.maximum(said @ embedder.embed([query], query=True)[0], 0)
        for (at, span), like in zip(chosen, likeness.tolist(), strict=True):
            scores[at][span] += _MEANING_WEIGHT * like


def are_memories(values: Sequence[Stored]) -> list[Stored]:
    """Without the remarks that the distiller keeps only for its own use."""
    return [each for each in values if not each.is_unsure and not each.is_withdrawn]


def standing_of(stored: Stored) -> Standing:
    return "forgotten" if stored.hidden_by else cast(Standing, stored.memory.status)
