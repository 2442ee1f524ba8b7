"""The durable queue. A job is committed with the messages it is for, and deleted with the commit of its results."""

import functools
import uuid
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, get_args

from sqlalchemy import ColumnElement, Connection, Select, bindparam, case, func, literal, select

from longthread.records.base import storable
from longthread.store.prepared import Prepared
from longthread.store.schema import jobs

Kind = Literal[
    "hide", "index", "index_memories", "embed_memories", "embed_user", "embed_rest",
    "link", "distil", "summarise", "wrap_up", "summarise_user", "profile", "reread", "review",
]  # fmt: skip
"""The most urgent comes first. The user's turns are a tenth of the text and most of its use."""
_RANKS = {kind: rank for rank, kind in enumerate(get_args(Kind), -1)}

BEFORE_READING: tuple[Kind, ...] = ("hide", "index", "index_memories")
"""A read first runs these jobs of the user's live writes."""
EMBEDDING_KINDS: tuple[Kind, ...] = ("embed_memories", "embed_user", "embed_rest")
POINT_KINDS: tuple[Kind, ...] = ("index", "index_memories", *EMBEDDING_KINDS)
LEASE = timedelta(seconds=10)
MAX_ATTEMPTS = 5
_RETRY = timedelta(seconds=0.1)
_STALL = timedelta(seconds=3)
# One job is short enough for a live write to wait behind it.
_JOB_MESSAGES, _JOB_BYTES = 200, 200_000
_HUGE_BYTES = 1_000_000
_JOINED_MESSAGES = 64
_IMPORTED = 100  # This is added to a rank, so that live writes go before imports.


@dataclass(frozen=True)
class Work:
    """The messages that a job is for."""

    user_pk: int
    session_pk: int | None = None
    first_seq: int = 0
    last_seq: int = 0
    background: bool = False


@dataclass(frozen=True)
class Job:
    kind: Kind
    work: Work
    attempts: int
    lease: str


def _priority(kind: Kind, background: bool) -> int:
    return _RANKS[kind] + _IMPORTED * background


# Built once, since building a statement costs more than running it.
_CHANGE = jobs.update().where(jobs.c.pk == bindparam("job"))
_FINISH = jobs.delete().where(jobs.c.lease == bindparam("held"))
_OF_USER = select(jobs.c.pk, jobs.c.state).where(jobs.c.user_pk == bindparam("user"))
_LIVE_INDEXING = Prepared(_OF_USER.where(jobs.c.priority.in_([literal(_priority(k, False)) for k in BEFORE_READING])))
_IMPORT_INDEXING = Prepared(_OF_USER.where(jobs.c.priority == _priority("index", True)).limit(1))
# "+ 0" keeps the planner on a session's few jobs, away from the thousands that an import queues for its user.
_SAME_IN_SESSION = (jobs.c.session_pk == bindparam("session"), jobs.c.priority + 0 == bindparam("rank"))
# The lock keeps a worker from starting that job before this transaction's writes are visible.
_WAITING = select(jobs.c.pk).where(jobs.c.state == "ready").limit(1).with_for_update(skip_locked=True)
_WAITING_FOR_SESSION = _WAITING.where(*_SAME_IN_SESSION)
_WAITING_FOR_USER = _WAITING.filter_by(user_pk=bindparam("user"), priority=bindparam("rank"), session_pk=None)
_JUST_BEFORE = (jobs.c.attempts == 0, jobs.c.last_seq == bindparam("after"), jobs.c.first_seq > bindparam("since"))
_LENGTHEN = jobs.update().filter_by(pk=_WAITING_FOR_SESSION.where(*_JUST_BEFORE).correlate(None).scalar_subquery())


def portions(user_pk: int, session_pk: int, sizes: Sequence[tuple[int, int]], background: bool) -> Iterator[Work]:
    """Divide messages, given as (seq, bytes), into the work of single jobs.

    A huge message is queued alone and as an import is, so that no read waits for it to be indexed.
    """
    first, total = 0, 0
    for at, (seq, size) in enumerate(sizes):
        total += size
        is_last = at == len(sizes) - 1 or sizes[at + 1][1] >= _HUGE_BYTES
        if is_last or total >= _JOB_BYTES or at - first + 1 >= _JOB_MESSAGES:
            yield Work(user_pk, session_pk, sizes[first][0], seq, background or size >= _HUGE_BYTES)
            first, total = at + 1, 0


def enqueue(
    connection: Connection, entries: Iterable[tuple[Kind, Work]], *, attempts: int = 0, delay: timedelta = timedelta()
) -> None:
    common = {"due_at": datetime.now(UTC) + delay, "attempts": attempts}
    rows = [{"kind": k, "priority": _priority(k, work.background), **common, **vars(work)} for k, work in entries]
    if rows:
        connection.execute(jobs.insert(), rows)


def make_due(connection: Connection, user_pk: int, kind: Kind) -> None:
    """End the delay of an import's jobs."""
    delayed = (jobs.c.user_pk == user_pk, jobs.c.kind == kind, jobs.c.state == "ready")
    connection.execute(jobs.update().where(*delayed), {"due_at": datetime.now(UTC)})


