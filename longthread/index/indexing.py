"""The jobs that make history searchable: keywords first, then dense vectors and the entity graph."""

import hashlib
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import islice
from typing import Any

from sqlalchemy import Connection, select

from longthread.errors import UnavailableError
from longthread.index.vectors import Author, Dense, Point, Scope, VectorIndex
from longthread.jobs import queue
from longthread.jobs.queue import Kind, Work
from longthread.jobs.worker import Commit, StoppingError
from longthread.language.dates import periods
from longthread.language.entities import entities, forms_of_address
from longthread.language.frames import spans_outside_frames
from longthread.language.prose import BULK, is_mostly_words, traits
from longthread.language.sentences import chunk_spans
from longthread.language.terms import document_vector, terms
from longthread.language.tokens import token_counter
from longthread.models.embedding import Embedder, Vectors
from longthread.records.base import to_json
from longthread.records.messages import StoredMessage, argument_spans
from longthread.store import chunks, graph, history, memories, schema, users
from longthread.store.chunks import ORDINAL_BITS, Chunk
from longthread.store.database import Database, get_meta, in_batches, insert_new, set_meta
from longthread.store.memories import Stored

EMBEDDER_KEY = "embedder"
NOT_BULK = schema.chunks.c.traits.bitwise_and(BULK) == 0
_POINTS_AT_ONCE = 32  # so that another user's search or text does not wait long behind them
_TURN_SECONDS = 0.5  # after which embedding makes room for another user's
_EDGES_AT_ONCE, _MEMORIES_AT_ONCE = 200, 128
_EMBEDDED_MEMORY_CHARS = 4000
_SHORT_RESULT_CHARS = 400
_MOST_PERIODS = 6
_LONGEST_EVENT = timedelta(days=93)  # a season still dates an event; a year does not
_OUTDATED = "The data was reindexed with another model than {!r}. Restart with the new LONGTHREAD_EMBEDDING_MODEL."


