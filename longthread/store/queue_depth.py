"""The job queue as a whole, across users and tenants."""

from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import Connection, func, select

from longthread.store import erasure
from longthread.store.schema import jobs


@dataclass(frozen=True)
class QueueDepth:
    jobs: dict[tuple[str, str], int]
    """By kind and state."""
    live_wait_seconds: float
    """How long the oldest job of a live write has been due. An import's jobs may rightly wait for hours."""
    unswept: int
    """Deletions whose points are still in the index."""

    def count(self, state: str) -> int:
        return sum(number for (_, each), number in self.jobs.items() if each == state)


def queue_depth(connection: Connection) -> QueueDepth:
    groups = (jobs.c.kind, jobs.c.state, jobs.c.background)
    query = select(*groups, func.count().label("jobs"), func.min(jobs.c.due_at).label("due_at")).group_by(*groups)
    counts: dict[tuple[str, str], int] = {}
    oldest = now = datetime.now(UTC)
    for row in connection.execute(query):
        counts[row.kind, row.state] = counts.get((row.kind, row.state), 0) + row.jobs
        if not row.background and row.state != "failed":
            oldest = min(oldest, row.due_at)
    unswept = sum(note.erased and not note.swept for note in erasure.notes(connection).values())
    return QueueDepth(counts, (now - oldest).total_seconds(), unswept)
