"""Readers for LoCoMo, REALTALK, BEAM and LongMemEval, in their publishers' formats.

They take parsed JSON, and let a KeyError, TypeError or ValueError escape where it has another shape.
"""

import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from longthread.evals.cases import Case, Line, Question, answerable

# LoCoMo's category 5 asks about things that were never said, so it has no evidence to recall.
_LOCOMO_TYPES = {1: "multi-hop", 2: "temporal", 3: "open-domain", 4: "single-hop"}
_REALTALK_TYPES = {1: "multi-hop", 2: "temporal", 3: "commonsense"}
_BEAM_ANSWER_KEYS = ("answer", "ideal_answer", "ideal_summary", "expected_compliance")
_BEAM_MARKER = "->->"
_BEAM_FIRST_DAY = datetime(2024, 1, 1, tzinfo=UTC)
_DIALOGUE_ID = re.compile(r"D\d+:\d+")
_SECOND = timedelta(seconds=1)


def read_locomo(sample: Mapping[str, Any]) -> Case:
    lines = _two_people(sample["conversation"])
    return answerable(str(sample["sample_id"]), lines, _dialogue_questions(sample["qa"], _LOCOMO_TYPES))


def read_realtalk(name: str, chat: Mapping[str, Any]) -> Case:
    return answerable(name, _two_people(chat), _dialogue_questions(chat["qa"], _REALTALK_TYPES))


def _two_people(talk: Mapping[str, Any]) -> Iterator[Line]:
    """The first speaker takes the user's role and the other the assistant's. Both keep their names."""
    numbers = sorted(int(key[8:]) for key in talk if key.startswith("session_") and key[8:].isdecimal())
    user = talk.get("speaker_a")
    for session in (f"session_{number}" for number in numbers):
        opened = _dialogue_time(talk[f"{session}_date_time"])
        for position, turn in enumerate(talk[session]):
            user = user or turn["speaker"]
            photo = f" [photo: {turn['blip_caption']}]" if turn.get("blip_caption") else ""
            yield Line(
                id=str(turn["dia_id"]),
                session=session,
                role="user" if turn["speaker"] == user else "assistant",
                text=(turn.get("text") or turn.get("clean_text") or "") + photo,
                created_at=_dialogue_time(turn["date_time"]) if "date_time" in turn else opened + position * _SECOND,
                name=str(turn["speaker"]),
            )


def _dialogue_time(text: str) -> datetime:
    return _utc(text, "%I:%M %p on %d %B, %Y" if " on " in text else "%d.%m.%Y, %H:%M:%S")


def _dialogue_questions(entries: list[dict[str, Any]], types: Mapping[int, str]) -> Iterator[Question]:
    for entry in entries:
        if category := types.get(entry["category"]):
            # Some labels hold several ids in one string.
            evidence = tuple(found for label in _leaves(entry["evidence"]) for found in _DIALOGUE_ID.findall(label))
            yield Question(str(entry["question"]), evidence, category, _answer(entry, "answer"))


def read_beam(name: str, batches: list[dict[str, Any]], probes: Mapping[str, list[dict[str, Any]]]) -> Case:
    """Each batch is a session, dated by its first time anchor. Messages follow each other a second apart."""
    lines: list[Line] = []
    day = _BEAM_FIRST_DAY
    for number, batch in enumerate(batches, start=1):
        turns = [turn for exchange in batch["turns"] for turn in exchange]
        if anchors := [turn["time_anchor"] for turn in turns if turn.get("time_anchor")]:
            day = _utc(anchors[0], "%B-%d-%Y")
        for turn in turns:
            said = day + len(lines) * _SECOND
            lines.append(Line(str(turn["id"]), f"batch-{number}", turn["role"], _unmarked(turn["content"]), said))
    return answerable(name, lines, (_beam_question(kind, probe) for kind in probes for probe in probes[kind]))


def _unmarked(text: str) -> str:
    """Remove the reference to its plan, such as "->-> 3,7", that BEAM's generator left after a message."""
    before, marker, after = text.rpartition(_BEAM_MARKER)
    return before.rstrip() if marker and len(after.split()) <= 1 else text


def _beam_question(category: str, probe: Mapping[str, Any]) -> Question:
    sources = probe.get("source_chat_ids")
    updated = isinstance(sources, dict) and "updated_info" in sources
    return Question(
        text=str(probe["question"]),
        evidence=tuple(_leaves(sources)),
        category=category,
        answer=_answer(probe, *_BEAM_ANSWER_KEYS),
        outdated=tuple(_leaves(probe["source_chat_ids"].get("original_info"))) if updated else (),
    )


def read_longmemeval(instance: Mapping[str, Any]) -> Case:
    """Read one question with a history of its own. The turns marked `has_answer` are its evidence."""
    name, category = str(instance["question_id"]), str(instance["question_type"])
    dates = map(_longmemeval_time, instance["haystack_dates"])
    haystack = zip(dates, instance["haystack_sessions"], strict=True)
    lines, evidence = [], []
    for number, (opened, turns) in enumerate(sorted(haystack, key=lambda entry: entry[0]), start=1):
        for position, turn in enumerate(turns):
            # The published session ids can give away which sessions hold the answer, so they are not passed on.
            said = opened + position * _SECOND
            lines.append(line := Line(f"{number}:{position}", f"session-{number}", turn["role"], turn["content"], said))
            if turn.get("has_answer"):
                evidence.append(line)
    replaced = [line for line in evidence if category == "knowledge-update" and line.session != evidence[-1].session]
    question = Question(
        text=str(instance["question"]),
        evidence=tuple(line.id for line in evidence),
        category=category,
        answer=_answer(instance, "answer"),
        now=_longmemeval_time(instance["question_date"]),
        outdated=tuple(line.id for line in replaced),
    )
    # An id that ends in "_abs" marks a question about something that was never said.
    return answerable(name, lines, [] if name.endswith("_abs") else [question])


def _longmemeval_time(text: str) -> datetime:
    """Read a time such as "2023/05/20 (Sat) 02:21"."""
    return _utc(" ".join(part for part in text.split() if not part.startswith("(")), "%Y/%m/%d %H:%M")


def _utc(text: str, pattern: str) -> datetime:
    return datetime.strptime(text, pattern).replace(tzinfo=UTC)


def _answer(entry: Mapping[str, Any], *keys: str) -> str | None:
    return next((str(entry[key]) for key in keys if entry.get(key) is not None), None)


def _leaves(labels: object) -> list[str]:
    """Return the ids, however they are nested in lists and objects."""
    if isinstance(labels, dict | list):
        return [leaf for child in (labels.values() if isinstance(labels, dict) else labels) for leaf in _leaves(child)]
    return [] if labels is None else [str(labels)]
