"""Task state: read it, change it, and go back through its versions."""

from datetime import UTC, datetime

from longthread.client import methods
from longthread.core import Namespace
from longthread.errors import ConflictError
from longthread.ingest.writing import require_open
from longthread.records.base import Page, check_id
from longthread.records.state import Change, Restore, State, StatePatch, StateVersion, differences, fields_of, patched
from longthread.store import history, states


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
        with self._core.read_session(user_id, session_id) as (connection, session):
            return states.versions(connection, session.pk, _agent(agent_id), limit, cursor)

    def version(self, user_id: str, session_id: str, version: int, *, agent_id: str | None = None) -> StateVersion:
        with self._core.read_session(user_id, session_id) as (connection, session):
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
            require_open(session)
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
