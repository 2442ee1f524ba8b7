"""The jobs that turn what the user said into long-term memories, and into requests to forget."""

import uuid
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta

import numpy as np
from sqlalchemy import Connection

from longthread.errors import UnavailableError
from longthread.ingest import projects
from longthread.ingest.fallbacks import note_fallback
from longthread.jobs import queue
from longthread.jobs.queue import Work
from longthread.jobs.worker import Commit
from longthread.language.facts.reading import SCENE_TURNS, Reading, acting_after, readings
from longthread.language.facts.weights import Embed, fitted_for
from longthread.memory.distilling_llm import with_llm
from longthread.memory.quotations import quoted, unsure
from longthread.models.embedding import Embedder, Vectors
from longthread.models.llm import Llm
from longthread.records.messages import StoredMessage
from longthread.store import groups, hidden, history, memories, prompts, revisions, sessions
from longthread.store.database import Database, in_batches
from longthread.store.memories import Entry, Stored
from longthread.store.profiles import set_profile

_KNOWN_READ, _REREAD_AT_ONCE = 1000, 200
_TURNS_AT_ONCE, _EMBED_BATCH = 16, 48

_Read = list[tuple[StoredMessage, Reading]]


@dataclass(frozen=True)
class Distiller:
    database: Database
    embedder: Embedder
    llm: Llm | None
    ttl_seconds: Mapping[str, float]

    def distil(self, work: Work) -> Commit:
        llm = self.llm if self.llm and "facts" in self.llm.tasks else None
        read, others = self._read(work, every_word=llm is not None)
        entries = [entry for each in read for entry in quoted(*each)] if llm is None else self._by(llm, work, read)

        def commit(connection: Connection) -> None:
            self._store(connection, work, read, entries, others)
            note_fallback(connection, self.llm, "facts")

        return commit

    def reread(self, work: Work) -> Commit:
        """Judge what an earlier release distilled. Nothing new shows as a memory, since it may have been deleted."""
        assert work.session_pk is not None
        with self.database.read() as connection:
            session = sessions.session_by_pk(connection, work.session_pk)
        if session is None or session.abandoned_from is not None:
            return lambda connection: None
        part = replace(work, last_seq=min(work.last_seq, work.first_seq + _REREAD_AT_ONCE - 1))
        read, others = self._read(part, every_word=True)

        def commit(connection: Connection) -> None:
            held = memories.from_messages(connection, work.user_pk, [turn.pk for turn, _ in read])
            by_turn = {turn.pk: reading for turn, reading in read}
            withdraw(connection, work, held, [e for e in held if not _stands(e, by_turn[e.message_pk or 0])])
            new = [
                unsure(turn, found.text)
                for turn, reading in read
                for found in reading.statements
                if not any(each.message_pk == turn.pk and _overlaps(each, found.text) for each in held)
            ]
            self._store(connection, work, read, new, others)
            if part != work:
                queue.enqueue(connection, [("reread", replace(work, first_seq=part.last_seq + 1))])

        return commit

    def _read(self, work: Work, *, every_word: bool) -> tuple[_Read, set[str]]:
        """The user's turns with what each says, and the names of the other people in the chat."""
        assert work.session_pk is not None
        with self.database.read() as connection:
            others = groups.others(connection, work.session_pk)
            found = history.texts_between(connection, work.session_pk, work.first_seq, work.last_seq)
        turns = [turn for turn in found if turn.from_user and turn.speaker not in others]

        def by(embed: Embed | None) -> _Read:
            read = _readings(turns, embed, 0)
            if any(each.statements or each.forgets or (every_word and each.own) for each in read):
                acting = acting_after(self._texts_before(work), embed)
                read = _readings(turns, embed, acting) if acting else read
            return list(zip(turns, read, strict=True))

        with suppress(UnavailableError):  # while the model is down, wording alone decides
            return by(self._embed if fitted_for(self.embedder.name) else None), others
        return by(None), others

    def _texts_before(self, work: Work) -> list[str]:
        assert work.session_pk is not None
        with self.database.read() as connection:
            return [
                turn.text
                for turn in history.user_texts_before(connection, work.session_pk, work.first_seq, SCENE_TURNS)
            ]

    def _embed(self, texts: Sequence[str]) -> Vectors:
        return np.concatenate([self.embedder.embed(each) for each in in_batches(texts, _EMBED_BATCH)])

    def _by(self, llm: Llm, work: Work, read: _Read) -> list[Entry]:
        assert work.session_pk is not None
        with self.database.read() as connection:
            project = session.project if (session := sessions.session_by_pk(connection, work.session_pk)) else ""
            stored = memories.latest_shared(connection, work.user_pk, _KNOWN_READ, written=False, project=project)
        return list(with_llm(llm, read, {each.memory.key: each.searched for each in stored}))

    def _store(
        self, connection: Connection, work: Work, read: _Read, entries: Sequence[Entry], others: set[str]
    ) -> None:
        assert work.session_pk is not None
        for entry in entries:
            ttl = self.ttl_seconds.get(entry.kind)
            expiry = entry.expires_at if ttl is None else entry.valid_from + timedelta(seconds=ttl)
            project = projects.inherited(connection, work.session_pk, entry)
            # Saying the same words again undoes neither the caller's correction nor their pin.
            corrected, pinned = memories.callers_marks(connection, work.user_pk, entry.key, project)
            if not corrected:
                memories.add(
                    connection, work.user_pk, replace(entry, expires_at=expiry, pinned=pinned, project=project)
                )
        if entries:
            memories_changed(connection, work.user_pk, work.background)
        if requests := [_request(turn, *words) for turn, reading in read for words in reading.forgets]:
            hidden.add(connection, work.user_pk, requests)
            queue.enqueue_once(connection, "review", Work(work.user_pk, background=work.background))
        if others:  # the first of them looked like the user until a second one spoke
            held = memories.said_by(connection, work.user_pk, work.session_pk, others)
            withdraw(connection, work, held, held)


