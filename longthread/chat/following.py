"""Keeps a session in step with the history that a chat client sends through the proxy."""

import uuid
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from sqlalchemy import Connection, Row

from longthread.chat import queries
from longthread.chat.matching import Match, Matcher, response_id_of
from longthread.core import Core
from longthread.errors import ConflictError
from longthread.ingest import erasing, writing
from longthread.ingest.writing import abandoned_branch, long_write, portions
from longthread.memory import corrections
from longthread.records.base import to_json
from longthread.records.messages import Message, text_of
from longthread.records.native import Body
from longthread.records.proxied import MessageOrigin, ProxiedMessage, fingerprint
from longthread.store import erasure, history, proxied, sessions
from longthread.store.database import in_batches
from longthread.store.history import NewMessage

_RESULT_ERASED = {"role": "user", "content": "[The result of the last tool call was erased.]"}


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
    erased: int = 0
    """How many of the request's messages were passed over, because they had been erased."""
    ending: Body | None = None
    """The last message, if it is one of those. The model is to answer it, but neither is stored."""

    def holds(self, connection: Connection, session: Row[Any]) -> bool:
        """True if the request's last message is still in its place. A branch is set aside from its end."""
        there = history.turns_between(connection, session.pk, self.last_seq, self.last_seq)
        return next((turn.id for turn in there), None) == self.last_id


def follow(
    core: Core, user_id: str, session_id: str | None, sent: Sequence[Message], project: str | None, *, asks: bool = True
) -> HistoryPosition:
    """Store what is new in a request, and set aside the branch that it leaves.

    A request that brings nothing new leaves a branch only if it `asks` for another answer.
    """
    with core.database.snapshot() as connection:  # Lining up may take too long for a write transaction.
        match = (matcher := Matcher(core, connection, user_id, sent, project)).find(session_id)
    seen = match.session
    name, size = (seen.id, (seen.last_seq, seen.messages)) if seen else (session_id or _new_name(), (0, 0))
    new = [each for at, each in enumerate(sent) if at not in match.erased][match.at.new :]
    leaves = bool(match.left and (new or asks))
    staying: dict[str, list[Message]] = {}
    with long_write(core.database, core.tenant, user_id, exclusive=leaves) as (step, user_pk):
        for number, portion in enumerate(portions(new, lambda message: len(to_json(message.body())))):
            connection = step()
            if not (number or session_id or seen) and matcher.has_new_candidates(connection, user_pk):
                raise OvertakenError
            session = sessions.ensure_session(connection, user_pk, name, unnamed=session_id is None)
            writing.require_open(session)
            if (session.last_seq, session.messages) != size:
                raise OvertakenError
            if project and project != session.project:
                corrections.move(connection, session, project)
                session = sessions.ensure_session(connection, user_pk, name)
            for message_pk, plain in match.plain.items():
                queries.set_facts(connection, message_pk, fingerprint=plain)
            if leaves and not number:
                with corrections.kept(connection, session, match.left[0].pk):
                    prints = {fingerprint(message.body()) for message in new}
                    abandoned = bool(session_id) or match.certain
                    staying = _set_aside(connection, session, match, prints, abandoned=abandoned)
                    _append(connection, session, portion, "sent", staying)
            else:
                _append(connection, session, portion, "sent", staying)
            session = sessions.ensure_session(connection, user_pk, name)
            size = session.last_seq, session.messages
        last = queries.latest(connection, session.pk, 1)
    core.worker.wake()
    ending = None
    if len(sent) - 1 in match.erased:
        ending = sent[-1].body() if sent[-1].role == "user" else _RESULT_ERASED
    last_seq, last_id = (last[0].seq, last[0].id) if last else (0, None)
    return HistoryPosition(name, last_seq, last_id, matcher.unstored(match), len(match.erased), ending)


