"""Keeps a session in step with the history that a chat client sends through the proxy."""

import hashlib
import uuid
from collections import defaultdict, deque
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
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
from longthread.proxy.resent import Alignment, MessageMark, align, align_by_id, fingerprint, in_gaps, undecorated
from longthread.records.base import MAX_ID_CHARS, check_id, to_json
from longthread.records.messages import Message, text_of
from longthread.records.native import RESPONSES, kept
from longthread.records.proxied import ABANDONED_SUFFIX, MessageOrigin, ProxiedMessage
from longthread.store import erasure, history, proxied, sessions, users
from longthread.store.database import in_batches
from longthread.store.history import NewMessage

_LOOK_BACK = 2000  # messages by which a session may have outgrown the request, and still be recognised in it
_CANDIDATES, _PROBES = 16, 8
_SAME_OPENING = timedelta(hours=1)  # later than this, the same first message starts another conversation


@dataclass(frozen=True)
class HistoryPosition:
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


@dataclass(frozen=True)
class _Matcher:
    """Lines a request up with sessions, and with each again only if its messages have changed."""

    marks: Sequence[MessageMark]
    project: str | None
    found: dict[tuple[int, int, int], _Match | None] = field(default_factory=dict)

    def match(self, connection: Connection, session: Row[Any]) -> _Match | None:
        if (state := (session.pk, session.last_seq, session.messages)) not in self.found:
            self.found[state] = _match(connection, session, self.marks) if session.last_seq else None
        return (match := self.found[state]) and replace(match, session=session)


def follow(
    core: Core, user_id: str, session_id: str | None, sent: Sequence[Message], project: str | None
) -> HistoryPosition:
    """Store what is new in a request, and set aside the branch that it leaves."""
    bodies = [message.body() for message in sent]
    marks = [_mark(body) for body in bodies]
    sizes = [len(to_json(body)) for body in bodies]
    matcher = _Matcher(marks, project)
    _match_ahead(core, user_id, session_id, matcher)
    # Moving messages needs the exclusive lock from the start of the transaction, so the first try only finds that out.
    for exclusive in (False, True):
        with core.write() as connection:
            if exclusive and (held := sessions.find_user(connection, core.tenant, user_id)) is not None:
                users.lock_user(connection, held, exclusive=True)
            user_pk = core.ensure_user(connection, user_id)
            name = session_id or _recognise(connection, user_pk, matcher)
            session = sessions.ensure_session(connection, user_pk, name) if name else _new_unnamed(connection, user_pk)
            writing.require_open(session)
            if project and project != session.project:
                projects.move(connection, session, project)
                session = sessions.ensure_session(connection, user_pk, session.id)
            match = matcher.match(connection, session)
            new = [at for at in range(len(sent)) if not (match and at in match.erased)][match.at.new if match else 0 :]
            for message_pk, plain in match.plain.items() if match else ():
                queries.set_facts(connection, message_pk, fingerprint=plain)
            first, *later = portions(new, sizes.__getitem__)
            if not (match and match.left):
                _append(connection, session, [sent[at] for at in first], "sent")
            elif not exclusive:
                continue
            else:
                with corrections.kept(connection, session, match.left[0].pk):
                    staying = {marks[at].fingerprint for at in new}
                    _set_aside(connection, match, staying, abandoned=bool(session_id) or match.certain)
                    session = sessions.ensure_session(connection, user_pk, session.id)  # for its new totals
                    _append(connection, session, [sent[at] for at in first], "sent")
            last = queries.latest(connection, session.pk, 1)
            break
    if later:
        last = _append_rest(core, user_id, session.pk, last[0].seq, [[sent[at] for at in each] for each in later])
    unstored = match.at.first if match and match.at.kept == match.at.shared else 0
    return HistoryPosition(session.id, last[0].seq if last else 0, last[0].id if last else None, unstored)


def _match_ahead(core: Core, user_id: str, session_id: str | None, matcher: _Matcher) -> None:
    """Lining up may take too long for a write transaction."""
    with core.database.snapshot() as connection:
        if session_id is None:
            if (user_pk := core.find_user(connection, user_id)) is not None:
                _recognise(connection, user_pk, matcher)
        elif session := core.find_session(connection, user_id, session_id):
            matcher.match(connection, session)


def _append_rest(
    core: Core, user_id: str, session_pk: int, last_seq: int, later: Sequence[Sequence[Message]]
) -> list[Row[Any]]:
    """The portions after the first. Returns the last message. If this breaks off, the next request stores the rest."""
    meanwhile: deque[str] = deque()  # the client's retry may be storing the same
    with long_write(core.database, core.tenant, user_id) as (step, _):
        for portion in later:
            if (session := sessions.session_by_pk(connection := step(), session_pk, lock=True)) is None:
                raise ConflictError("session_id: this session was deleted meanwhile.", field="session_id")
            if session.last_seq > last_seq:
                since = queries.latest(connection, session_pk, session.last_seq - last_seq)
                meanwhile.extend(row.fingerprint for row in since if row.seq > last_seq and row.origin)
            new = list(portion)
            while new and meanwhile and meanwhile.popleft() == fingerprint(new[0].body()):
                del new[0]
            _append(connection, session, new, "sent")
            last_seq = session.last_seq + len(new)
        last = queries.latest(connection, session_pk, 1)
    core.worker.wake()
    return last


