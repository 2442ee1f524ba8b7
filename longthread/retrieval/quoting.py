"""Render recalled chunks: word for word, in time order, under their date, conversation and speaker."""

import functools
import re
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta, timezone
from itertools import pairwise

from longthread.language.frames import frame, quoted
from longthread.language.tokens import TokenCounter
from longthread.records.base import to_json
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
    """A session's id is shown only if it is made of words, since a number or a hash tells a reader nothing."""
    day, is_named = time_of(chunk).date(), chunk.session_title or not re.search(r"\d", chunk.session_id)
    name = f" {conversation_name(chunk.session_title, chunk.session_id)}" if is_named else ""
    return f"[{day} {WEEKDAYS[day.weekday()]}{name}{whose(chunk.shared_by)}]"


def dates(chunk: Chunk) -> str:
    """A line with the other days on which the same was said."""
    days = sorted({str(time_of(each).date()) for each in chunk.repeats} - {str(time_of(chunk).date())})
    listed = ", ".join(days if len(days) <= _MOST_DATES else [days[0], _GAP, *days[2 - _MOST_DATES :]])
    return f"\n  (Also said on {listed}.)" if days else ""


def whose(shared_by: str | None) -> str:
    return "" if shared_by is None else f", shared by {to_json(' '.join(shared_by.split()))}"


@functools.lru_cache(maxsize=4096)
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
