"""Quotes passages so that they read well: long ones are cut, repeats come once, and a follow-up has its subject."""

import functools
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta, timezone
from itertools import filterfalse, pairwise

from longthread.language.frames import frame, quoted
from longthread.language.sentences import SENTENCE_END
from longthread.language.terms import CJK, term_id, terms
from longthread.language.tokens import TokenCounter, token_counter
from longthread.records.base import to_json
from longthread.retrieval import cues
from longthread.retrieval.rewrite import Query, follows_up
from longthread.retrieval.table import Table
from longthread.store.chunks import CHUNK_ENCODING, Chunk
from longthread.store.revisions import Later

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NAME_CHARS, _MOST_DATES, _TAIL_CHARS = 80, 6, 100
_GAP = "…"
# A list's number, a heading or the start of a code block belongs to what follows it.
_DANGLING = re.compile(r"(?:\n[#* \t]*(?:\d+[.)、]|# [^\n]*|```\w+)\s*|(?<=[.:!?。：]) \d\d?[.)]\s*)+$")
WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


def time_of(chunk: Chunk) -> datetime:
    said = _EPOCH + timedelta(microseconds=chunk.said)
    return said.astimezone(timezone(timedelta(seconds=chunk.utc_offset))) if chunk.utc_offset else said


def heading(chunk: Chunk) -> str:
    days = (chunk.said // 1_000_000 + chunk.utc_offset) // 86_400
    return _heading(days, chunk.session_title, chunk.session_id, chunk.shared_by)


@functools.lru_cache(maxsize=4096)
def _heading(days: int, title: str | None, session_id: str, shared_by: str | None) -> str:
    """A session's id is shown only if it is made of words, since a number or a hash tells a reader nothing."""
    day = _EPOCH.date() + timedelta(days)
    name = f" {conversation_name(title, session_id)}" if title or not re.search(r"\d", session_id) else ""
    return f"[{day} {WEEKDAYS[day.weekday()]}{name}{whose(shared_by)}]"


def dates(chunk: Chunk) -> str:
    """A line with the other days on which the same was said."""
    days = sorted({str(time_of(each).date()) for each in chunk.repeats} - {str(time_of(chunk).date())})
    listed = ", ".join(days if len(days) <= _MOST_DATES else [days[0], _GAP, *days[2 - _MOST_DATES :]])
    return f"\n  (Also said on {listed}.)" if days else ""


def whose(shared_by: str | None) -> str:
    return "" if shared_by is None else f", shared by {to_json(' '.join(shared_by.split()))}"


def conversation_name(title: str | None, session_id: str) -> str:
    """On one line, and in quotation marks unless it is a plain id, so that no title can pass for anything else."""
    name = " ".join((title or "").split()) or session_id
    name = name if len(name) <= _NAME_CHARS else f"{name[:_NAME_CHARS]}…"
    return name if not title and re.fullmatch(r"[\w.-]+", name) else to_json(name)


def label(chunk: Chunk) -> str:
    """A tool's name never stands alone, where it could pass for a person's."""
    if chunk.call:
        return f"tool result of {chunk.call}:"
    if chunk.machine_written:
        return "automated message:"
    if chunk.role in ("user", "assistant") or chunk.speaker == chunk.role:
        return f"{chunk.speaker}:"
    return f"{chunk.role} {chunk.speaker}:"


def note(later: Iterable[Later], beside: str, shared_by: str | None = None) -> str:
    """A line for each later statement, to follow the one that it changes, unless it stands `beside` that already."""
    who = "the user" if shared_by is None else to_json(" ".join(shared_by.split()))
    new = (each for each in sorted(set(later)) if each.text not in beside)
    return "".join(f'\n  (Later, on {each.said:%Y-%m-%d}, {who} said: "{" ".join(each.text.split())}")' for each in new)


def merged(chunks: Iterable[Chunk]) -> list[list[Chunk]]:
    """In time order, with adjacent spans of one message in one run."""
    runs: list[list[Chunk]] = []
    for chunk in sorted(chunks, key=lambda chunk: (chunk.place, chunk.pk)):
        if runs and runs[-1][-1].pk + 1 == chunk.pk and runs[-1][-1].end == chunk.start:
            runs[-1].append(chunk)
        else:
            runs.append([chunk])
    for run in runs:
        if (last := run[-1]).continues and (found := _DANGLING.search(last.text, len(last.text) - _TAIL_CHARS)):
            run[-1] = last._replace(text=last.text[: found.start()], end=last.end - len(found[0]))
    return runs


def render(runs: list[list[Chunk]], closing: str, counter: TokenCounter, *, gaps: bool) -> tuple[dict[str, str], int]:
    """The message, and its exact size.

    Counting is the dearest step of a large context. No token runs on from the end of a line into a letter, a digit
    or a bracket, so a line that quotes one chunk unchanged takes the count that was stored with it.
    """
    lines, uncounted, above, known = [], [], None, 0
    labels: Counter[str] = Counter()
    noted = any(chunk.later for run in runs for chunk in run)
    said = "".join(chunk.text for run in runs for chunk in run if chunk.from_user) if noted else ""
    for before, run in pairwise([runs[0], *runs]):
        first, speaker = run[0], label(run[0])
        if above != (above := (first.session_pk, heading(first))):
            lines.append(above[1])
            uncounted.append(lines[-1])
        elif gaps and first.seq > before[0].seq + 1 + bool(first.call):  # A result's label stands for its call.
            lines.append(_GAP)
            known += 1
        text = "".join([chunk.text for chunk in run]).strip()
        shown = ("…" if first.start else "") + quoted(text) + ("…" if run[-1].continues else "")
        shown += dates(first) if first.repeats else ""
        shown += note((each for chunk in run for each in chunk.later), said, first.shared_by) if noted else ""
        lines.append(f"{speaker} {shown}")
        stored = len(run) == 1 and len(shown) == len(text)
        labels[speaker] += stored
        if stored:
            known += first.tokens
        else:
            uncounted.append(lines[-1])
    message = frame("recalled_history", (body := "\n".join(lines)) + (closing and f"\n{closing}"))
    if counter.name != CHUNK_ENCODING or body not in message["content"] or not all(e[0].isalnum() for e in labels):
        return message, counter.message(message)
    known += sum(counter.count_recurring(speaker) * times for speaker, times in labels.items())
    return message, known + counter.message({"content": message["content"].replace(body, "\n".join(uncounted), 1)})


TINY = 5
"""A text of so few tokens is never a repeat, since each "yes" answers another question."""
_REPLY_BYTES, _FOLLOW_UP_TOKENS, _LONG_REPLY = 280, 30, 40
_LATER_START = 0.93  # A text tends to make its point early.
_MOST_DIFFERENT = 0.2
_CLAUSE_END = re.compile(rf"{SENTENCE_END.pattern} | [,;:]\s+ | [，：]", re.VERBOSE)
_WHOLE_WORD = re.compile(r"(?<!\S)(\S+?)[,;:]?\s")
_CODE = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_WORD = re.compile(rf"[^\s,.!?;:\"“”*，。！？；：、{CJK}]++(?:[.,:]\d+)*+|[{CJK}]")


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


def with_replies_cut(wanted: Sequence[Chunk], clear: Collection[int], query: Query, is_live: bool) -> list[Chunk]:
    """A reply stays whole if it is `clear`ly needed, or if the input may follow up on one or asks what was said."""
    if is_live or query.leans_back or cues.ABOUT_ASSISTANT.search(query.gist):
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
    replies: list[tuple[object, set[str], int]] = []
    for chunk in wanted:
        words = tuple(filterfalse(cues.FILLERS.__contains__, _WORD.findall(chunk.text.lower())))
        key: object = chunk.pk if chunk.tokens <= TINY or chunk.role == "tool" else (chunk.speaker, words)
        if chunk.speaker == "assistant" and chunk.tokens > _LONG_REPLY and not chunk.near_tool:
            # No more bits differ than words do, so the bits rule out most pairs quickly.
            own, bits = set(words), sum({1 << hash(word) % 1024 for word in words})
            most = len(own) * _MOST_DIFFERENT / (1 - _MOST_DIFFERENT) + 1
            near = (each for each in replies if (bits ^ each[2]).bit_count() <= most)
            if (key := next((name for name, other, _ in near if _are_alike(own, other)), key)) not in groups:
                replies.append((key, own, bits))
        groups.setdefault(key, []).append(chunk)
    ordered = (sorted(group, key=lambda chunk: chunk.place) for group in groups.values())
    return [latest._replace(repeats=tuple(earlier)) if earlier else latest for *earlier, latest in ordered]


def _are_alike(one: set[str], other: set[str]) -> bool:
    is_close = len(differing := one ^ other) <= _MOST_DIFFERENT * max(len(one), len(other))
    return is_close and not cues.NUMBER_OR_DENIAL.search(" ".join(differing))