@dataclass(frozen=True)
class Indexer:
    database: Database
    index: VectorIndex
    embedder: Embedder
    stopping: threading.Event

    def index_keywords(self, work: Work) -> Commit:
        assert work.session_pk is not None
        with self.database.read() as connection:
            turns = history.texts_between(connection, work.session_pk, work.first_seq, work.last_seq)
        made = ((turn, row, point) for turn in turns for row, point in _chunked(work.user_pk, turn))
        rows: list[dict[str, Any]] = []
        kinds: set[Kind] = set()
        while batch := list(islice(made, _POINTS_AT_ONCE)):
            self._add([point for _, _, point in batch])
            rows += [row for _, row, _ in batch]
            kinds.update("embed_user" if turn.from_user else "embed_rest" for turn, _, _ in batch)

        def commit(connection: Connection) -> None:
            insert_new(connection, schema.chunks, rows)
            if rows:
                queue.enqueue_joined(connection, sorted({*kinds, "link"}), work)

        return commit

    def embed(self, work: Work, *, from_user: bool) -> Commit:
        """A job that runs long makes room for other users' jobs, and later goes on where it left off."""
        waiting = [chunk for chunk in self._without_bulk(work) if chunk.from_user == from_user]
        turn_ends, advanced = time.monotonic() + _TURN_SECONDS, False
        for batch in in_batches(waiting, _POINTS_AT_ONCE):
            if self.stopping.is_set() or (advanced and time.monotonic() >= turn_ends and self._others_wait(work)):
                raise StoppingError
            advanced |= self._embed_chunks(work.user_pk, batch)
        return lambda connection: None

    def _embed_chunks(self, user_pk: int, batch: Sequence[Chunk]) -> bool:
        """True if any of them lacked its vector. Known text reuses the one that it has."""
        with self.database.read() as connection:
            twins = chunks.first_twins(connection, user_pk, {chunk.fingerprint for chunk in batch})
        stored = self.index.get_dense(list({twin.pk for twin in twins} | {chunk.pk for chunk in batch}))
        lacking = [chunk for chunk in batch if chunk.pk not in stored]
        vectors = {twin.fingerprint: stored[twin.pk] for twin in twins if twin.pk in stored}
        vectors |= self._embedded({c.fingerprint: _embedded_text(c) for c in lacking if c.fingerprint not in vectors})
        self._set_dense({chunk.pk: vectors[chunk.fingerprint] for chunk in lacking})
        return bool(lacking)

    def _embedded(self, texts: dict[int, str]) -> dict[int, Dense]:
        return dict(zip(texts, self.embedder.embed(list(texts.values())), strict=True)) if texts else {}

    def _others_wait(self, work: Work) -> bool:
        with self.database.read() as connection:
            return queue.next_user(connection, queue.EMBEDDING_KINDS, after=work.user_pk) not in (None, work.user_pk)

    def index_memories(self, work: Work) -> Commit:
        with self.database.read() as connection:
            waiting = memories.every_value(connection, work.user_pk, _MEMORIES_AT_ONCE, indexed=0)
        vectors = [(each, document_vector(terms(each.searched))) for each in waiting]
        self._add([Point(m.point, vector, work.user_pk, 0, m.search_group, "memory", 0) for m, vector in vectors])
        return _memories_reached(1, waiting, work, "index_memories", "embed_memories")

    def embed_memories(self, work: Work) -> Commit:
        with self.database.read() as connection:
            waiting = memories.every_value(connection, work.user_pk, _MEMORIES_AT_ONCE, indexed=1)
        self._set_dense(self._embedded({each.point: each.searched[:_EMBEDDED_MEMORY_CHARS] for each in waiting}))
        return _memories_reached(2, waiting, work, "embed_memories", "review")

    def link(self, work: Work) -> Commit:
        found = self._without_bulk(work)
        with self.database.read() as connection:
            before = chunks.between(connection, work.session_pk, work.first_seq - 2, work.first_seq - 1)
        nicknames = list(_nicknames(before, found))
        mentions: list[tuple[int, str]] = []
        for chunk in found:
            if len(mentions) >= _EDGES_AT_ONCE:  # adding them again does no harm, should the job be rerun
                with self.database.write(durable=False) as connection:
                    if self.stopping.is_set() or not users.lock_user(connection, work.user_pk):
                        raise StoppingError
                    graph.add_mentions(connection, work.user_pk, mentions)
                mentions = []
            mentions += [(chunk.pk, entity) for entity in entities(chunk.text)]

        def commit(connection: Connection) -> None:
            graph.add_mentions(connection, work.user_pk, mentions)
            graph.add_nicknames(connection, work.user_pk, nicknames)

        return commit

    def _without_bulk(self, work: Work) -> list[Chunk]:
        with self.database.read() as connection:
            return chunks.between(connection, work.session_pk, work.first_seq, work.last_seq, NOT_BULK)

    def _add(self, points: Sequence[Point]) -> None:
        """What the points are of may have been deleted meanwhile. A later deletion sweeps them itself."""
        for batch in in_batches(points, _POINTS_AT_ONCE):
            self.index.add(batch)
        drop_orphans(self.database, self.index, points)

    def _set_dense(self, vectors: dict[int, Dense]) -> None:
        """The model is noted only once it has made a vector, so that a mistyped name does not bind the data folder."""
        if not vectors:
            return
        with self.database.read() as connection:
            known = get_meta(connection, EMBEDDER_KEY)
        if known is None:
            with self.database.write() as connection:
                set_meta(connection, EMBEDDER_KEY, self.embedder.name)
        elif known != self.embedder.name:
            raise UnavailableError(_OUTDATED.format(self.embedder.name))
        self.index.set_dense(vectors)


def is_current(connection: Connection, model: str) -> bool:
    """False once another process has moved the data to another embedding model."""
    return get_meta(connection, EMBEDDER_KEY) in (None, model)


@dataclass(frozen=True)
class OutdatedEmbedder:
    """Takes the place of a model whose vectors mean nothing in the index any more."""

    name: str

    def embed(self, texts: Sequence[str], *, query: bool = False) -> Vectors:
        raise UnavailableError(_OUTDATED.format(self.name))


def without_source(connection: Connection, points: Sequence[Point]) -> list[Point]:
    """The points whose message or memory no longer exists."""
    gone: list[Point] = []
    for table in (schema.messages, schema.memories):
        chosen = [point for point in points if (point.author == "memory") == (table is schema.memories)]
        batches = in_batches(sorted({point.pk >> ORDINAL_BITS for point in chosen}))
        found = {pk for batch in batches for pk in connection.scalars(select(table.c.pk).where(table.c.pk.in_(batch)))}
        gone += [point for point in chosen if point.pk >> ORDINAL_BITS not in found]
    return gone