def add_reply(core: Core, user_id: str, position: HistoryPosition, reply: Message) -> None:
    """Store an answer behind what it answers, which another request may have set aside while the model was at work."""
    body = reply.body()
    facts = ProxiedMessage(origin="reply", fingerprint=fingerprint(body), response_id=response_id_of(body))
    with core.write() as connection:
        session = core.find_session(connection, user_id, position.session_id, lock=True)
        asked = session and queries.in_any_branch(connection, session.user_pk, session.id, position.last_id or "")
        if session and session.unnamed and not asked:  # It may have been found to be a conversation of its own.
            asked = queries.in_any_branch(connection, session.user_pk, None, position.last_id or "")
            session = sessions.ensure_session(connection, session.user_pk, asked.home) if asked else session
        if position.ending or not session or (position.last_id and not asked):  # It may repeat what was erased.
            proxied.put_tombstones(connection, core.tenant, user_id, [("is", facts.fingerprint)])
        elif not text_of(body):
            if asked and facts.response_id:  # A request that names an empty answer carries on from what it answered.
                queries.set_facts(connection, asked.pk, response_id=facts.response_id)
        elif asked and asked.abandoned_from:
            history.append(connection, abandoned_branch(connection, session), drafts := history.draft([reply]))
            moved = facts.model_copy(update={"follows": position.last_id})
            proxied.mark_messages(connection, asked.session_pk, {drafts[0].id: moved})
        else:
            _append(connection, session, [reply], "reply", {})


def _append(
    connection: Connection,
    session: Row[Any],
    new: Sequence[Message],
    origin: MessageOrigin,
    staying: Mapping[str, list[Message]],
) -> None:
    """A message that was stored before keeps its stored version, which may have been edited through the API."""
    session = sessions.ensure_session(connection, session.user_pk, session.id)  # Its totals may have changed.
    bodies = [message.body() for message in new]
    facts = [ProxiedMessage(origin=origin, fingerprint=fingerprint(b), response_id=response_id_of(b)) for b in bodies]
    versions = (staying.get(fact.fingerprint) for fact in facts)
    drafts = history.draft(same.pop(0) if same else each for each, same in zip(new, versions, strict=True))
    for branch in proxied.abandoned_branches(connection, session.user_pk, session.id):
        _take_back(connection, session, branch, drafts, facts)
    writing.append(connection, session, history.unseen(connection, session.pk, drafts), background=False)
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
                if not history.find_turn(connection, session.pk, row.id):
                    (drafts[at],) = history.draft([history.turns_at(connection, branch.pk, [row.seq])[0].message()])
                erasure.delete_messages(connection, branch.pk, [row.seq])
                there[fact.fingerprint].remove(row)
                facts[at] = fact.model_copy(update={"response_id": fact.response_id or row.response_id})
                break
        before = drafts[at].id


def _set_aside(
    connection: Connection, session: Row[Any], match: Match, resent: set[str], *, abandoned: bool
) -> dict[str, list[Message]]:
    """Move a branch to another session: an ordinary one, or if it was `abandoned` one that is never recalled.

    Returns, by fingerprint, those of its messages that are `resent`, which the caller is to store again.
    """
    left, user_pk = match.left, session.user_pk
    is_continued = any(row.response_id for row in left)  # A request may name that id, so the branch stays whole.
    before = {row.id: earlier.id for earlier, row in pairwise(match.stored)}
    moving = {
        row.id: ProxiedMessage(
            origin=row.origin, fingerprint=row.fingerprint, response_id=row.response_id, follows=before.get(row.id)
        )
        for row in left
        if row.fingerprint not in resent or is_continued
    }
    turns = history.turns_at(connection, session.pk, [row.seq for row in left])
    drafts = history.draft([turn.message() for turn in turns if turn.id in moving])
    staying = defaultdict[str, list[Message]](list)
    for row, turn in zip(left, turns, strict=True):
        staying[row.fingerprint] += [] if row.id in moving else [turn.message()]
    for batch in in_batches([row.seq for row in left]):
        erasing.remove_messages(connection, user_pk, session.pk, batch, erase=False)
    if not drafts:
        return staying
    if abandoned:
        history.append(connection, target := abandoned_branch(connection, session), drafts)
    else:
        target = sessions.ensure_session(connection, user_pk, _new_name(), unnamed=True, project=session.project)
        writing.append(connection, target, history.unseen(connection, target.pk, drafts), background=False)
    proxied.mark_messages(connection, target.pk, moving)
    return staying


def _new_name() -> str:
    return f"chat-{uuid.uuid4().hex[:16]}"
