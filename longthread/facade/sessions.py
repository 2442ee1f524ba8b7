"""Sessions: create, list, close, resume, export and load."""

import builtins
import uuid
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, Row

from longthread.errors import ConflictError, InvalidInputError
from longthread.facade.core import Core
from longthread.ingest import writing
from longthread.language.tokens import token_counter
from longthread.records.base import Page, parse, storable
from longthread.records.messages import Added
from longthread.records.sessions import MAX_TITLE_CHARS, NewSession, Session, Snapshot
from longthread.records.state import StateVersion
from longthread.records.state_changes import check_size, fields_of
from longthread.records.summaries import Summary
from longthread.store import history, jobs, proxied, sessions, states, summaries
from longthread.store.jobs import Work
from longthread.store.summaries import Node


class Sessions:
    def __init__(self, core: Core) -> None:
        self._core = core

    def create(self, user_id: str, session_id: str | None = None, *, title: str | None = None) -> Session:
        """Start a session, or set the title of one that exists. A first message also starts one."""
        new = parse(NewSession, {"id": session_id, "title": title})
        with self._core.write() as connection:
            session = self._core.ensure_session(connection, user_id, new.id or uuid.uuid4().hex)
            if new.title is not None:
                sessions.set_title(connection, session.pk, new.title)
        return self.get(user_id, session.id)

    def list(self, user_id: str, *, limit: int = 100, cursor: str | None = None) -> Page[Session]:
        """In the order in which they were first stored."""
        with self._core.read_user(user_id) as (connection, user_pk):
            return sessions.list_sessions(connection, user_pk, limit, cursor)

    def get(self, user_id: str, session_id: str) -> Session:
        with self._core.database.read() as connection:
            return sessions.session_record(self._core.require_session(connection, user_id, session_id))

    def close(self, user_id: str, session_id: str) -> Session:
        """Summarise the session to its end, and refuse new messages and state until it is resumed."""
        with self._core.write() as connection:
            session = self._core.require_session(connection, user_id, session_id, lock=True)
            sessions.set_closed(connection, session.pk, session.closed_at or datetime.now(UTC))
            jobs.enqueue_once(connection, "wrap_up", Work(session.user_pk, session.pk))
        return self.get(user_id, session_id)

    def resume(self, user_id: str, session_id: str) -> Session:
        with self._core.write() as connection:
            session = self._core.require_session(connection, user_id, session_id)
            if session.abandoned_from is not None:
                raise ConflictError(
                    f"session_id: {session_id!r} is an abandoned branch, which takes no messages.", field="session_id"
                )
            sessions.set_closed(connection, session.pk, None)
        return self.get(user_id, session_id)

    def export(self, user_id: str, session_id: str) -> Snapshot:
        """The session's messages, summaries and state."""
        with self._core.database.snapshot() as connection:
            session = self._core.require_session(connection, user_id, session_id)
            return Snapshot(
                session=sessions.session_record(session),
                messages=[
                    turn.message() for turn in history.turns_between(connection, session.pk, 1, session.last_seq)
                ],
                summaries=[node.summary() for node in summaries.of_session(connection, session.pk)],
                states=states.of_all_agents(connection, session.pk),
                proxy=proxied.export_facts(connection, session),
            )

    def load(self, user_id: str, snapshot: Snapshot | Mapping[str, Any], *, session_id: str | None = None) -> Added:
        """Store a snapshot, under its own id unless `session_id` gives another. Loading again adds only what is new."""
        snapshot = parse(Snapshot, snapshot)
        drafts = history.draft(snapshot.messages)
        with self._core.write() as connection:
            target = self._core.ensure_session(connection, user_id, session_id or snapshot.session.id)
            stored = builtins.list(history.positions(connection, target.pk))
            if any(had != new.id for had, new in zip(stored, drafts, strict=False)):
                raise ConflictError(
                    f"session_id: {target.id!r} holds another conversation. Load this under a new id.",
                    field="session_id",
                )
            added = len(history.unseen(connection, target.pk, drafts))
            if len(drafts) >= len(stored):
                sessions.set_closed(connection, target.pk, None)
                added = self._fill(connection, user_id, target.id, snapshot, drafts)
                sessions.set_closed(connection, target.pk, snapshot.session.closed_at)
                proxied.load_facts(connection, target, snapshot)
        return Added(added=added, duplicates=len(drafts) - added, ids=[each.id for each in drafts])

    def _fill(
        self,
        connection: Connection,
        user_id: str,
        session_id: str,
        snapshot: Snapshot,
        drafts: builtins.list[history.Draft],
    ) -> int:
        session = self._core.require_session(connection, user_id, session_id)
        added = writing.append(connection, session, drafts, background=False)
        if snapshot.session.title is not None:
            sessions.set_title(connection, session.pk, snapshot.session.title[:MAX_TITLE_CHARS])
        _load_states(connection, session, snapshot.states)
        if added and snapshot.summaries:
            seqs = history.positions(connection, session.pk)
            nodes = [_node(summary, session, seqs) for summary in snapshot.summaries if summary.scope != "user"]
            summaries.forget(connection, session.user_pk, session.pk)
            summaries.add(connection, session.user_pk, [*{(n.scope, n.level, n.first_seq): n for n in nodes}.values()])
            jobs.enqueue_once(connection, "summarise_user", Work(session.user_pk))
        return added


def _load_states(connection: Connection, session: Row[Any], versions: Sequence[StateVersion]) -> None:
    """Each owner's versions must continue those stored, so that no state is mixed with another or silently lost."""
    stored = {(each.agent_id, each.version): fields_of(each) for each in states.of_all_agents(connection, session.pk)}
    for state in sorted(versions, key=lambda each: each.version):
        check_size(fields := fields_of(state))
        if state.version != 1 and (state.agent_id, state.version - 1) not in stored:
            raise InvalidInputError("states: each agent's versions must count up from 1", field="states")
        if stored.setdefault((state.agent_id, state.version), fields) != fields:
            raise ConflictError(
                f"session_id: {session.id!r} holds another task state. Load this under a new id.", field="session_id"
            )
        states.add(connection, session.pk, state)


def _node(summary: Summary, session: Row[Any], seqs: Mapping[str, int]) -> Node:
    first, last = (seqs.get(summary.sources[at]) for at in (0, -1))
    if first is None or last is None or first > last:
        raise InvalidInputError("summaries: one does not name a run of this snapshot's messages", field="summaries")
    text = storable(summary.text)
    fields: dict[str, Any] = dict(summary) | {"text": text, "tokens": token_counter().count(text)}
    return Node(**fields, first_seq=first, last_seq=last, session_pk=session.pk)
