"""Counts what an import does, in bounded memory, and makes the report."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from longthread.importer.limits import MAX_LISTED
from longthread.records.base import storable
from longthread.records.imports import ImportFailure, ImportReport

_MAX_REASONS = 100


class Reasons(Counter[str]):
    def add(self, reason: str, count: int = 1) -> None:
        # Reasons quote type names from the file, so there can be any number of them.
        reason = storable(reason[:80])
        if count > 0:
            self[reason if reason in self or len(self) < _MAX_REASONS else "other"] += count


@dataclass
class Tally:
    on_stored: Callable[[], None] = lambda: None
    sessions: int = 0
    added: int = 0
    duplicates: int = 0
    memories: int = 0
    failed: int = 0
    formats: Counter[str] = field(default_factory=Counter)
    skipped_by_reason: Reasons = field(default_factory=Reasons)
    left_out: Reasons = field(default_factory=Reasons)
    skipped_files: list[str] = field(default_factory=list)
    failures: list[ImportFailure] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    session_ids: list[str] = field(default_factory=list)

    @property
    def outcomes(self) -> int:
        """It stands still over a file that gives neither a message nor a failure."""
        return self.added + self.duplicates + self.failed

    @property
    def passed_over(self) -> Counter[str]:
        return self.skipped_by_reason + self.left_out

    def stored(self, added: int, duplicates: int) -> None:
        self.added += added
        self.duplicates += duplicates
        self.on_stored()

    def skip_file(self, name: str, reason: str = "file that is not a chat") -> None:
        self.skipped_by_reason.add(reason)
        if len(self.skipped_files) < MAX_LISTED:
            self.skipped_files.append(storable(name))

    def fail(self, file: str, line: int | None, reason: str) -> None:
        self.failed += 1
        if self.failed <= MAX_LISTED:
            self.failures.append(ImportFailure(file=storable(file), line=line, reason=storable(reason[:600])))

    def report(self, *, dry_run: bool) -> ImportReport:
        counted = {name: value for name, value in vars(self).items() if name in ImportReport.model_fields}
        ranked = {name: dict(value.most_common()) for name, value in counted.items() if isinstance(value, Reasons)}
        return ImportReport(**counted | ranked, skipped=self.skipped_by_reason.total(), dry_run=dry_run)
