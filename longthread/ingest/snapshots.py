"""One session of an archive: its export, and its loading in short transactions after all of it was checked."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from datetime import UTC, timedelta
from functools import partial
from itertools import groupby
from typing import Any

from sqlalchemy import Connection, Row

from longthread.errors import ConflictError, refusal
from longthread.ingest.writing import Step, portions
from longthread.jobs import queue
from longthread.jobs.queue import Work
from longthread.language.tokens import token_counter
from longthread.records.base import storable
from longthread.records.proxied import facts_in_old_ids
from longthread.records.sessions import MAX_TITLE_CHARS, Snapshot, Summary
from longthread.records.state import check_size, fields_of
from longthread.store import erasure, history, proxied, sessions, states, summaries
from longthread.store.history import NewMessage
from longthread.store.summaries import Node

_REMEDY = "Delete that session, or load this under a new id or as another user. Nothing was stored."
_CHANGED = "was changed by another request meanwhile. Delete that session, and send this again."
_MEMORIES_FIRST = timedelta(minutes=1)  # Distilling waits for an archive's memories, or this long if they never come.


def export_session(connection: Connection, session: Row[Any]) -> Snapshot:
    return Snapshot(
        session=sessions.session_record(session),
        messages=[each.message() for each in history.turns_between(connection, session.pk, 1, session.last_seq)],
        summaries=[node.summary() for node in summaries.of_session(connection, session.pk)],
        states=states.of_all_agents(connection, session.pk),
        proxy=proxied.export_facts(connection, session),
    )


class SessionLoad:
    """What is stored is always a beginning of the snapshot, so a load that broke off is finished by the next."""

    def __init__(self, snapshot: Snapshot, session_id: str, undistilled: Collection[str], *, background: bool) -> None:
        self.session_id = session_id
        self._snapshot = snapshot
        self._undistilled = undistilled
        self._background = background
        self._messages = history.draft(snapshot.messages)
        self._states = sorted(snapshot.states, key=lambda each: each.version)
        # An earlier release made summaries of quotations, and left gaps just after a deletion. Those are made again.
        methods = {each.method for each in snapshot.summaries}
        is_sound = "extractive" not in methods and any(each.scope == "session" for each in snapshot.summaries)
        self._nodes = [node_of(each) for each in snapshot.summaries if each.scope != "user" and is_sound]
        about, ids = snapshot.session, [each.id for each in self._messages]
        self._facts = snapshot.proxy or facts_in_old_ids(about.id, about.title, about.closed_at is not None, ids)
        self._outgrown = self._is_news = False

    def check(self, connection: Connection, user_pk: int | None) -> list[str]:
        """Refuse what could not be written. Returns the ids of the messages that the session will hold."""
        session = None if user_pk is None else sessions.find_session(connection, user_pk, self.session_id)
        stored = list(history.positions(connection, session.pk)) if session else []
        ids = list(dict.fromkeys(each.id for each in self._messages))
        if any(had != new for had, new in zip(stored, ids, strict=False)):
            raise self._conflict(f"holds another conversation. {_REMEDY}")
        fresh = history.unseen(connection, session.pk if session else None, self._messages)
        self._outgrown, self._is_news = len(ids) < len(stored), bool(fresh or not stored)
        if self._outgrown:
            return stored
        self._check_states(connection, session)
        if fresh:
            self._placed_nodes({message_id: at for at, message_id in enumerate(ids)}, 0)
        return ids

    def write(self, step: Step, user_pk: int, move: Callable[[Connection, Row[Any], str], None]) -> int:
        """Returns the number of new messages. `move` puts a session, with its memories, in a project."""
        if self._outgrown:
            return 0
        session = sessions.ensure_session(connection := step(), user_pk, self.session_id)
        about = self._snapshot.session
        if self._is_news:  # Loading again must not close, rename or move a session that has been in use since.
            created_at = about.created_at.replace(tzinfo=about.created_at.tzinfo or UTC)
            title = session.title if about.title is None else storable(about.title[:MAX_TITLE_CHARS])
            described = {"closed_at": about.closed_at, "title": title, "metadata": about.metadata or session.metadata}
            sessions.update(connection, session.pk, created_at=created_at, **described)
            if about.project is not None:
                move(connection, session, about.project)
        abandoned = proxied.load_facts(connection, session, about.id, self._facts)
        for state in self._states:
            session = self._locked(connection := step(), session.pk)
            states.add(connection, session.pk, state)
            if fields_of(states.at_version(connection, session.pk, state.agent_id, state.version)) != fields_of(state):
                raise self._conflict(_CHANGED)
        reached = added = 0
        for portion in portions({each.id: each for each in self._messages}.values(), NewMessage.chars):
            session = self._locked(connection := step(), session.pk)
            reached += len(portion)
            added += self._add(connection, session, portion, reached, derive=not abandoned)
        if added and not abandoned:
            work = Work(session.user_pk, session.pk, background=self._background)
            if self._nodes:
                nodes = self._placed_nodes(history.positions(connection, session.pk), session.pk)
                erasure.delete_summaries(connection, session.pk, 0)
                erasure.delete_user_summary(connection, session.user_pk)
                summaries.add(connection, session.user_pk, nodes)
            to_the_end = about.closed_at or (self._snapshot.summaries and not self._nodes)
            queue.enqueue_once(connection, "wrap_up" if to_the_end else "summarise", work)
        return added

    def _check_states(self, connection: Connection, session: Row[Any] | None) -> None:
        """Each owner's versions must continue those stored, so that no state is mixed with another or silently lost."""
        found = states.of_all_agents(connection, session.pk) if session else []
        stored = {(each.agent_id, each.version): fields_of(each) for each in found}
        for state in self._states:
            check_size(fields := fields_of(state))
            if state.version != 1 and (state.agent_id, state.version - 1) not in stored:
                raise refusal("states", "each agent's versions must count up from 1")
            if stored.setdefault((state.agent_id, state.version), fields) != fields:
                raise self._conflict(f"holds another task state. {_REMEDY}")

    def _locked(self, connection: Connection, session_pk: int) -> Row[Any]:
        if (session := sessions.session_by_pk(connection, session_pk, lock=True)) is None:
            raise self._conflict(_CHANGED)
        return session

    def _add(
        self, connection: Connection, session: Row[Any], portion: Sequence[NewMessage], total: int, *, derive: bool
    ) -> int:
        """Store the new ones. With them the session holds `total` messages, unless another writer came between."""
        if fresh := history.unseen(connection, session.pk, portion) if session.messages else portion:
            if session.messages + len(fresh) != total:
                raise self._conflict(_CHANGED)
            sizes = history.append(connection, session, fresh)
            if derive:
                works = partial(queue.portions, session.user_pk, session.pk, background=self._background)
                queue.enqueue(connection, [("index", work) for work in works(sizes)])
                runs = groupby(zip(fresh, sizes, strict=True), lambda each: each[0].id in self._undistilled)
                unread = [work for due, run in runs if due for work in works([size for _, size in run])]
                queue.enqueue(connection, [("hide", work) for work in unread])
                queue.enqueue(connection, [("distil", work) for work in unread], delay=_MEMORIES_FIRST)
        marks = self._facts.messages
        proxied.mark_messages(connection, session.pk, {each.id: marks[each.id] for each in portion if each.id in marks})
        return len(fresh)

    def _placed_nodes(self, seqs: dict[str, int], session_pk: int) -> list[Node]:
        placed = {}
        for node in self._nodes:
            first, last = (seqs.get(node.sources[at]) for at in (0, -1))
            if first is None or last is None or first > last:
                raise refusal("summaries", f"one of {self.session_id!r} names no run of its messages")
            placed[node.scope, node.level, first] = replace(node, first_seq=first, last_seq=last, session_pk=session_pk)
        return list(placed.values())

    def _conflict(self, cause: str) -> ConflictError:
        return ConflictError(f"session_id: {self.session_id!r} {cause}", field="session_id")


def node_of(summary: Summary) -> Node:
    """The node is not yet placed in a session."""
    text = storable(summary.text)
    fields: dict[str, Any] = dict(summary) | {"text": text, "tokens": token_counter().count(text)}
    return Node(**fields, first_seq=0, last_seq=0, session_pk=None)
