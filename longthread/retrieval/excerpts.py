"""Make passages read well: cut long ones to what matters, give repeats once, and keep a follow-up with its subject."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import pairwise

from longthread.language.sentences import SENTENCE_END
from longthread.language.terms import CJK, term_id, terms
from longthread.language.tokens import token_counter
from longthread.retrieval import cues
from longthread.retrieval.rewrite import Query, follows_up
from longthread.retrieval.table import Table
from longthread.store.chunks import CHUNK_ENCODING, Chunk

TINY = 5
"""A text of so few tokens is never a repeat, since each "yes" answers another question."""
_REPLY_BYTES, _FOLLOW_UP_TOKENS, _LONG_REPLY = 280, 30, 40
_LATER_START = 0.93  # A text tends to make its point early.
_MOST_DIFFERENT = 0.2
_CLAUSE_END = re.compile(rf"{SENTENCE_END.pattern} | [,;:]\s+ | [，：]", re.VERBOSE)
_WHOLE_WORD = re.compile(r"(?<!\S)(\S+?)[,;:]?\s")
_CODE = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_WORD = re.compile(rf"[{CJK}]|[^\s{CJK},.!?;:\"“”*，。！？；：、]+(?:[.,:]\d+)*")


def excerpt(chunk: Chunk, weight: Callable[[str], float], most_bytes: int) -> Chunk:
    """The stretch of prose whose terms weigh most. It begins where a clause does, and stays within one line."""
    if len((text := chunk.text).strip().encode()) <= most_bytes * 1.15:
        return chunk
    prose = _CODE.sub(lambda code: "\n" * len(code[0]), text)
    edges = [0, *(found.end() for found in _CLAUSE_END.finditer(prose)), len(prose)]
    spans = [(start, _end(prose, start, most_bytes)) for start, end in pairwise(edges) if prose[start:end].strip()]
    weights = [_LATER_START**at * sum(map(weight, {*terms(text[slice(*span)])})) for at, span in enumerate(spans[:12])]
    start, end = spans[weights.index(max(weights))] if spans else (0, _end(text, 0, most_bytes))
    return chunk._replace(
        text=text[start:end],
        start=chunk.start + start,
        end=max(chunk.end - len(text) + end, chunk.start + start),
        tokens=token_counter(CHUNK_ENCODING).count(f" {text[start:end].strip()}\n"),
        continues=chunk.continues or bool(text[end:].strip()),
        is_excerpt=True,
    )


def _end(text: str, start: int, most_bytes: int) -> int:
    """At the end of the line, or else of a late clause, or else of a word that says something."""
    piece = text[start : start + most_bytes].encode()[:most_bytes].decode(errors="ignore")
    if "\n" in piece or start + len(piece) == len(text):
        return start + len(piece.partition("\n")[0])
    clauses = [found.start() for found in _CLAUSE_END.finditer(piece, len(piece) * 3 // 4)]
    words = [found.end(1) for found in _WHOLE_WORD.finditer(piece, len(piece) // 2) if terms(found[1])]
    return start + (clauses or words or [len(piece)])[-1]


def with_replies_cut(wanted: Sequence[Chunk], clear: Collection[int], query: Query) -> list[Chunk]:
    """A reply stays whole if it is `clear`ly needed, or if the input follows up on one or asks what was said."""
    if query.leans_back or cues.ABOUT_ASSISTANT.search(query.gist):
        return list(wanted)
    return [_bearing(c, query) if c.speaker == "assistant" and c.pk not in clear else c for c in wanted]


def _bearing(chunk: Chunk, query: Query) -> Chunk:
    return excerpt(chunk, lambda term: query.keywords.get(term_id(term), 0.0) + 0.02, _REPLY_BYTES)


def with_subjects(wanted: Sequence[Chunk], clear: Collection[int], table: Table, query: Query) -> Iterator[Chunk]:
    """A short question such as "what if it still fails?" comes after the exchange that it follows, or not at all."""
    by_place = {(chunk.session_pk, chunk.seq): chunk for chunk in reversed(wanted)}
    for chunk in wanted:
        is_question = chunk.tokens <= _FOLLOW_UP_TOKENS and chunk.text.rstrip().endswith(("?", "？"))
        if not (is_question and chunk.seq > 1 and not chunk.start and follows_up(chunk.text)):
            yield chunk
            continue
        before = [by_place[place] for step in (2, 1) if (place := (chunk.session_pk, chunk.seq - step)) in by_place]
        if not before and chunk.pk in clear:
            turns = ((table["session_pk"] == chunk.session_pk) & (table["seq"] == chunk.seq - step) for step in (2, 1))
            before = [_bearing(each, query) for each in table.chunks(int(t.argmax()) for t in turns if t.any())]
        yield from [*before, chunk._replace(follows=before[0].pk)] if before else []


def once(wanted: Sequence[Chunk]) -> list[Chunk]:
    """Of repeats, the latest takes the place of the best and names the others, so a value set back reads as current.

    Only a long reply may differ in more than fillers, since in anything else one word can be a correction.
    """
    groups: dict[object, list[Chunk]] = {}
    replies: dict[object, set[str]] = {}
    for chunk in wanted:
        words = tuple(word for word in _WORD.findall(chunk.text.lower()) if word not in cues.FILLERS)
        key: object = chunk.pk if chunk.tokens <= TINY or chunk.role == "tool" else (chunk.speaker, words)
        if chunk.speaker == "assistant" and chunk.tokens > _LONG_REPLY and not chunk.near_tool:
            own = set(words)
            replies.setdefault(key := next((other for other in replies if _are_alike(own, replies[other])), key), own)
        groups.setdefault(key, []).append(chunk)
    ordered = (sorted(group, key=lambda chunk: chunk.place) for group in groups.values())
    return [latest._replace(repeats=tuple(earlier)) if earlier else latest for *earlier, latest in ordered]


def _are_alike(one: set[str], other: set[str]) -> bool:
    is_close = len(differing := one ^ other) <= _MOST_DIFFERENT * max(len(one), len(other))
    return is_close and not cues.NUMBER_OR_DENIAL.search(" ".join(differing))
