"""Choose the cases of a run. Everything is read first, so that a bad file is found before a long wait."""

import contextlib
import itertools
import random
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from longthread.errors import InvalidInputError
from longthread.evals.cases import Case, Line
from longthread.evals.datasets import data_files, load_cases, read_file
from longthread.evals.indexes import USER, apart
from longthread.evals.labelled_lines import line_of
from longthread.facade.longthread import Longthread
from longthread.importer.run import import_files
from longthread.settings import Settings


def labelled_cases(paths: Sequence[Path], limit: int | None) -> list[Case]:
    return list(itertools.islice((case for path in paths for case in load_cases(path) if case.questions), limit))


def histories(paths: Sequence[Path], limit: int | None, settings: Settings, warn: Callable[[str], None]) -> list[Case]:
    """The histories to plant in are each labelled case, and then all other chat files as one history."""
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
    return [*cases, *([_imported(chats, settings, warn)] if chats else [])][:limit]


def sample(case: Case, count: int, seed: int) -> Case:
    """Keep `count` questions. They are drawn at random, since data sets list their questions by type."""
    numbers = range(len(case.questions))
    chosen = random.Random(f"{seed} {case.name}").sample(numbers, min(count, len(numbers)))
    return replace(case, questions=tuple(case.questions[number] for number in sorted(chosen)))


def _imported(paths: Sequence[Path], settings: Settings, warn: Callable[[str], None]) -> Case:
    """Read chat files through a temporary store, so that the history is exactly what `longthread ingest` would keep."""
    with (
        tempfile.TemporaryDirectory(prefix="longthread-eval-") as folder,
        Longthread(settings=apart(settings, Path(folder)), worker=False) as store,
    ):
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
