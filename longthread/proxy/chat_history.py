"""Keeps a session in step with the history that a chat client sends through the proxy."""

import uuid
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import count, pairwise
from typing import Any

from sqlalchemy import Connection, Row

from longthread.errors import ConflictError
from longthread.facade.core import Core
from longthread.ingest import erasing, writing
from longthread.ingest.long_writes import long_write, portions
from longthread.memory import corrections, projects
from longthread.proxy import queries
from longthread.proxy.resent import Alignment, MessageMark, align, align_by_id, in_gaps, undecorated
from longthread.records.base import MAX_ID_CHARS, check_id, to_json
from longthread.records.messages import Message, text_of
from longthread.records.native import RESPONSES, kept
from longthread.records.proxied import ABANDONED_SUFFIX, MessageOrigin, ProxiedMessage, fingerprint
from longthread.store import erasure, history, proxied, sessions
from longthread.store.database import in_batches
from longthread.store.history import NewMessage

_LOOK_BACK = 2000  # messages by which a session may have outgrown the request, and still be recognised in it
_CANDIDATES, _PROBES = 16, 8
_SAME_OPENING = timedelta(hours=1)  # later than this, the same first message starts another conversation


class OvertakenError(ConflictError):
    """Another request or an erasure changed the session meanwhile, so this request must start again."""

    def __init__(self) -> None:
        super().__init__("session_id: other requests keep changing this session. Send this again.", field="session_id")


@dataclass(frozen=True)
class HistoryPosition:
    """Where a request stands in the history."""

    session_id: str
    last_seq: int
    last_id: str | None
    unstored: int
    """How many of the request's first messages come before all that the session holds."""

    def holds(self, connection: Connection, session: Row[Any]) -> bool:
        """True if the request's last message is still in its place. A branch is set aside from its end."""
        there = history.turns_between(connection, session.pk, self.last_seq, self.last_seq)
        return next((turn.id for turn in there), None) == self.last_id


@dataclass(frozen=True)
class _Match:
    session: Row[Any]
    stored: list[Row[Any]]
    at: Alignment
    plain: dict[int, str]
    """By message key, the fingerprints of turns that were sent decorated and have now come back without that."""
    erased: Collection[int] = ()
    """The places in the request of messages that were erased from the session. `at` does not count them."""

    @property
    def left(self) -> list[Row[Any]]:
        """The branch that the request leaves. What others wrote to the session is not the client's to give up."""
        return [row for row in self.stored[self.at.kept :] if row.origin]

    @property
    def certain(self) -> bool:
        """It is one conversation, rather than two that open with the same greeting or the same examples."""
        shared = self.stored[self.at.kept - self.at.shared : self.at.kept]
        return all(row.role != "user" for row in self.left) or any(row.origin == "reply" for row in shared)


def follow(
    core: Core, user_id: str, session_id: str | None, sent: Sequence[Message], project: str | None
) -> HistoryPosition:
    """Store what is new in a request, and set aside the branch that it leaves."""
    marks = [_mark(message.body()) for message in sent]
    with core.database.snapshot() as connection:  # Lining up may take too long for a write transaction.
        if session_id is None:
            match = _recognise(connection, core.find_user(connection, user_id), marks, project)
        else:
            named = core.find_session(connection, user_id, session_id)
            match = named and _match(connection, named, marks)
    seen = match.session if match else named if session_id else None
    name, size = seen.id if seen else session_id or _new_name(), (seen.last_seq, seen.messages) if seen else (0, 0)
    new = [each for at, each in enumerate(sent) if not (match and at in match.erased)][match.at.new if match else 0 :]
    leaves = bool(match and match.left)
    with long_write(core.database, core.tenant, user_id, exclusive=leaves) as (step, user_pk):
        for number, portion in enumerate(portions(new, lambda message: len(to_json(message.body())))):
            session = sessions.ensure_session(connection := step(), user_pk, name, unnamed=session_id is None)
            writing.require_open(session)
            if (session.last_seq, session.messages) != size:
                raise OvertakenError
            if project and project != session.project:
                projects.move(connection, session, project)
                session = sessions.ensure_session(connection, user_pk, name)
            for message_pk, plain in match.plain.items() if match else ():
                queries.set_facts(connection, message_pk, fingerprint=plain)
            if match and leaves and not number:
                with corrections.kept(connection, session, match.left[0].pk):
                    staying = {fingerprint(message.body()) for message in new}
                    _set_aside(connection, session, match, staying, abandoned=bool(session_id) or match.certain)
                    _append(connection, session, portion, "sent")
            else:
                _append(connection, session, portion, "sent")
            session = sessions.ensure_session(connection, user_pk, name)
            size = session.last_seq, session.messages
        last = queries.latest(connection, session.pk, 1)
    core.worker.wake()
    unstored = match.at.first if match and match.at.kept == match.at.shared else 0
    return HistoryPosition(name, last[0].seq if last else 0, last[0].id if last else None, unstored)


