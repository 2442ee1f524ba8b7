"""Sessions and their summaries."""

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
from longthread.records.sessions import Abandoned, NewSession, Placement, Project, Session, Snapshot
from longthread.records.summaries import Digest, Summary
from longthread.retrieval.view import View
from longthread.store import projects, sessions, summaries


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
            return projects.listing(connection, user_pk)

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
                raise ConflictError(
                    f"session_id: {session_id!r} is an abandoned branch, which takes no messages.", field="session_id"
                )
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
            summaries.invalidate(connection, session.user_pk, session.pk)
            queue.enqueue_once(connection, "wrap_up", Work(session.user_pk, session.pk, background=True))


def _shown(view: View, node: summaries.Node) -> Summary:
    return node.summary().model_copy(update={"text": view.masked(node.text, credentials=True)})