def memories_changed(connection: Connection, user_pk: int, background: bool = False) -> None:
    for kind in ("index_memories", "profile"):
        queue.enqueue_once(connection, kind, Work(user_pk, background=background))


def withdraw(connection: Connection, work: Work, held: Iterable[Stored], wrong: Iterable[Stored]) -> None:
    """The wrong ones among those held, unless the caller has pinned or edited them."""
    amended = {each.memory.key for each in held if not each.is_distillers}
    if pks := [each.pk for each in wrong if each.memory.key not in amended and not each.is_withdrawn]:
        prompts.forget(connection, work.user_pk, "memory", pks)
        revisions.delete(connection, pks)
        memories.withdraw(connection, pks)
        set_profile(connection, work.user_pk, value=None)
        memories_changed(connection, work.user_pk, work.background)


def _readings(turns: Sequence[StoredMessage], embed: Embed | None, acting: int) -> list[Reading]:
    read: list[Reading] = []
    for batch in in_batches(turns, _TURNS_AT_ONCE):
        read += readings([turn.text for turn in batch], embed, read[-1].acting if read else acting)
    return read


def _request(turn: StoredMessage, start: int, end: int, names_subject: bool) -> hidden.Request:
    """Its id is the same each time that the turn is read."""
    name = uuid.uuid5(uuid.NAMESPACE_OID, f"{turn.id} {turn.created_at.timestamp()} {start}").hex[:16]
    return hidden.Request(name, turn.created_at, turn.pk, start, end, names_subject)


def _overlaps(stored: Stored, text: str) -> bool:
    """An LLM's wording cannot be traced to one clause."""
    return stored.memory.origin == "llm" or stored.searched in text or text in stored.searched


def _stands(stored: Stored, reading: Reading) -> bool:
    if stored.memory.origin == "llm":
        return bool(reading.own)
    return any(_overlaps(stored, each.text) for each in reading.statements)
