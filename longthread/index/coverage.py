"""What SQL expects of the index, and how a point that is lacking is queued again."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from longthread.index.vectors import Point
from longthread.jobs import queue
from longthread.jobs.queue import Work
from longthread.store.chunks import MEMORY_ORDINAL, ORDINAL_BITS, chunk_pk
from longthread.store.database import in_batches
from longthread.store.memories import with_keys
from longthread.store.schema import chunks, memories, messages
from longthread.store.schema import jobs as job_rows

LAST_KEY = 2**62


class Expected(NamedTuple):
    """A point that was written. A memory's has session 0."""

    pk: int
    user_pk: int
    session_pk: int
    text: str
    embedded: bool


def count(connection: Connection) -> int:
    """How many points there should be, once no job is left."""
    of_memories = select(func.count()).where(memories.c.indexed > 0)
    return sum(connection.scalar(query) or 0 for query in (select(func.count()).select_from(chunks), of_memories))


def without_source(connection: Connection, points: Sequence[Point]) -> list[Point]:
    """The points whose message or memory no longer exists."""
    gone: list[Point] = []
    for table in (messages, memories):
        chosen = [point for point in points if (point.author == "memory") == (table is memories)]
        batches = in_batches(sorted({point.pk >> ORDINAL_BITS for point in chosen}))
        found = {pk for batch in batches for pk in connection.scalars(select(table.c.pk).where(table.c.pk.in_(batch)))}
        gone += [point for point in chosen if point.pk >> ORDINAL_BITS not in found]
    return gone


def expected(connection: Connection, first: int, last: int) -> list[Expected]:
    """The points with keys in this range, but for those that are queued to be written again. Needs a snapshot."""
    return [*_of_chunks(connection, first, last), *_of_memories(connection, first, last)]


def _of_chunks(connection: Connection, first: int, last: int) -> list[Expected]:
    query = select(chunks.c.pk, chunks.c.user_pk, chunks.c.text, messages.c.session_pk, messages.c.seq).join(messages)
    rows = connection.execute(query.where(chunks.c.pk.between(first, last))).all()
    spans = select(job_rows.c.session_pk, job_rows.c.kind, job_rows.c.first_seq, job_rows.c.last_seq)
    spans = spans.where(
        job_rows.c.session_pk.in_({row.session_pk for row in rows}), job_rows.c.kind.in_(queue.POINT_KINDS)
    )
    unfinished = defaultdict(list)
    for session_pk, *span in connection.execute(spans):
        unfinished[session_pk].append(span)
    found = []
    for pk, user_pk, text, session_pk, seq in rows:
        coming = {kind for kind, low, high in unfinished[session_pk] if low <= seq <= high}
        if "index" not in coming:
            found.append(Expected(pk, user_pk, session_pk, text, embedded=not coming))
    return found


def _of_memories(connection: Connection, first: int, last: int) -> list[Expected]:
    within = memories.c.pk.between(first >> ORDINAL_BITS, ((last + 1) >> ORDINAL_BITS) - 1)
    query = select(memories.c.pk, memories.c.user_pk, memories.c.indexed).where(within, memories.c.indexed > 0)
    rows = connection.execute(query).all()
    failed = select(job_rows.c.user_pk).where(job_rows.c.kind == "embed_memories", job_rows.c.state == "failed")
    rejected = set(connection.scalars(failed.where(job_rows.c.user_pk.in_({row.user_pk for row in rows}))))
    texts = {each.pk: each.searched for each in with_keys(connection, [row.pk for row in rows])}
    return [
        Expected(chunk_pk(pk, MEMORY_ORDINAL), user_pk, 0, texts[pk], embedded=level == 2 and user_pk not in rejected)
        for pk, user_pk, level in rows
    ]


def key_after(connection: Connection, first: int, count: int) -> int:
    """The key up to which, from `first`, there are at most `count` chunks and as many memories."""
    of_chunk = select(chunks.c.pk).where(chunks.c.pk >= first).order_by(chunks.c.pk)
    of_memory = select(memories.c.pk * (1 << ORDINAL_BITS) + MEMORY_ORDINAL)
    of_memory = of_memory.where(memories.c.pk >= first >> ORDINAL_BITS).order_by(memories.c.pk)
    ends = (connection.scalar(query.offset(count - 1).limit(1)) for query in (of_chunk, of_memory))
    return min((end for end in ends if end is not None), default=LAST_KEY)


def newest_keys(connection: Connection, count: int) -> set[int]:
    """The key at which the newest `count` chunks begin, and the newest memory's."""
    newest = select(chunks.c.pk).order_by(chunks.c.pk.desc()).offset(count - 1).limit(1)
    return {connection.scalar(newest) or 0, chunk_pk(connection.scalar(select(func.max(memories.c.pk))) or 0, 0)}


def queue_again(connection: Connection, user_pk: int, points: Sequence[Expected]) -> None:
    """Queue the jobs that write these points. The vectors that the index still has are not made anew."""
    of_chunks = {point.pk >> ORDINAL_BITS for point in points if point.session_pk}
    spans = select(messages.c.session_pk, messages.c.seq).where(messages.c.pk.in_(of_chunks))
    for session_pk, seq in connection.execute(spans.order_by(messages.c.pk)).all():
        queue.enqueue_joined(connection, ["index"], Work(user_pk, session_pk, seq, seq, background=True))
    if of_memories := {point.pk >> ORDINAL_BITS for point in points if not point.session_pk}:
        connection.execute(memories.update().where(memories.c.pk.in_(of_memories)), {"indexed": 0})
        queue.enqueue_once(connection, "index_memories", Work(user_pk, background=True))