def add_reply(core: Core, user_id: str, position: HistoryPosition, reply: Message) -> None:
    """Store an answer, unless what it answers was deleted or edited while the model was at work."""
    with core.write() as connection:
        session = core.find_session(connection, user_id, position.session_id, lock=True)
        if session and (position.last_id is None or history.find_turn(connection, session.pk, position.last_id)):
            _append(connection, session, [reply], "reply")


def add_silence(core: Core, user_id: str, position: HistoryPosition, reply: Mapping[str, Any]) -> None:
    """An answer with nothing in it is no message. A request that names it carries on from what it answered."""
    if (response_id := _response_id(reply)) and position.last_id is not None:
        with core.write() as connection:
            session = core.find_session(connection, user_id, position.session_id, lock=True)
            if session and (turn := history.find_turn(connection, session.pk, position.last_id)):
                queries.set_facts(connection, turn.pk, response_id=response_id)


def _mark(body: Mapping[str, Any]) -> MessageMark:
    text = text_of(body)
    return MessageMark(fingerprint(body), body["role"], len(text.encode()), text, _response_id(body))


def _response_id(body: Mapping[str, Any]) -> str | None:
    found = kept(body, RESPONSES, "response_id")
    return check_id(found, "response_id") if found else None


def _recognise(connection: Connection, user_pk: int, matcher: _Matcher) -> str | None:
    """The unnamed session that a request continues."""
    marks, project = matcher.marks, matcher.project
    probes = {mark.fingerprint for mark in [*marks[:1], *marks[-_PROBES:]]}
    found = queries.unnamed_with(connection, user_pk, probes, _CANDIDATES)
    found = [row for row in found if project is None or row.project in ("", project)]
    if all(mark.role == "user" for mark in marks):
        recently = datetime.now(UTC) - _SAME_OPENING
        found = [row for row in found if row.messages <= len(marks) + 1 and row.last_message_at > recently]
        found = [row for row in found if row.project == (project or "")]
    matches = [match for session in found if (match := matcher.match(connection, session))]
    likely = [match for match in matches if match.certain or match.at.shared >= len(match.left)]
    return max(likely, key=lambda match: (match.at.new, -len(match.left))).session.id if likely else None


def _append(connection: Connection, session: Row[Any], new: Sequence[Message], origin: MessageOrigin) -> None:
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
    for batch in in_batches(list({each.fingerprint for each in facts})):
        for row in queries.with_fingerprints(connection, branch.pk, batch):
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


def _set_aside(connection: Connection, match: _Match, staying: set[str], *, abandoned: bool) -> None:
    """Move a branch to another session: an ordinary one, or if it was `abandoned` one that is never recalled."""
    session, left = match.session, match.left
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
        erasing.remove_messages(connection, session.user_pk, session.pk, batch, erase=False)
    if not drafts:
        return
    if abandoned:
        target = _abandoned_branch(connection, session)
        history.append(connection, target, drafts)
    else:
        target = _new_unnamed(connection, session.user_pk, session.project)
        writing.append(connection, target, drafts, background=False)
    proxied.mark_messages(connection, target.pk, moving)


def _new_unnamed(connection: Connection, user_pk: int, project: str = "") -> Row[Any]:
    return sessions.ensure_session(connection, user_pk, f"chat-{uuid.uuid4().hex[:16]}", unnamed=True, project=project)


def _abandoned_branch(connection: Connection, session: Row[Any]) -> Row[Any]:
    """The session that keeps this one's edited and regenerated turns. A name that the caller uses is passed over."""
    if found := proxied.abandoned_branches(connection, session.user_pk, session.id):
        return found[0]
    names = (_branch_id(session.id, number) for number in count(1))
    free = next(name for name in names if not sessions.find_session(connection, session.user_pk, name))
    title, now = f"Edited and regenerated turns of {session.id}", datetime.now(UTC)
    return sessions.ensure_session(
        connection,
        session.user_pk,
        free,
        abandoned_from=session.id,
        title=title,
        closed_at=now,
        project=session.project,
    )


def _branch_id(session_id: str, number: int) -> str:
    suffix = ABANDONED_SUFFIX if number == 1 else f"{ABANDONED_SUFFIX}-{number}"
    if len(session_id + suffix) > MAX_ID_CHARS:
        session_id = session_id[:200] + hashlib.blake2b(session_id.encode(), digest_size=8).hexdigest()
    return session_id + suffix


def _match(connection: Connection, session: Row[Any], sent: Sequence[MessageMark]) -> _Match | None:
    stored = queries.latest(connection, session.pk, len(sent) + _LOOK_BACK)
    first = next((row.seq for row in stored if not row.origin), 0)
    others = queries.others_bodies(connection, session.pk, first) if first else ()
    prints = {seq: fingerprint(body) for seq, body in others}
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
        for batch in in_batches([sent[at].fingerprint for at in found]):
            aside = {row.fingerprint for row in queries.with_fingerprints(connection, branch.pk, batch)}
            found = {at for at in found if sent[at].fingerprint not in aside}
    return found
