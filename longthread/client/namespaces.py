"""The clients' sessions, summaries, memories and task state."""

import builtins
import uuid
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from longthread.client.calls import Steps
from longthread.client.drivers import Driver, Part, operation
from longthread.client.wire import body_of, one, page_of, segment, session_path, several, user_path
from longthread.records.base import Page, parse
from longthread.records.hidden import Hidden
from longthread.records.memories import Memory, MemoryWrite, Profile
from longthread.records.messages import Added
from longthread.records.metadata import Flat
from longthread.records.sessions import NewSession, Placement, Project, Session, Snapshot
from longthread.records.state import Change, State, StatePatch, StateVersion
from longthread.records.summaries import Summary


class Sessions(Part[Driver]):
    @operation
    def create(
        self,
        user_id: str,
        session_id: str | None = None,
        *,
        title: str | None = None,
        project: str | None = None,
        metadata: Flat | None = None,
    ) -> Steps[Session]:
        """Start a session, or set what is given of one that exists. A first message also starts one."""
        body = {"id": uuid.uuid4().hex if session_id is None else session_id, "title": title}
        body |= body_of(NewSession, {"project": project, "metadata": metadata})
        return self._call("POST", f"{user_path(user_id)}/sessions", one(Session), body=body)

    @operation
    def move(self, user_id: str, session_id: str, project: str | None) -> Steps[Session]:
        """Put a session into a project, or into none. The memories distilled from it go along."""
        body = body_of(Placement, locals())
        return self._call("POST", f"{session_path(user_id, session_id)}/move", one(Session), body=body)

    @operation
    def projects(self, user_id: str) -> Steps[builtins.list[Project]]:
        """The projects that have a session or a memory, the most recently active first."""
        return self._call("GET", f"{user_path(user_id)}/projects", several(Project, "projects"))

    @operation
    def list(
        self, user_id: str, *, project: str | None = None, limit: int = 100, cursor: str | None = None
    ) -> Steps[Page[Session]]:
        """In the order in which they were first stored. With a `project`, only its own."""
        query = {"project": project, "limit": limit, "cursor": cursor}
        return self._call("GET", f"{user_path(user_id)}/sessions", page_of(Session, "sessions"), query=query)

    @operation
    def get(self, user_id: str, session_id: str) -> Steps[Session]:
        return self._call("GET", session_path(user_id, session_id), one(Session))

    @operation
    def close(self, user_id: str, session_id: str) -> Steps[Session]:
        """Summarise the session to its end, and refuse new messages and state until it is resumed."""
        return self._call("POST", f"{session_path(user_id, session_id)}/close", one(Session))

    @operation
    def resume(self, user_id: str, session_id: str) -> Steps[Session]:
        return self._call("POST", f"{session_path(user_id, session_id)}/resume", one(Session))

    @operation
    def export(self, user_id: str, session_id: str) -> Steps[Snapshot]:
        return self._call("GET", f"{session_path(user_id, session_id)}/snapshot", one(Snapshot))

    @operation
    def load(
        self, user_id: str, snapshot: Snapshot | Mapping[str, Any], *, session_id: str | None = None
    ) -> Steps[Added]:
        """Store a snapshot, under its own id unless `session_id` gives another. Loading again adds only what is new."""
        body = parse(Snapshot, snapshot)
        path = session_path(user_id, session_id or body.session.id)
        # A message without an id is given a new one by the server on each try.
        named = all(message.id for message in body.messages)
        return self._call("PUT", f"{path}/snapshot", one(Added), body=body, idempotent=named)


class Summaries(Part[Driver]):
    @operation
    def of_session(self, user_id: str, session_id: str) -> Steps[list[Summary]]:
        """The session's own summary, then those of its stretches, coarsest first."""
        return self._call("GET", f"{session_path(user_id, session_id)}/summaries", several(Summary, "summaries"))

    @operation
    def of_user(self, user_id: str) -> Steps[Summary | None]:
        """The summary across sessions. None until one of them has been summarised."""
        found = yield from self._call("GET", f"{user_path(user_id)}/summaries", several(Summary, "summaries"))
        return found[0] if found else None

    @operation
    def regenerate(self, user_id: str, session_id: str) -> Steps[None]:
        """Discard a session's summaries and queue new ones."""
        return self._call("POST", f"{session_path(user_id, session_id)}/summaries/regenerate", lambda _: None)


