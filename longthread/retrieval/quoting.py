"""Render recalled chunks: word for word, in time order, under their date and speaker."""

import functools
from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime, timedelta, timezone

from longthread.language.frames import frame, quoted
from longthread.records.context import Passage
from longthread.store.chunks import Chunk

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


def time_of(chunk: Chunk) -> datetime:
    said = _EPOCH + timedelta(microseconds=chunk.said)
    return said.astimezone(timezone(timedelta(seconds=chunk.utc_offset))) if chunk.utc_offset else said


def day_of(chunk: Chunk) -> int:
    """Days since 1970, where the speaker was."""
    return (chunk.said // 1_000_000 + chunk.utc_offset) // 86_400


@functools.lru_cache(maxsize=4096)
def heading(day: int) -> str:
    when = date(1970, 1, 1) + timedelta(days=day)
    return f"[{when.isoformat()} {_WEEKDAYS[when.weekday()]}]"


def label(chunk: Chunk) -> str:
    """A tool's name never stands alone, where it could pass for a person's."""
    if chunk.machine_written:
        return "automated message:"
    if chunk.role in ("user", "assistant") or chunk.speaker == chunk.role:
        return f"{chunk.speaker}:"
    return f"{chunk.role} {chunk.speaker}:"


def merged(chunks: Iterable[Chunk]) -> list[list[Chunk]]:
    """In time order, with adjacent spans of one message in one run."""
    runs: list[list[Chunk]] = []
    for chunk in sorted(chunks, key=lambda chunk: (chunk.said, chunk.pk)):
        if runs and runs[-1][-1].pk + 1 == chunk.pk and runs[-1][-1].end == chunk.start:
            runs[-1].append(chunk)
        else:
            runs.append([chunk])
    return runs


def render(runs: Iterable[list[Chunk]]) -> dict[str, str]:
    lines, day = [], None
    for run in runs:
        if day != (day := day_of(run[0])):
            lines.append(heading(day))
        text = quoted("".join(chunk.text for chunk in run).strip())
        lines.append(f"{label(run[0])} {'…' if run[0].start else ''}{text}")
    return frame("recalled_history", "\n".join(lines))


def passage(run: list[Chunk], scores: Mapping[int, float]) -> Passage:
    first = run[0]
    whole = "".join([chunk.text for chunk in run]).lstrip()
    start, text = run[-1].end - len(whole), whole.rstrip()
    return Passage(
        text=text,
        session_id=first.session_id,
        message_id=first.message_id,
        role=first.role,
        speaker=first.speaker,
        created_at=time_of(first),
        start=start,
        end=start + len(text),
        score=round(max(scores[chunk.pk] for chunk in run), 4),
    )
