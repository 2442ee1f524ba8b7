"""A search of history and memories that tells what has the words from what is merely nearest."""

import json
from collections.abc import Iterable, Sequence

from longthread.index.vectors import Search
from longthread.language.matching import Wording
from longthread.language.terms import query_vector, terms
from longthread.records.context import Passage, SearchRequest
from longthread.records.inspection import Findings, FoundMemory, FoundPassage
from longthread.records.memories import Memory, value_text
from longthread.retrieval.search import UserAccess, passages, scope_of, search
from longthread.server.inspector.excerpts import excerpts, readable
from longthread.server.inspector.past import are_memories, standing_of
from longthread.store import chunks, memories
from longthread.store.memories import Stored

_BY_KEYWORD = 20
_MOST_MEMORIES = 20
_MEMORY_CHARS = 4000


def find(access: UserAccess, request: SearchRequest, *, with_memories: bool) -> Findings:
    """`access` must have the request's project."""
    wording = Wording(request.query)
    ranked = search(access, request).results
    literal: list[Passage] = []
    hidden: list[Passage] = []
    present = set(wording.terms)
    with access.optional("Whether each word occurs could not be checked."):
        literal, hidden, present = _by_keyword(access, request, wording)
    hits = list(
        {(each.session_id, each.message_id, each.start): each for each in (*ranked, *literal, *hidden)}.values()
    )
    shown = excerpts(list(map(readable, hits)), request.query)
    found = [
        FoundPassage(passage=hit, excerpt=excerpt, fate="forgotten" if hit in hidden else None)
        for hit, excerpt in zip(hits, shown, strict=True)
    ]
    found.sort(key=lambda each: bool(each.excerpt.lacks))
    stored = memories.every_value(access.connection, access.user_pk) if with_memories and access.user_pk else []
    held = [(wording.terms_in(_text_of(each)), each) for each in are_memories(stored)]
    present = present.union(*(wording.terms_in(each.text) for each in shown), *(has for has, _ in held))
    return Findings(
        words=wording.lacking(set()),
        absent=wording.lacking(present),
        passages=found[: request.limit],
        memories=_best_memories(held, request.query),
        notices=list(dict.fromkeys(access.notices)),
    )


def _by_keyword(
    access: UserAccess, request: SearchRequest, wording: Wording
) -> tuple[list[Passage], list[Passage], set[str]]:
    """The best matches by words alone, those that a request to forget hides, and which of the terms occur at all."""
    if (scope := scope_of(access, request)) is None or not (asked := sorted(wording.terms)):
        return [], [], set()
    spellings = {request.query, json.dumps(request.query)}  # the second, for JSON that a program has escaped
    searches = [Search(query_vector(terms(text)), scope, _BY_KEYWORD) for text in sorted(spellings)]
    answers = access.index.search([*(Search(query_vector([term]), scope, 5) for term in asked), *searches])
    pks = {pk for hits in answers for pk in hits}
    loaded = {chunk.pk: chunk for chunk in chunks.load(access.connection, scope.user_pk, pks, hidden_too=True)}
    shown = {chunk.pk for chunk in chunks.load(access.connection, scope.user_pk, pks)}
    present = {term for term, hits in zip(asked, answers, strict=False) if not loaded.keys().isdisjoint(hits)}
    scores = {pk: score for hits in answers[len(asked) :] for pk, score in hits.items() if pk in loaded}

    def matches(those: Iterable[int]) -> list[Passage]:
        found = passages(access, [[loaded[pk]] for pk in those], scores)
        return [each for each in found if wording.terms_in(readable(each))]

    return matches(pk for pk in scores if pk in shown), matches(pk for pk in scores if pk not in shown), present


def _text_of(stored: Stored) -> str:
    return stored.searched[:_MEMORY_CHARS]


def _best_memories(held: Sequence[tuple[set[str], Stored]], query: str) -> list[FoundMemory]:
    """A pin stores the same value again, which is listed once."""
    latest = {(e.memory.key, e.memory.agent_id, e.memory.project, _text_of(e)): (has, e) for has, e in held if has}
    order = sorted(latest.values(), key=lambda pair: (-len(pair[0]), standing_of(pair[1]) != "current"))
    best = [each for _, each in order[:_MOST_MEMORIES]]
    return [
        FoundMemory(memory=_light(each.memory), excerpt=excerpt, standing=standing_of(each))
        for each, excerpt in zip(best, excerpts(list(map(_text_of, best)), query), strict=True)
    ]


def _light(memory: Memory) -> Memory:
    return memory.model_copy(update={"value": value_text(memory.value)[:_MEMORY_CHARS]})
