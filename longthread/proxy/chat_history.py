"""Keeps a session in step with the history that a chat client sends through the proxy."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import Connection, Row

from longthread.facade.core import Core
from longthread.ingest import erasing, writing
from longthread.proxy.resent import Alignment, Mark, align, fingerprint
from longthread.records.messages import Message, text_of
from longthread.store import branches, history, sessions, users
from longthread.store.database import in_batches

_LOOK_BACK = 2000  # messages by which a session may have outgrown the request, and still be recognised in it
_CANDIDATES, _PROBES = 16, 8
_SAME_OPENING = timedelta(hours=1)  # later than this, the same first message starts another conversation


@dataclass(frozen=True)
class Place:
    """Where a request stands in the history."""

    session_id: str
    last_seq: int
    last_id: str | None
    unstored: int
    """How many of the request's first messages come before all that the session holds."""


@dataclass(frozen=True)
class _Match:
    session: Row[Any]
    stored: list[Row[Any]]
    at: Alignment

    @property
    def left(self) -> list[Row[Any]]:
        """The branch that the request leaves. What others wrote to the session is not the client's to give up."""
        return [row for row in self.stored[self.at.kept :] if row.body is None]

    @property
    def certain(self) -> bool:
        """It is one conversation, rather than two that open with the same greeting or the same examples."""
        shared = self.stored[self.at.kept - self.at.shared : self.at.kept]
        return all(row.role != "user" for row in self.left) or any(row.origin == branches.REPLY for row in shared)


class ChatHistory:
    def __init__(self, core: Core) -> None:
        self._core = core

    def follow(self, user_id: str, session_id: str | None, sent: Sequence[Message]) -> Place:
        """Store what is new in a request, and set aside the branch that it leaves."""
        bodies = [message.body() for message in sent]
        marks = [Mark(fingerprint(body), body["role"], len(text_of(body).encode())) for body in bodies]
        alone = False
        while True:
            with self._core.write() as connection:
                if place := self._follow(connection, user_id, session_id, sent, marks, alone=alone):
                    return place
            alone = True

    def _follow(
        self,
        connection: Connection,
        user_id: str,
        session_id: str | None,
        sent: Sequence[Message],
        marks: Sequence[Mark],
        *,
        alone: bool,
    ) -> Place | None:
        """None if messages have to be moved, which needs the user held `alone` from the transaction's start."""
        if alone and (user_pk := sessions.find_user(connection, self._core.tenant, user_id)) is not None:
            users.hold(connection, user_pk, alone=True)
        name = session_id or self._recognise(connection, user_id, marks) or branches.unnamed_id()
        session = self._core.ensure_session(connection, user_id, name)
        writing.require_open(session)
        match = _match(connection, session, marks)
        new = match.at.new if match else 0
        if match and match.left:
            if not alone:
                return None
            staying = {mark.fingerprint for mark in marks[new:]}
            self._set_aside(connection, user_id, match, staying, abandoned=bool(session_id) or match.certain)
        self._append(connection, user_id, name, sent[new:], branches.SENT)
        last = branches.latest(connection, session.pk, 1)
        unstored = match.at.first if match and match.at.kept == match.at.shared else 0
        return Place(name, last[0].seq if last else 0, last[0].id if last else None, unstored)

    def add_reply(self, user_id: str, place: Place, reply: Message) -> None:
        """Store an answer, unless what it answers was deleted or edited while the model was at work."""
        with self._core.write() as connection:
            session = self._core.find_session(connection, user_id, place.session_id, lock=True)
            if session and (place.last_id is None or history.find_turn(connection, session.pk, place.last_id)):
                self._append(connection, user_id, place.session_id, [reply], branches.REPLY)

    def _recognise(self, connection: Connection, user_id: str, marks: Sequence[Mark]) -> str | None:
        """The unnamed session that a request continues."""
        probes = {mark.fingerprint for mark in [*marks[:1], *marks[-_PROBES:]]}
        found = branches.unnamed_with(connection, self._core.ensure_user(connection, user_id), probes, _CANDIDATES)
        if all(mark.role == "user" for mark in marks):
            recently = datetime.now(UTC) - _SAME_OPENING
            found = [row for row in found if row.messages <= len(marks) + 1 and row.last_message_at > recently]
        matches = [match for session in found if (match := _match(connection, session, marks))]
        likely = [match for match in matches if match.certain or match.at.shared >= len(match.left)]
        return max(likely, key=lambda match: (match.at.new, -len(match.left))).session.id if likely else None

    def _append(
        self, connection: Connection, user_id: str, session_id: str, new: Sequence[Message], origin: str
    ) -> None:
        prints = [fingerprint(message.body()) for message in new]
        drafts = [
            replace(draft, id=branches.message_id(origin, mark))
            for draft, mark in zip(history.draft(new), prints, strict=True)
        ]
        session = self._core.require_session(connection, user_id, session_id)
        writing.append(connection, session, drafts, background=False)
        if abandoned := self._core.find_session(connection, user_id, branches.abandoned_id(session_id)):
            branches.take_back(connection, abandoned, prints)

    def _set_aside(
        self, connection: Connection, user_id: str, match: _Match, staying: set[str], *, abandoned: bool
    ) -> None:
        """Move a branch to another session: an ordinary one, or if it was `abandoned` one that is never recalled."""
        session, left = match.session, match.left
        moving = {row.pk for row in left if row.fingerprint not in staying}
        turns = history.turns_between(connection, session.pk, left[0].seq, left[-1].seq)
        drafts = history.draft([turn.message() for turn in turns if turn.pk in moving])
        for batch in in_batches([row.seq for row in left]):
            erasing.erase_messages(connection, session.user_pk, session.pk, batch)
        if drafts and abandoned:
            aside = self._core.ensure_session(connection, user_id, branches.abandoned_id(session.id))
            history.append(connection, aside, drafts)
            sessions.set_title(connection, aside.pk, f"Edited and regenerated turns of {session.id}")
            sessions.set_closed(connection, aside.pk, datetime.now(UTC))
        elif drafts:
            other = self._core.ensure_session(connection, user_id, branches.unnamed_id())
            writing.append(connection, other, drafts, background=False)


def _match(connection: Connection, session: Row[Any], sent: Sequence[Mark]) -> _Match | None:
    stored = branches.latest(connection, session.pk, len(sent) + _LOOK_BACK)
    marks = [
        Mark(row.fingerprint if row.body is None else fingerprint(json.loads(row.body)), row.role, row.bytes)
        for row in stored
    ]
    at = align(sent, marks)
    return None if at is None else _Match(session, stored, at)
