"""The JSON Lines format for a history and questions of one's own. docs/harness.md describes it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from pydantic import Field

from longthread.errors import InvalidInputError
from longthread.evals.cases import Case, Line, Question
from longthread.records.base import Identifier, Moment, Record, parse, storable
from longthread.records.messages import Message, text_of

_UNDATED_START = datetime(2024, 1, 1, tzinfo=UTC)
_PAUSE = timedelta(minutes=1)


class _CaseAndSession(Record):
    case: Identifier | None = None
    session: Identifier = "default"


class _QuestionLine(Record):
    case: Identifier | None = None
    session: Identifier | None = None
    question: str = Field("", min_length=1)
    input: str = Field("", min_length=1)
    """This replaces `question` for one that is asked where it stands."""
    evidence: list[Identifier]
    outdated: tuple[Identifier, ...] = ()
    forbidden: list[str] = []
    category: Identifier = "general"
    answer: str | int | float | None = None
    now: Moment | None = None


@dataclass
class _PartialCase:
    lines: dict[str, Line] = field(default_factory=dict)
    questions: dict[int, Question] = field(default_factory=dict)
    """The keys are line numbers."""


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
    cases: dict[str, _PartialCase] = defaultdict(_PartialCase)
    for number, row in rows:
        try:
            if not isinstance(row, dict) or not row.keys() & {"role", "question", "input"}:
                raise InvalidInputError('expected an object with "role" (a message), "question" or "input"')
            if "role" in row:
                place = parse(_CaseAndSession, {key: row[key] for key in ("case", "session") if key in row})
                _add_message(cases[place.case or default_name], place.session, row)
            else:
                asked = parse(_QuestionLine, row)
                partial = cases[asked.case or default_name]
                partial.questions[number] = _question(asked, len(partial.lines))
        except InvalidInputError as error:
            raise InvalidInputError(f"line {number}: {error}") from None
    return [_finish(name, partial) for name, partial in cases.items()]


def _add_message(partial: _PartialCase, session: str, row: dict[str, Any]) -> None:
    message = parse(Message, {key: value for key, value in row.items() if key not in ("case", "session")})
    line_id = message.id or f"#{len(partial.lines) + 1}"
    if line_id in partial.lines:
        raise InvalidInputError(f"id: {line_id!r} is used twice. Give each message of a case its own id.")
    partial.lines[line_id] = line_of(message, line_id, session, next(reversed(partial.lines.values()), None))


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


def _finish(name: str, partial: _PartialCase) -> Case:
    lines, positions = tuple(partial.lines.values()), {label: at for at, label in enumerate(partial.lines)}
    for number, question in partial.questions.items():
        for label in (*question.evidence, *question.outdated):
            if label not in partial.lines:
                raise InvalidInputError(f"line {number}: case {name!r} has no message with the id {label!r}")
            if not partial.lines[label].text.strip():
                raise InvalidInputError(f"line {number}: message {label!r} has no text, so it cannot be evidence")
            if question.after is not None and positions[label] >= question.after:
                raise InvalidInputError(
                    f"line {number}: message {label!r} comes after this input, which sees only the messages above it. "
                    'Move the line down, or write "question" for "input".'
                )
        if not lines:
            raise InvalidInputError(f"line {number}: case {name!r} has no messages. Put them in the same file.")
    return Case(name, lines, tuple(_timed(question, lines) for question in partial.questions.values()))


def _timed(question: Question, lines: tuple[Line, ...]) -> Question:
    if question.after is None or question.now:
        return question
    return replace(
        question, now=lines[question.after - 1].created_at + _PAUSE if question.after else lines[0].created_at
    )