def add_reply(core: Core, user_id: str, position: HistoryPosition, reply: Message) -> None:
    """Store an answer, unless what it answers was deleted or edited while the model was at work."""
    with core.write() as connection:
        session = core.find_session(connection, user_id, position.session_id, lock=True)
        asked = session and history.find_turn(connection, session.pk, position.last_id or "")
        if session and text_of(reply.body()) and (asked or position.last_id is None):
            _append(connection, session, [reply], "reply")
        elif asked and (response_id := _response_id(reply.body())):
            # An empty answer is no message. A request that names it carries on from what it answered.
            queries.set_facts(connection, asked.pk, response_id=response_id)


def _mark(body: Mapping[str, Any]) -> MessageMark:
    text = text_of(body)
    return MessageMark(fingerprint(body), body["role"], len(text.encode()), text, _response_id(body))


def _response_id(body: Mapping[str, Any]) -> str | None:
    found = kept(body, RESPONSES, "response_id")
    return check_id(found, "response_id") if found else None


def _recognise(
    connection: Connection, user_pk: int | None, marks: Sequence[MessageMark], project: str | None
) -> _Match | None:
    """Find the unnamed session that a request continues."""
    probes = {mark.fingerprint for mark in [*marks[:1], *marks[-_PROBES:]]}
    found = queries.unnamed_with(connection, user_pk, probes, _CANDIDATES)
    found = [row for row in found if project is None or row.project in ("", project)]
    if all(mark.role == "user" for mark in marks):
        recently = datetime.now(UTC) - _SAME_OPENING
        found = [row for row in found if row.messages <= len(marks) + 1 and row.last_message_at > recently]
        found = [row for row in found if row.project == (project or "")]
    matches = [match for session in found if (match := _match(connection, session, marks))]
    likely = [match for match in matches if match.certain or match.at.shared >= len(match.left)]
    return max(likely, key=lambda match: (match.at.new, -len(match.left)), default=None)


def _append(connection: Connection, session: Row[Any], new: Sequence[Message], origin: MessageOrigin) -> None:
    session = sessions.ensure_session(connection, session.user_pk, session.id)  # Its totals may have changed.
    bodies = [message.body() for message in new]
    facts = [ProxiedMessage(origin=origin, fingerprint=fingerprint(b), response_id=_response_id(b)) for b in bodies]
    drafts = history.draft(new)
    for branch in proxied.abandoned_branches(connection, session.user_pk, session.id):
        _take_back(connection, session, branch, drafts, facts)
    writing.append(connection, session, drafts, background=False)
    proxied.mark_messages(connection, session.pk, {draft.id: each for draft, each in zip(drafts, facts, strict=True)})


def _take_back(
    connection: Connection, session: Row[Any], branch: Row[Any], drafts: list[NewMessage], facts: list[ProxiedMessage]
) -> None:
    """Messages that the client returns to leave the branch. They keep their ids, by which the rest of it hangs on."""
    there = defaultdict(list)
    for row in queries.with_fingerprints(connection, branch.pk, (each.fingerprint for each in facts)):
        there[row.fingerprint].append(row)
    before = next((row.id for row in queries.latest(connection, session.pk, 1)), None)
    for at, fact in enumerate(facts):
        for row in there[fact.fingerprint]:
            another_answer = fact.response_id and row.response_id not in (None, fact.response_id)
            if row.follows in (None, before) and not another_answer:
                erasure.delete_messages(connection, branch.pk, [row.seq])
                there[fact.fingerprint].remove(row)
                if not history.find_turn(connection, session.pk, row.id):
                    drafts[at] = replace(drafts[at], id=row.id)
                facts[at] = fact.model_copy(update={"response_id": fact.response_id or row.response_id})
                break
        before = drafts[at].id