class Memories(Part[Driver]):
    """With an `agent_id`, a write is private to that agent, and a read sees its private memories beside the shared."""

    @operation
    def remember(
        self,
        user_id: str,
        key: str,
        value: Any,
        *,
        pinned: bool = False,
        ttl_seconds: float | None = None,
        kind: str = "note",
        agent_id: str | None = None,
        valid_from: datetime | None = None,
        project: str | None = None,
        metadata: Flat | None = None,
    ) -> Steps[Memory]:
        """Set a key's value. Its earlier values are kept, with the dates between which they held."""
        body = body_of(MemoryWrite, locals())
        return self._call("PUT", _memory_path(user_id, key), one(Memory), body=body, idempotent=False)

    @operation
    def recall(
        self,
        user_id: str,
        key: str,
        *,
        agent_id: str | None = None,
        as_of: datetime | None = None,
        project: str | None = None,
    ) -> Steps[Memory]:
        """The key's value now, or at `as_of`. Raises NotFoundError if it is absent or expired."""
        query = {"agent_id": agent_id, "as_of": as_of, "project": project}
        return self._call("GET", _memory_path(user_id, key), one(Memory), query=query)

    @operation
    def list(
        self,
        user_id: str,
        *,
        agent_id: str | None = None,
        as_of: datetime | None = None,
        project: str | None = None,
        limit: int = 100,
        cursor: str | None = None,
    ) -> Steps[Page[Memory]]:
        """The memories that hold now, or held at `as_of`: written and distilled alike."""
        query = {"agent_id": agent_id, "as_of": as_of, "project": project, "limit": limit, "cursor": cursor}
        return self._call("GET", f"{user_path(user_id)}/memories", page_of(Memory, "memories"), query=query)

    @operation
    def history(
        self, user_id: str, key: str, *, agent_id: str | None = None, project: str | None = None
    ) -> Steps[builtins.list[Memory]]:
        """Every value that the key has had, oldest first."""
        path = f"{_memory_path(user_id, key)}/history"
        return self._call("GET", path, several(Memory, "memories"), query={"agent_id": agent_id, "project": project})

    @operation
    def forget(
        self, user_id: str, key: str, *, agent_id: str | None = None, project: str | None = None
    ) -> Steps[Memory]:
        """Delete the key with all its earlier values, and return the last. A message it came from stays."""
        query = {"agent_id": agent_id, "project": project}
        return self._call("DELETE", _memory_path(user_id, key), one(Memory), query=query, idempotent=False)

    @operation
    def hidden(self, user_id: str) -> Steps[builtins.list[Hidden]]:
        """The requests to forget that the user has made in chat, oldest first, with what each hides."""
        return self._call("GET", f"{user_path(user_id)}/hidden", several(Hidden, "hidden"))

    @operation
    def unhide(self, user_id: str, request_id: str) -> Steps[Hidden]:
        """Undo a request to forget, and return what it hid."""
        path = f"{user_path(user_id)}/hidden/{segment(request_id, 'request_id')}"
        return self._call("DELETE", path, one(Hidden), idempotent=False)

    @operation
    def profile(self, user_id: str) -> Steps[Profile]:
        return self._call("GET", f"{user_path(user_id)}/profile", one(Profile))

    @operation
    def set_profile_schema(self, user_id: str, json_schema: dict[str, Any] | None) -> Steps[Profile]:
        """Give the profile the shape of a JSON Schema. None restores the default."""
        method = "DELETE" if json_schema is None else "PUT"
        return self._call(method, f"{user_path(user_id)}/profile/schema", one(Profile), body=json_schema)


class TaskState(Part[Driver]):
    """A session has one shared state, and one more for each `agent_id` that keeps its own."""

    @operation
    def get(self, user_id: str, session_id: str, *, agent_id: str | None = None) -> Steps[State]:
        """The latest version; an empty version 0 if none was written."""
        return self._call("GET", _state_path(user_id, session_id), one(State), query={"agent_id": agent_id})

    @operation
    def update(self, /, user_id: str, session_id: str, **changes: Any) -> Steps[State]:
        """Apply the fields of a `StatePatch`. With `version`, raises ConflictError if the state has moved on since."""
        body = parse(StatePatch, changes).model_dump(exclude_unset=True)
        return self._call("PATCH", _state_path(user_id, session_id), one(State), body=body, idempotent=False)

    @operation
    def versions(
        self, user_id: str, session_id: str, *, agent_id: str | None = None, limit: int = 100, cursor: str | None = None
    ) -> Steps[Page[StateVersion]]:
        """Oldest first."""
        path, query = _state_path(user_id, session_id), {"agent_id": agent_id, "limit": limit, "cursor": cursor}
        return self._call("GET", f"{path}/versions", page_of(StateVersion, "versions"), query=query)

    @operation
    def version(
        self, user_id: str, session_id: str, version: int, *, agent_id: str | None = None
    ) -> Steps[StateVersion]:
        path = f"{_state_path(user_id, session_id)}/versions/{segment(str(version), 'version')}"
        return self._call("GET", path, one(StateVersion), query={"agent_id": agent_id})

    @operation
    def compare(
        self, user_id: str, session_id: str, old: int, new: int, *, agent_id: str | None = None
    ) -> Steps[dict[str, Change]]:
        """The fields that differ between two versions."""

        def read(answer: Any) -> dict[str, Change]:
            return {name: one(Change)(change) for name, change in dict(answer["changes"]).items()}

        query = {"old": old, "new": new, "agent_id": agent_id}
        return self._call("GET", f"{_state_path(user_id, session_id)}/compare", read, query=query)

    @operation
    def restore(
        self, user_id: str, session_id: str, to: int, *, version: int | None = None, agent_id: str | None = None
    ) -> Steps[State]:
        """Make the content of version `to` the latest, as a new version."""
        path, body = _state_path(user_id, session_id), {"to": to, "version": version, "agent_id": agent_id}
        return self._call("POST", f"{path}/restore", one(State), body=body, idempotent=False)


def _memory_path(user_id: str, key: str) -> str:
    return f"{user_path(user_id)}/memories/{segment(key, 'key')}"


def _state_path(user_id: str, session_id: str) -> str:
    return f"{session_path(user_id, session_id)}/state"
