"""The JSON Lines format for a history and questions of one's own. docs/harness.md describes it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

from pydantic import Field

from longthread.errors import InvalidInputError
from longthread.evals.cases import Case, Line, Question
from longthread.records.base import Identifier, Moment, Record, parse, storable
from longthread.records.messages import Message, text_of

_UNDATED_START = datetime(2024, 1, 1, tzinfo=UTC)
_PAUSE = timedelta(minutes=1)


class _Place(Record):
    case: Identifier | None = None
    session: Identifier | None = None


class _QuestionLine(_Place):
    question: str = Field("", min_length=1)
    input: str = Field("", min_length=1)
    """This replaces `question` for one that is asked where it stands."""
    evidence: list[Identifier]
    outdated: tuple[Identifier, ...] = ()
    forbidden: list[str] = []
    category: Identifier = "general"
    answer: str | int | float | None = None
    now: Moment | None = None


def line_of(message: Message, line_id: str, session: str, previous: Line | None) -> Line:
    """A message without a time is put a second after the one before it, so that runs repeat exactly."""
    body = message.body() | {flag: True for flag in ("time_inferred", "machine_written") if getattr(message, flag)}
    said = message.created_at
    if said is None:
        said = previous.created_at + timedelta(seconds=1) if previous else _UNDATED_START
        body["time_inferred"] = True
    return Line(line_id, session, message.role, text_of(body), said, message.name, body)


def read_labelled_lines(default_name: str, rows: Iterable[tuple[int, Any]]) -> list[Case]:
    """`rows` pairs each parsed line with its number, which any error names."""
    lines: dict[str, dict[str, Line]] = defaultdict(dict)
    questions: dict[str, dict[int, Question]] = defaultdict(dict)
    for number, row in rows:
        try:
            if not isinstance(row, dict) or not row.keys() & {"role", "question", "input"}:
                raise InvalidInputError('expected an object with "role" (a message), "question" or "input"')
            place = parse(_Place, {key: row[key] for key in _Place.model_fields if key in row})
            said = lines[name := place.case or default_name]
            if "role" not in row:
                questions[name][number] = _question(parse(_QuestionLine, row), len(said))
                continue
            message = parse(Message, {key: row[key] for key in row if key not in _Place.model_fields})
            if (line_id := message.id or f"#{len(said) + 1}") in said:
                raise InvalidInputError(f"id: {line_id!r} is used twice. Give each message of a case its own id.")
            said[line_id] = line_of(message, line_id, place.session or "default", next(reversed(said.values()), None))
        except InvalidInputError as error:
            raise InvalidInputError(f"line {number}: {error}") from None
    return [_checked(name, tuple(said.values()), questions[name]) for name, said in lines.items()]


def _question(row: _QuestionLine, messages_before: int) -> Question:
    if row.question and row.input:
        raise InvalidInputError('give "question" (it sees the whole history) or "input" (the messages above), not both')
    if row.outdated and set(row.evidence) <= set(row.outdated):
        raise InvalidInputError("evidence: must name a message that is not outdated, namely the correction")
    if not all(text.strip() for text in row.forbidden):
        raise InvalidInputError("forbidden: a blank text would be found in every context")
    return Question(
        text=storable(row.question or row.input),
        evidence=tuple(dict.fromkeys(row.evidence)),
        category=row.category,
        answer=None if row.answer is None else storable(str(row.answer)),
        now=row.now,
        outdated=tuple(dict.fromkeys(row.outdated)),
        forbidden=tuple(dict.fromkeys(map(storable, row.forbidden))),
        session=row.session,
        after=messages_before if row.input else None,
    )


def _checked(name: str, lines: tuple[Line, ...], questions: dict[int, Question]) -> Case:
    """The questions are keyed by their line numbers. An input with no time is asked a minute after the last message."""
    positions = {line.id: at for at, line in enumerate(lines) if line.text.strip()}
    for number, question in questions.items():
        if not lines:
            raise InvalidInputError(f"line {number}: case {name!r} has no messages. Put them in the same file.")
        for label in (*question.evidence, *question.outdated):
            if label not in positions:
                raise InvalidInputError(f"line {number}: case {name!r} has no message with the id {label!r} and text")
            if question.after is not None and positions[label] >= question.after:
                raise InvalidInputError(f"line {number}: message {label!r} comes after this input, which cannot see it")
        if question.after is not None and not question.now:
            questions[number] = replace(question, now=lines[max(question.after - 1, 0)].created_at + _PAUSE)
    return Case(name, lines, tuple(questions.values()))