def drop_orphans(database: Database, index: VectorIndex, points: Sequence[Point]) -> int:
    """Delete those of the points whose message or memory is gone, and return their number."""
    with database.read() as connection:
        orphans = without_source(connection, points)
    for user_pk in {point.user_pk for point in orphans}:
        index.delete(Scope(user_pk, pks=[point.pk for point in orphans if point.user_pk == user_pk]))
    return len(orphans)


def _memories_reached(level: int, done: list[Stored], work: Work, *next_jobs: Kind) -> Commit:
    def commit(connection: Connection) -> None:
        memories.change(connection, [each.pk for each in done], indexed=level)
        for kind in next_jobs if done else ():
            queue.enqueue_once(connection, kind, work)

    return commit


def _nicknames(before: list[Chunk], found: list[Chunk]) -> Iterator[tuple[int, str, str, bool]]:
    """Whoever is addressed is taken to be the last other person who spoke, or else the next."""
    talk = [chunk for chunk in (*before, *found) if chunk.from_user or chunk.role == "assistant"]
    for at, chunk in enumerate(talk):
        if chunk.start or chunk in before:
            continue
        claimed, called = forms_of_address(chunk.text)
        yield from ((chunk.pk, name, chunk.speaker, True) for name in claimed)
        for name in called:
            others = (other.speaker for other in (*talk[at::-1], *talk[at:]) if other.speaker != chunk.speaker)
            yield from ((chunk.pk, name, speaker, False) for speaker in islice(others, 1))


def spans_of(turn: StoredMessage) -> list[tuple[int, int, bool]]:
    """The start and the end of each chunk, and whether it is bulk. An agent's words are cut apart from its calls."""
    text, calls = turn.text, argument_spans(turn.body)
    is_result = turn.role in ("tool", "function") and len(text) > _SHORT_RESULT_CHARS
    traffic = 0 if is_result else text.rfind("\n", 0, calls[0][0]) + 1 if calls else len(text)
    parts = [part for a, b in spans_outside_frames(text) for part in ((a, min(b, traffic)), (max(a, traffic), b))]
    spans = ((at + a, at + b, text[at + a : at + b]) for at, stop in parts for a, b in chunk_spans(text[at:stop]))
    return [(a, b, a >= traffic and not is_mostly_words(piece)) for a, b, piece in spans if not piece.isspace()]


def _chunked(user_pk: int, turn: StoredMessage) -> Iterator[tuple[dict[str, Any], Point]]:
    text, spans = turn.text, spans_of(turn)
    counter = token_counter(chunks.CHUNK_ENCODING)
    counts = [counter.count(f" {text[start:end].strip()}\n") for start, end, _ in spans]
    total = sum(counts)
    author: Author = "user" if turn.from_user else "other"
    for ordinal, ((start, end, bulk), tokens) in enumerate(zip(spans, counts, strict=True)):
        piece, pk = text[start:end], chunks.chunk_pk(turn.pk, ordinal)
        named = [period for period in periods(piece, turn.created_at) if period.end - period.start <= _LONGEST_EVENT]
        times = [(period.start.timestamp(), period.end.timestamp()) for period in named[:_MOST_PERIODS]]
        digest = hashlib.blake2b(f"{turn.speaker}\0{piece.strip()}".encode(), digest_size=8).digest()
        row = {
            "pk": pk,
            "message_pk": turn.pk,
            "user_pk": user_pk,
            "start": start,
            "end": end,
            "tokens": tokens,
            "message_tokens": total,
            "traits": traits(piece) | BULK * bulk,
            "fingerprint": int.from_bytes(digest, signed=True),
            "periods": to_json(times) if times else None,
            "text": piece,
        }
        about = [(since + until) / 2 for since, until in times]
        vector, said = document_vector(terms(piece)), turn.created_at.timestamp()
        yield row, Point(pk, vector, user_pk, turn.session_pk, turn.role, "bulk" if bulk else author, said, about)


def _embedded_text(chunk: Chunk) -> str:
    """With the speaker's name, "I moved to Oslo" answers a question about that person."""
    text = chunk.text.strip()
    return text if chunk.speaker == chunk.role else f"{chunk.speaker}: {text}"
