"""Finds the cases in files and folders, and reads the JSON Lines format of docs/harness.md."""

import contextlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from pydantic import Field

from longthread.errors import InvalidInputError
from longthread.evals import benchmarks
from longthread.evals.cases import Case, Line, Question
from longthread.evals.indexes import USER, temporary
from longthread.importer.run import import_files
from longthread.records.base import Identifier, Moment, Record, parse, storable
from longthread.records.messages import Message, text_of
from longthread.settings import Settings

_SUFFIXES = (".json", ".jsonl", ".ndjson")
_PLANT = "For a chat without questions, add --plant."
_BEAM_QUESTIONS = Path("probing_questions", "probing_questions.json")


def histories(paths: Sequence[Path], settings: Settings, warn: Callable[[str], None]) -> list[Case]:
    """The histories to plant in are each labelled case, and then all other chat files as one history."""
    cases, chats = [], []
    for path in paths:
        found = []
        with contextlib.suppress(InvalidInputError):  # The importer has the last word on it.
            found = list(load_cases(path))
        if any(case.questions for case in found):
            cases += found
        else:
            chats.append(path)
    return [*cases, *([_imported(chats, settings, warn)] if chats else [])]


def _imported(paths: Sequence[Path], settings: Settings, warn: Callable[[str], None]) -> Case:
    """Read chat files through a temporary store, so that the history is exactly what `longthread ingest` would keep."""
    with temporary(settings, worker=False) as store:
        report = import_files(store, USER, paths)
        problems = [f"{one.file}: {f'line {one.line}: ' if one.line else ''}{one.reason}" for one in report.failures]
        if not report.added:
            raise InvalidInputError(problems[0] if problems else f"{paths[0]}: holds no messages")
        if problems:
            warn(f"{report.failed} unreadable records or files were left out. The first: {problems[0]}")
        sessions = [each for each in store.export_user(USER).sessions if each.messages]
    sessions.sort(key=lambda each: (each.messages[-1].created_at, each.session.id))
    lines: list[Line] = []
    for each in sessions:
        for message in each.messages:
            lines.append(line_of(message, str(len(lines) + 1), each.session.id, lines[-1] if lines else None))
    return Case(paths[0].resolve().stem, tuple(lines))


def load_cases(path: Path) -> Iterator[Case]:
    """Yield the cases in a file, or in the JSON files below a folder."""
    if not path.exists():
        raise InvalidInputError(f"{path}: no such file or folder")
    below = (file for file in path.rglob("*") if file.suffix in _SUFFIXES and file.parts[-2:] != _BEAM_QUESTIONS.parts)
    for file in sorted(filter(Path.is_file, below)) if path.is_dir() else [path]:
        try:
            yield from (case for case in _cases(file) if case.lines)
        except InvalidInputError as error:
            raise InvalidInputError(f"{file}: {error}") from None


def _cases(file: Path) -> list[Case]:
    text = _read(file)
    rows = [(number, row) for number, row in enumerate(text.split("\n"), start=1) if row.strip()]
    if rows and _is_labelled_line(rows[0][1]):
        return read_labelled_lines(file.stem, ((number, _parse(row, number)) for number, row in rows))
    data = _parse(text)
    first = data[0] if isinstance(data, list) and data else data
    keys = set(first) if isinstance(first, dict) else set()
    entries = data if isinstance(data, list) else [data]
    if {"conversation", "qa"} <= keys:
        return _each("LoCoMo", entries, benchmarks.read_locomo)
    if {"session_1", "qa"} <= keys:
        return _each("REALTALK", entries, lambda chat: benchmarks.read_realtalk(file.stem, chat))
    if "haystack_sessions" in keys:
        return _each("LongMemEval", entries, benchmarks.read_longmemeval)
    if {"batch_number", "turns"} <= keys:
        if not ((folder := file.resolve().parent) / _BEAM_QUESTIONS).is_file():
            raise InvalidInputError(f"a BEAM chat needs {_BEAM_QUESTIONS} beside it")
        name, probes = f"beam-{folder.parent.name}-{folder.name}", _parse(_read(folder / _BEAM_QUESTIONS))
        return _each("BEAM", [entries], lambda batches: benchmarks.read_beam(name, batches, probes))
    raise InvalidInputError(f"not LoCoMo, REALTALK, BEAM, LongMemEval or Longthread's JSON Lines. {_PLANT}")


def _is_labelled_line(row: str) -> bool:
    try:
        keys = json.loads(row).keys()
    except (ValueError, AttributeError, RecursionError):
        return False
    return bool(keys & {"role", "question", "input", "evidence"}) and "haystack_sessions" not in keys


def _each(kind: str, entries: list[Any], read: Callable[[Any], Case]) -> list[Case]:
    cases = []
    for number, entry in enumerate(entries, start=1):
        try:
            cases.append(read(entry))
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
            cause = f"the field {error} is missing" if isinstance(error, KeyError) else str(error)
            where = f"entry {number}: " if len(entries) > 1 else ""
            raise InvalidInputError(f"{where}looks like {kind}, but {cause}") from None
    return cases


def _read(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InvalidInputError(f"line {line}: not UTF-8 text. {_PLANT}") from None


def _parse(text: str, first_line: int = 1) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        where = f"line {first_line + error.lineno - 1}, column {error.colno}"
        raise InvalidInputError(f"{where}: not valid JSON ({error.msg}). {_PLANT}") from None
    except (ValueError, RecursionError):
        raise InvalidInputError(f"line {first_line}: the JSON is nested too deeply, or a number is too long") from None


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