def enqueue_joined(connection: Connection, kinds: Iterable[Kind], work: Work) -> None:
    """Enqueue, or lengthen a waiting job that ends where this begins. A backlog then goes in batches."""
    span = {"after": work.first_seq - 1, "since": work.last_seq - _JOINED_MESSAGES, "last_seq": work.last_seq}
    for kind in kinds:
        values = {"session": work.session_pk, "rank": _priority(kind, work.background), **span}
        if not connection.execute(_LENGTHEN, values).rowcount:
            enqueue(connection, [(kind, work)])


def enqueue_once(connection: Connection, kind: Kind, work: Work) -> None:
    """Enqueue, unless the same job is waiting already and will see the same data."""
    values = {"user": work.user_pk, "session": work.session_pk, "rank": _priority(kind, work.background)}
    if connection.scalar(_WAITING_FOR_USER if work.session_pk is None else _WAITING_FOR_SESSION, values) is None:
        enqueue(connection, [(kind, work)])


def _is_due(kinds: frozenset[Kind], live: bool, priority: ColumnElement[int] = jobs.c.priority) -> ColumnElement[bool]:
    backgrounds = (False,) if live else (False, True)
    priorities = sorted(_priority(kind, background) for kind in kinds for background in backgrounds)
    return priority.in_(priorities) & (jobs.c.state != "failed") & (jobs.c.due_at <= bindparam("now"))


@functools.cache
def _most_urgent(kinds: frozenset[Kind], live: bool, of_user: bool, lock: bool = False) -> Select[Any]:
    query = select(jobs).where(_is_due(kinds, live)).order_by(jobs.c.priority, jobs.c.pk).limit(1)
    query = query.where(jobs.c.user_pk == bindparam("user")) if of_user else query
    return query.with_for_update(skip_locked=True) if lock else query


@functools.cache
def _next_user(kinds: frozenset[Kind], live: bool) -> Select[Any]:
    due = _is_due(kinds, live, jobs.c.priority + 0)  # "+ 0": go by the users' index
    return select(jobs.c.user_pk).where(due, jobs.c.user_pk > bindparam("user")).order_by(jobs.c.user_pk).limit(1)


def next_user(connection: Connection, kinds: Collection[Kind], after: int, live_for: int | None = None) -> int | None:
    """Whose turn it is after this user's, among those with a job due. Live writes go before imports.

    With `live_for`, only that user's live writes count.
    """
    now, alone = {"now": datetime.now(UTC)}, live_for is not None
    first = connection.execute(_most_urgent(frozenset(kinds), alone, alone), now | {"user": live_for}).first()
    if first is None or alone:
        return None if first is None else live_for
    query = _next_user(frozenset(kinds), not first.background)
    found: int | None = connection.scalar(query, now | {"user": after}) or connection.scalar(query, now | {"user": 0})
    return found


def claim(connection: Connection, kinds: Collection[Kind], user_pk: int | None, *, live: bool = False) -> Job | None:
    """Lease the most urgent job that is due, or whose lease ran out: of one user or of any, and perhaps no import's."""
    query = _most_urgent(frozenset(kinds), live=live, of_user=user_pk is not None, lock=True)
    row = connection.execute(query, {"now": datetime.now(UTC), "user": user_pk}).first()
    if row is None:
        return None
    work = Work(row.user_pk, row.session_pk, row.first_seq, row.last_seq, row.background)
    job = Job(row.kind, work, row.attempts + 1, uuid.uuid4().hex)
    leased = {"state": "running", "attempts": job.attempts, "lease": job.lease, "due_at": datetime.now(UTC) + LEASE}
    connection.execute(_CHANGE, {"job": row.pk, **leased})
    return job


def renew(connection: Connection, leases: Collection[str]) -> None:
    """A job that another transaction has locked cannot be claimed either, so it is not waited for."""
    free = select(jobs.c.pk).where(jobs.c.lease.in_(leases)).with_for_update(skip_locked=True).correlate(None)
    connection.execute(jobs.update().where(jobs.c.pk.in_(free)), {"due_at": datetime.now(UTC) + LEASE})


def finish(connection: Connection, job: Job) -> bool:
    """Remove the job. False if it is no longer ours: its lease was taken over, or its messages were deleted."""
    return connection.execute(_FINISH, {"held": job.lease}).rowcount == 1


def is_held(connection: Connection, job: Job) -> bool:
    return connection.scalar(select(jobs.c.pk).where(jobs.c.lease == job.lease).with_for_update()) is not None


def fail(connection: Connection, job: Job, error: str) -> None:
    """The job itself went wrong: retry with a growing delay, a bounded number of times.

    After that each half of its messages gets one try, and so on, until only the messages at fault have failed.
    """
    work = job.work
    if job.attempts >= MAX_ATTEMPTS and work.first_seq < work.last_seq and finish(connection, job):
        middle = (work.first_seq + work.last_seq) // 2
        halves = replace(work, last_seq=middle), replace(work, first_seq=middle + 1)
        enqueue(connection, [(job.kind, half) for half in halves], attempts=MAX_ATTEMPTS - 1)
        return
    state = "failed" if job.attempts >= MAX_ATTEMPTS else "ready"
    _release(connection, job, _RETRY * 2**job.attempts, state=state, error=storable(error))


