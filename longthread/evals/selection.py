"""From the paths of a run to its cases. Everything is read first, so that a bad file is found before a long wait."""

import contextlib
import itertools
import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from longthread.errors import ConflictError, InvalidInputError
from longthread.evals.cases import Case, Line
from longthread.evals.datasets import data_files, load_cases, read_file
from longthread.evals.labelled_lines import line_of
from longthread.ingest.files.importer import import_files
from longthread.records.messages import Added, Message, digest_of


def labelled_cases(paths: Sequence[Path], limit: int | None) -> list[Case]:
    return list(itertools.islice((case for path in paths for case in load_cases(path) if case.questions), limit))


def histories(paths: Sequence[Path], limit: int | None, warn: Callable[[str], None]) -> list[Case]:
    """To plant in: each labelled case, and then all other chat files as one history."""
    cases, chats = [], []
    for path in paths:
        found = []
        for file in data_files(path):
            with contextlib.suppress(InvalidInputError):  # the importer has the last word on it
                found += read_file(file)
        if any(case.questions for case in found):
            cases += found
        else:
            chats.append(path)
    return [*cases, *([_imported(chats, warn)] if chats else [])][:limit]


def sample(case: Case, count: int, seed: int) -> Case:
    """At random, since data sets list their questions by type."""
    numbers = range(len(case.questions))
    chosen = random.Random(f"{seed} {case.name}").sample(numbers, min(count, len(numbers)))
    return replace(case, questions=tuple(case.questions[number] for number in sorted(chosen)))


def _imported(paths: Sequence[Path], warn: Callable[[str], None]) -> Case:
    collector = _Collector()
    report = import_files(collector, "reader", paths)
    problems = [f"{one.file}: {f'line {one.line}: ' if one.line else ''}{one.reason}" for one in report.failures]
    if not report.added:
        raise InvalidInputError(problems[0] if problems else f"{paths[0]}: holds no messages")
    if problems:
        warn(f"{report.failed} unreadable records or files were left out. The first: {problems[0]}")
    sessions = []
    numbers = itertools.count(1)
    for session, messages in collector.sessions.items():
        lines: list[Line] = []
        for message in messages.values():
            lines.append(line_of(message, str(next(numbers)), session, lines[-1] if lines else None))
        sessions.append(lines)
    sessions.sort(key=lambda lines: lines[-1].created_at)
    return Case(paths[0].resolve().stem, tuple(itertools.chain.from_iterable(sessions)))


class _Collector:
    """Takes an import into memory. The importer tells conversations apart by its duplicates and conflicts."""

    def __init__(self) -> None:
        self.sessions: dict[str, dict[str, Message]] = {}

    def add(
        self,
        user_id: str,
        session_id: str,
        messages: Sequence[Message],
        *,
        background: bool = False,
        dry_run: bool = False,
        title: str | None = None,
    ) -> Added:
        stored, ids = self.sessions.get(session_id, {}), [str(message.id) for message in messages]
        new: dict[str, Message] = {}
        clashing = []
        for key, message in zip(ids, messages, strict=True):
            first = stored.get(key) or new.setdefault(key, message)
            if first is not message and digest_of(first.body()) != digest_of(message.body()):
                clashing.append(key)
        if clashing:
            raise ConflictError("These ids belong to other messages.", ids=clashing)
        if new and not dry_run:
            self.sessions.setdefault(session_id, stored).update(new)
        return Added(added=len(new), duplicates=len(messages) - len(new), ids=ids)
