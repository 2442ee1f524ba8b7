"""Sessions, with their summaries and their task state."""

import builtins
import uuid
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from longthread.client import methods
from longthread.core import Namespace
from longthread.errors import ConflictError
from longthread.ingest import writing
from longthread.ingest.snapshots import export_session
from longthread.jobs import queue
from longthread.jobs.queue import Work
from longthread.memory.archives import import_user
from longthread.memory.corrections import move
from longthread.records.archives import Archive
from longthread.records.base import Page, check_id, parse
from longthread.records.messages import Added
from longthread.records.sessions import Abandoned, Digest, NewSession, Placement, Project, Session, Snapshot, Summary
from longthread.records.state import Change, Restore, State, StatePatch, StateVersion, differences, fields_of, patched
from longthread.retrieval.view import View
from longthread.store import erasure, history, sessions, states, summaries


class Sessions(Namespace):
    @methods.Sessions.create.implementation
    def create(self, user_id: str, new: NewSession) -> Session:
        with self._core.write() as connection:
            session = self._core.ensure_session(connection, user_id, new.id or uuid.uuid4().hex)
            if new.project is not None:
                move(connection, session, new.project)
            if given := {name: value for name, value in new if name in ("title", "metadata") and value is not None}:
                sessions.update(connection, session.pk, **given)
        return self.get(user_id, session.id)

    @methods.Sessions.move.implementation
    def move(self, user_id: str, session_id: str, place: Placement) -> Session:
        with self._core.write() as connection:
            session = self._core.require_session(connection, user_id, session_id, lock=True)
            move(connection, session, place.project or "")
        return self.get(user_id, session_id)

    @methods.Sessions.projects.implementation
    def projects(self, user_id: str) -> builtins.list[Project]:
        with self._core.read_user(user_id) as (connection, user_pk):
            return sessions.list_projects(connection, user_pk)

    def list(
        self, user_id: str, *, project: str | None = None, limit: int = 100, cursor: str | None = None
    ) -> Page[Session]:
        """List the sessions, or those of one `project`, in the order in which they were first stored."""
        place = parse(Placement, {"project": project})
        with self._core.view(user_id) as view:
            return sessions.list_sessions(view.connection, view.user_pk, limit, cursor, place.project, view.titled)

    def get(self, user_id: str, session_id: str) -> Session:
        with self._core.view(user_id) as view:
            session = self._core.require_session(view.connection, user_id, session_id)
            return view.titled(session)

    @methods.Sessions.abandon.implementation
    def abandon(self, user_id: str, session_id: str, given: Abandoned) -> Session:
        with self._core.write() as connection:
            self._core.find_user(connection, user_id, exclusive=True)
            session = self._core.require_session(connection, user_id, session_id, lock=True)
            if session.abandoned_from is None:
                writing.abandon(connection, session, set(given.ids))
        return self.get(user_id, session_id)

    @methods.Sessions.close.implementation
    def close(self, user_id: str, session_id: str) -> Session:
        with self._core.write() as connection:
            session = self._core.require_session(connection, user_id, session_id, lock=True)
            sessions.update(connection, session.pk, closed_at=session.closed_at or datetime.now(UTC))
            queue.enqueue_once(connection, "wrap_up", Work(session.user_pk, session.pk))
        return self.get(user_id, session_id)

    def resume(self, user_id: str, session_id: str) -> Session:
        with self._core.write() as connection:
            session = self._core.require_session(connection, user_id, session_id)
            if session.abandoned_from is not None:
                cause = f"session_id: {session_id!r} is an abandoned branch, which takes no messages."
                raise ConflictError(cause, field="session_id")
            sessions.update(connection, session.pk, closed_at=None)
        return self.get(user_id, session_id)

    @methods.Sessions.export.implementation
    def export(self, user_id: str, session_id: str) -> Snapshot:
        with self._core.database.snapshot() as connection:
            return export_session(connection, self._core.require_session(connection, user_id, session_id))

    def load(self, user_id: str, snapshot: Snapshot | Mapping[str, Any], *, session_id: str | None = None) -> Added:
        """Store a snapshot, under its own id unless `session_id` gives another. Loading again adds only what is new."""
        archive = Archive.of_session(parse(Snapshot, snapshot))
        renamed = check_id(session_id, "session_id") if session_id else None
        restored = import_user(self._core.database, self._core.tenant, user_id, archive, renamed)
        self._core.worker.wake()
        ids = [each.message_id for each in archive.undistilled]
        return Added(added=restored.messages, duplicates=len(ids) - restored.messages, ids=ids)


