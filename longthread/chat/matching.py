"""Finds the session that a request continues, and where in it the request stands. It only reads."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from sqlalchemy import Connection, Row

from longthread.chat import queries
from longthread.chat.resent import LOOK_BEHIND, Alignment, MessageMark, align, align_by_id, erased, undecorated
from longthread.core import Core
from longthread.records.base import check_id
from longthread.records.messages import Message, text_of
from longthread.records.native import RESPONSES, kept
from longthread.records.proxied import fingerprint
from longthread.store import history, proxied
from longthread.store.fairness import paced

_LOOK_BACK = 2000  # messages by which a session may have outgrown the request, and still be recognised in it
_CANDIDATES, _PROBES = 16, 8
_SAME_OPENING = timedelta(hours=1)  # Later than this, the same first message starts another conversation.


@dataclass(frozen=True)
class Match:
    session: Row[Any] | None
    stored: list[Row[Any]]
    at: Alignment
    is_aligned: bool
    """False if nothing shows that the request repeats any of the session."""
    erased: Collection[int] = ()
    """The places in the request of messages that were erased. `at` does not count them."""
    plain: dict[int, str] = field(default_factory=dict)
    """By message key, the fingerprints of turns that were sent decorated and have now come back without that."""

    @property
    def left(self) -> list[Row[Any]]:
        """The branch that the request leaves. What others wrote to the session is not the client's to give up."""
        return [row for row in self.stored[self.at.kept :] if row.origin]

    @property
    def certain(self) -> bool:
        """It is one conversation, rather than two that open with the same greeting or the same examples."""
        shared = self.stored[self.at.kept - self.at.shared : self.at.kept]
        was_answered = bool(self.erased) or any(row.origin == "reply" for row in shared)
        return was_answered or all(row.role != "user" for row in self.left)


class Matcher:
    def __init__(
        self, core: Core, connection: Connection, user_id: str, sent: Sequence[Message], project: str | None
    ) -> None:
        self._core, self._connection, self._user_id, self._project = core, connection, user_id, project
        self._sent = [_mark(message.body()) for message in paced(sent)]
        prints = [mark.fingerprint for mark in self._sent]
        self._probes, self._candidates = {*prints[:1], *prints[-_PROBES:]}, list[Row[Any]]()
        buried = partial(proxied.buried_among, connection, core.tenant, user_id)
        self._buried = buried((kind, each) for each in set(prints) for kind in ("is", "before"))
        self._buried |= buried(
            ("after", before, each)
            for at, each in enumerate(prints)
            if ("is", each) in self._buried
            for before in ["", *prints[max(at - LOOK_BEHIND, 0) : at]]
        )
        self._buried |= buried(("opening", each) for each in prints if ("is", each) in self._buried)

    def find(self, session_id: str | None) -> Match:
        """Line the request up with the session of this name, or else with the unnamed one that it continues."""
        if session_id is not None:
            return self._match(self._core.find_session(self._connection, self._user_id, session_id))
        user_pk, project = self._core.find_user(self._connection, self._user_id), self._project
        self._candidates = queries.unnamed_with(self._connection, user_pk, self._probes, _CANDIDATES)
        found = [row for row in self._candidates if project is None or row.project in ("", project)]
        if all(mark.role == "user" for mark in self._sent):
            recently = datetime.now(UTC) - _SAME_OPENING
            found = [row for row in found if row.messages <= len(self._sent) + 1 and row.last_message_at > recently]
            found = [row for row in found if row.project == (project or "")]
        matches = [match for match in map(self._match, found) if match.is_aligned]
        likely = [match for match in matches if match.certain or match.at.shared >= len(match.left)]
        return max(likely, key=lambda match: (match.at.new, -len(match.left))) if likely else self._match(None)

    def has_new_candidates(self, connection: Connection, user_pk: int) -> bool:
        """True if another request has since stored what may be the same conversation."""
        now = queries.unnamed_with(connection, user_pk, self._probes, _CANDIDATES)
        return not {row.pk for row in now} <= {row.pk for row in self._candidates}

    def unstored(self, match: Match) -> int:
        """How many of the request's first messages the prompt may show, although the session does not hold them."""
        if not match.erased:
            return match.at.first if match.at.kept == match.at.shared else 0
        # An app's examples were erased with an earlier chat, and it opens each new one with them.
        began = match.session.created_at if match.session else datetime.now(UTC)
        times = (self._buried.get(("opening", self._sent[at].fingerprint), began) for at in match.erased)
        return len(match.erased) if max(times) < began and max(match.erased) < len(match.erased) else 0

    def _match(self, session: Row[Any] | None) -> Match:
        stored = queries.latest(self._connection, session.pk, len(self._sent) + _LOOK_BACK) if session else []

        def body_at(place: int) -> dict[str, Any]:
            return history.turns_at(self._connection, session.pk if session else 0, [stored[place].seq])[0].body

        prints = (row.fingerprint or fingerprint(body_at(at)) for at, row in enumerate(stored))
        marks = [MessageMark(next(prints), row.role, row.bytes, "", row.response_id, row.created_at) for row in stored]
        if found := align_by_id(self._sent, marks):
            return Match(session, stored, found, is_aligned=True)
        gone = set(erased(self._sent, marks, self._buried))
        if len(self._sent) == 1 and self._sent[0].role == "user" and gone:
            # A lone message opens a new chat, unless it asks again for the only answer of the chat that it opened.
            when = self._buried["after", "", self._sent[0].fingerprint]
            if session and session.created_at < when and all(mark.role != "user" for mark in marks):
                return Match(session, stored, Alignment(0, 0, 0), is_aligned=True, erased=gone)
            gone = set()
        sent = [mark for at, mark in enumerate(self._sent) if at not in gone]
        changes = undecorated(sent, marks, lambda place: text_of(body_at(place)))
        changes = {at: now for at, now in changes.items() if stored[at].origin}
        plain = {stored[at].pk: now for at, now in changes.items() if now}
        staying = [at for at in range(len(stored)) if changes.get(at, True)]
        marks = [replace(marks[at], fingerprint=now) if (now := changes.get(at)) else marks[at] for at in staying]
        if (found := align(sent, marks, is_resent=bool(gone))) is None:
            return Match(session, stored, Alignment(0, 0, len(stored)), is_aligned=False, erased=gone)
        return Match(session, [stored[at] for at in staying], found, is_aligned=True, erased=gone, plain=plain)


def response_id_of(body: Mapping[str, Any]) -> str | None:
    found = kept(body, RESPONSES, "response_id")
    return check_id(found, "response_id") if found else None


def _mark(body: Mapping[str, Any]) -> MessageMark:
    text = text_of(body)
    return MessageMark(fingerprint(body), body["role"], len(text.encode()), text, response_id_of(body))
