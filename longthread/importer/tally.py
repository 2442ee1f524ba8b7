"""Counts what an import does, in bounded memory, and makes the report."""

from collections import Counter

from longthread.importer.limits import MAX_LISTED
from longthread.records.base import storable
from longthread.records.imports import ImportFailure, ImportReport

_MAX_REASONS = 100


class Tally:
    def __init__(self) -> None:
        self.sessions = self.added = self.duplicates = self.failed = 0
        self.formats: Counter[str] = Counter()
        self._skipped: Counter[str] = Counter()
        self._left_out: Counter[str] = Counter()
        self._skipped_files: list[str] = []
        self._failures: list[ImportFailure] = []
        self._notices: dict[str, None] = {}
        self._session_ids: list[str] = []

    @property
    def messages(self) -> int:
        return self.added + self.duplicates

    def session(self, session_id: str) -> None:
        self.sessions += 1
        if self.sessions <= MAX_LISTED:
            self._session_ids.append(session_id)

    def skip(self, reason: str, count: int = 1) -> None:
        _count(self._skipped, reason, count)

    def leave_out(self, reason: str, count: int = 1) -> None:
        _count(self._left_out, reason, count)

    def skip_file(self, name: str, reason: str = "file that is not a chat") -> None:
        self.skip(reason)
        if len(self._skipped_files) < MAX_LISTED:
            self._skipped_files.append(storable(name))

    def fail(self, file: str, line: int | None, reason: str) -> None:
        self.failed += 1
        if self.failed <= MAX_LISTED:
            self._failures.append(ImportFailure(file=storable(file), line=line, reason=storable(reason[:600])))

    def notice(self, text: str) -> None:
        if len(self._notices) < MAX_LISTED:
            self._notices[storable(text)] = None

    def report(self, *, dry_run: bool) -> ImportReport:
        return ImportReport(
            sessions=self.sessions,
            added=self.added,
            duplicates=self.duplicates,
            skipped=self._skipped.total(),
            failed=self.failed,
            skipped_by_reason=dict(self._skipped.most_common()),
            skipped_files=self._skipped_files,
            left_out=dict(self._left_out.most_common()),
            failures=self._failures,
            notices=list(self._notices),
            formats=dict(self.formats),
            session_ids=self._session_ids,
            dry_run=dry_run,
        )


def _count(counter: Counter[str], reason: str, count: int) -> None:
    # Reasons quote type names from the file, so there can be any number of them.
    reason = storable(reason[:80])
    if count > 0:
        counter[reason if reason in counter or len(counter) < _MAX_REASONS else "other"] += count