class Summaries(Namespace):
    @methods.Summaries.digest.implementation
    def digest(self, user_id: str, session_id: str) -> Digest:
        with self._core.view(user_id) as view:
            return view.digest(self._core.require_session(view.connection, user_id, session_id))

    @methods.Summaries.of_session.implementation
    def of_session(self, user_id: str, session_id: str) -> list[Summary]:
        with self._core.view(user_id) as view:
            session = self._core.require_session(view.connection, user_id, session_id)
            return [_shown(view, node) for node in summaries.of_session(view.connection, session.pk)]

    @methods.Summaries.of_user.implementation
    def of_user(self, user_id: str) -> Summary | None:
        with self._core.view(user_id) as view:
            node = None if view.user_pk is None else summaries.of_user(view.connection, view.user_pk)
            return None if node is None else _shown(view, node)

    @methods.Summaries.regenerate.implementation
    def regenerate(self, user_id: str, session_id: str) -> None:
        with self._core.write() as connection:
            session = self._core.require_session(connection, user_id, session_id, lock=True)
            erasure.delete_summaries(connection, session.pk, 0)
            erasure.delete_user_summary(connection, session.user_pk)
            queue.enqueue_once(connection, "wrap_up", Work(session.user_pk, session.pk, background=True))


class TaskState(Namespace):
    """A session has one shared state, and one more for each `agent_id` that keeps its own."""

    def get(self, user_id: str, session_id: str, *, agent_id: str | None = None, masked: bool = False) -> State:
        """Read the latest version, or an empty version 0. `masked` leaves out secrets and what is to be forgotten."""
        with self._core.view(user_id) as view:
            session = view.session(check_id(session_id, "session_id"))
            place = session.pk if session else None, _agent(agent_id)
            if session and masked:
                return State.model_construct(**dict(view.state(*place)), pending_tool_calls=view.pending_calls(session))
            pending = history.pending_calls(view.connection, session) if session else []
            return State(**dict(states.latest(view.connection, *place)), pending_tool_calls=pending)

    def versions(
        self, user_id: str, session_id: str, *, agent_id: str | None = None, limit: int = 100, cursor: str | None = None
    ) -> Page[StateVersion]:
        """List the versions, oldest first."""
        with self._core.database.read() as connection:
            session = self._core.require_session(connection, user_id, session_id)
            return states.versions(connection, session.pk, _agent(agent_id), limit, cursor)

    def version(self, user_id: str, session_id: str, version: int, *, agent_id: str | None = None) -> StateVersion:
        with self._core.database.read() as connection:
            session = self._core.require_session(connection, user_id, session_id)
            return states.at_version(connection, session.pk, _agent(agent_id), version)

    def compare(
        self, user_id: str, session_id: str, old: int, new: int, *, agent_id: str | None = None
    ) -> dict[str, Change]:
        """Show the fields that differ between two versions."""
        return differences(*(self.version(user_id, session_id, each, agent_id=agent_id) for each in (old, new)))

    def _change(self, user_id: str, session_id: str, asked: StatePatch | Restore) -> State:
        with self._core.write() as connection:
            if isinstance(asked, Restore):
                self._core.require_session(connection, user_id, session_id)
            session = self._core.ensure_session(connection, user_id, session_id)
            writing.require_open(session)
            state = states.latest(connection, session.pk, asked.agent_id)
            if asked.version not in (None, state.version):
                cause = f"the state is at version {state.version}, not {asked.version}. Read it again, then retry."
                raise ConflictError(f"version: {cause}", field="version")
            if isinstance(asked, Restore):
                fields = fields_of(states.at_version(connection, session.pk, asked.agent_id, asked.to))
            else:
                fields = patched(state, asked)
            if fields != fields_of(state):
                now = datetime.now(UTC)
                state = StateVersion(**fields, version=state.version + 1, agent_id=asked.agent_id, updated_at=now)
                states.add(connection, session.pk, state)
            return State(**dict(state), pending_tool_calls=history.pending_calls(connection, session))

    update = methods.TaskState.update.implementation(_change)
    restore = methods.TaskState.restore.implementation(_change)


def _agent(agent_id: str | None) -> str | None:
    return None if agent_id is None else check_id(agent_id, "agent_id")


def _shown(view: View, node: summaries.Node) -> Summary:
    return node.summary().model_copy(update={"text": view.masked(node.text, credentials=True)})