def _set_aside(connection: Connection, session: Row[Any], match: _Match, staying: set[str], *, abandoned: bool) -> None:
    """Move a branch to another session: an ordinary one, or if it was `abandoned` one that is never recalled."""
    left, user_pk = match.left, session.user_pk
    if any(row.response_id for row in left):  # it may be continued by that id, so it must stay whole
        staying = set()
    before = {row.id: earlier.id for earlier, row in pairwise(match.stored)}
    moving = {
        row.id: ProxiedMessage(
            origin=row.origin, fingerprint=row.fingerprint, response_id=row.response_id, follows=before.get(row.id)
        )
        for row in left
        if row.fingerprint not in staying
    }
    turns = history.turns_between(connection, session.pk, left[0].seq, left[-1].seq)
    drafts = history.draft([turn.message() for turn in turns if turn.id in moving])
    for batch in in_batches([row.seq for row in left]):
        erasing.remove_messages(connection, user_pk, session.pk, batch, erase=False)
    if not drafts:
        return
    if abandoned:
        history.append(connection, target := _abandoned_branch(connection, session), drafts)
    else:
        target = sessions.ensure_session(connection, user_pk, _new_name(), unnamed=True, project=session.project)
        writing.append(connection, target, drafts, background=False)
    proxied.mark_messages(connection, target.pk, moving)


def _new_name() -> str:
    return f"chat-{uuid.uuid4().hex[:16]}"


def _abandoned_branch(connection: Connection, session: Row[Any]) -> Row[Any]:
    """The session that keeps this one's edited and regenerated turns. A name that the caller uses is passed over."""
    if found := proxied.abandoned_branches(connection, session.user_pk, session.id):
        return found[0]
    suffixes = (ABANDONED_SUFFIX if number == 1 else f"{ABANDONED_SUFFIX}-{number}" for number in count(1))
    names = (session.id[: MAX_ID_CHARS - len(suffix)] + suffix for suffix in suffixes)
    free = next(name for name in names if not sessions.find_session(connection, session.user_pk, name))
    title = f"Edited and regenerated turns of {session.id}"
    columns = {"abandoned_from": session.id, "title": title, "closed_at": datetime.now(UTC), "project": session.project}
    return sessions.ensure_session(connection, session.user_pk, free, **columns)


def _match(connection: Connection, session: Row[Any], sent: Sequence[MessageMark]) -> _Match | None:
    stored = queries.latest(connection, session.pk, len(sent) + _LOOK_BACK)
    others = (row.seq for row in stored if not row.origin)
    prints = {seq: fingerprint(history.turns_between(connection, session.pk, seq, seq)[0].body) for seq in others}
    marks = [
        MessageMark(row.fingerprint or prints.get(row.seq, ""), row.role, row.bytes, "", row.response_id)
        for row in stored
    ]
    if found := align_by_id(sent, marks):
        return _Match(session, stored, found, {})

    erased = _erased(connection, session, sent, {row.seq: mark for row, mark in zip(stored, marks, strict=True)})
    sent = [mark for at, mark in enumerate(sent) if at not in erased]

    def stored_text(place: int) -> str:
        return history.turns_between(connection, session.pk, stored[place].seq, stored[place].seq)[0].text

    changes = {at: now for at, now in undecorated(sent, marks, stored_text).items() if stored[at].origin}
    plain = {stored[at].pk: now for at, now in changes.items() if now}
    staying = [at for at in range(len(stored)) if changes.get(at, True)]
    marks = [replace(marks[at], fingerprint=changes.get(at) or marks[at].fingerprint) for at in staying]
    found = align(sent, marks)
    return None if found is None else _Match(session, [stored[at] for at in staying], found, plain, erased)


def _erased(
    connection: Connection, session: Row[Any], sent: Sequence[MessageMark], stored: dict[int, MessageMark]
) -> set[int]:
    """A branch that was set aside leaves a gap too, but the client may return to that."""
    found = in_gaps(sent, stored, session.last_seq)
    for branch in proxied.abandoned_branches(connection, session.user_pk, session.id) if found else ():
        rows = queries.with_fingerprints(connection, branch.pk, [sent[at].fingerprint for at in found])
        aside = {row.fingerprint for row in rows}
        found = {at for at in found if sent[at].fingerprint not in aside}
    return found