def hand_back(connection: Connection, job: Job, outage: str | None = None) -> None:
    """Put a job back at no cost in attempts. With an `outage` it stalls for a while, and is then tried again."""
    state, delay = ("stalled", _STALL) if outage else ("ready", timedelta())
    _release(connection, job, delay, state=state, error=outage and storable(outage), attempts=job.attempts - 1)


def _release(connection: Connection, job: Job, delay: timedelta, **values: Any) -> None:
    values |= {"lease": None, "due_at": datetime.now(UTC) + delay}
    connection.execute(jobs.update().where(jobs.c.lease == job.lease), values)


def revive(connection: Connection) -> None:
    """Give failed and stalled jobs a fresh start, and bring those of an earlier release to today's kinds and ranks."""
    connection.execute(jobs.delete().where(jobs.c.kind.not_in(_RANKS)))
    priority = case(_RANKS, value=jobs.c.kind) + case((jobs.c.background, _IMPORTED), else_=0)
    connection.execute(jobs.update().where(jobs.c.priority != priority).values(priority=priority))
    _start_afresh(connection, jobs.c.state.in_(["failed", "stalled"]))


def restart(connection: Connection, user_pk: int) -> None:
    """Have a user's jobs start afresh, so that none commits, or tells in its error, what it read before this."""
    # Waiting jobs are locked too, so that none starts until the caller's changes are visible.
    connection.execute(select(jobs.c.pk).where(jobs.c.user_pk == user_pk).with_for_update()).all()
    _start_afresh(connection, (jobs.c.user_pk == user_pk) & ((jobs.c.state != "ready") | jobs.c.error.is_not(None)))


def _start_afresh(connection: Connection, which: ColumnElement[bool]) -> None:
    fresh = {"state": "ready", "attempts": 0, "error": None, "lease": None, "due_at": datetime.now(UTC)}
    connection.execute(jobs.update().where(which), fresh)


def discard(connection: Connection, kinds: Collection[Kind]) -> bool:
    """Delete all jobs of these kinds. True if one of them was running."""
    return "running" in connection.scalars(jobs.delete().where(jobs.c.kind.in_(kinds)).returning(jobs.c.state)).all()


def waiting(connection: Connection, session_pk: int, kind: Kind) -> list[tuple[int, int]]:
    """The first and last seq of each of a session's unfinished jobs of one kind."""
    query = select(jobs.c.first_seq, jobs.c.last_seq).where(jobs.c.session_pk == session_pk, jobs.c.kind == kind)
    return [(first, last) for first, last in connection.execute(query)]


def unindexed(connection: Connection, user_pk: int) -> tuple[list[int], bool]:
    """The live index jobs still to come for a user, and whether any other of their messages is not searchable yet."""
    rows = _LIVE_INDEXING.rows(connection, user=user_pk)
    coming = [row.pk for row in rows if row.state in ("ready", "running")]
    imported = _IMPORT_INDEXING.scalar(connection, user=user_pk)
    return coming, len(coming) < len(rows) or imported is not None


def points_to_come(connection: Connection, *, live: bool) -> bool:
    """Whether any job is still to write to the index. Those of live writes count only with `live`."""
    priorities = {_priority(kind, background) for kind in POINT_KINDS for background in (True, not live)}
    query = select(jobs.c.pk).where(jobs.c.priority.in_(priorities), jobs.c.state != "failed")
    return connection.scalar(query.limit(1)) is not None


@dataclass
class Backlog:
    jobs: Counter[tuple[str, str]] = field(default_factory=Counter)
    """The number of jobs, by kind and state."""
    messages: Counter[str] = field(default_factory=Counter)
    """The number of messages that wait, by kind of job."""
    errors: list[str] = field(default_factory=list)
    live_wait_seconds: float = 0
    """How long the oldest job of a live write has been due. An import's jobs may rightly wait for hours."""
    unswept: int = 0
    """The number of deletions whose points are still in the index. Only the health check counts them."""

    def count(self, *states: str) -> int:
        return sum(number for (_, state), number in self.jobs.items() if state in states)


def backlog(connection: Connection, user_pk: int | None) -> Backlog:
    """The unfinished jobs of one user, or of everyone."""
    groups = (jobs.c.kind, jobs.c.state, jobs.c.background)
    spans = func.sum(jobs.c.last_seq - jobs.c.first_seq + 1)
    query = select(*groups, func.count(), spans, func.max(jobs.c.error), func.min(jobs.c.due_at))
    query = query if user_pk is None else query.where(jobs.c.user_pk == user_pk)
    found, now = Backlog(), datetime.now(UTC)
    for kind, state, background, number, messages, error, due_at in connection.execute(query.group_by(*groups)):
        found.jobs[kind, state] += number
        if error and error not in found.errors:
            found.errors.append(error)
        if state != "failed":
            found.messages[kind] += int(messages)
            if not background:
                found.live_wait_seconds = max(found.live_wait_seconds, (now - due_at).total_seconds())
    return found
