"""Routes for task state."""

from typing import Annotated

from fastapi import APIRouter, Body

from longthread.records.base import Identifier, Record
from longthread.records.state import Change, State, StatePatch, StateVersion
from longthread.server.paths import SESSION, PathId
from longthread.server.replies import Json, Library

router = APIRouter(tags=["task state"])

_STATE = f"{SESSION}/state"
_PATCH = {"goal": "Move billing to PostgreSQL", "add": {"completed": ["Dump the old tables"]}, "version": 0}


class VersionPage(Record):
    versions: list[StateVersion]
    next_cursor: str | None


class Changes(Record):
    changes: dict[str, Change]


class Restore(Record):
    to: int
    """The version whose content becomes the latest."""
    version: int | None = None
    """The version this change is based on. If the state has moved on, the change is refused."""
    agent_id: Identifier | None = None


@router.get(_STATE, response_model=State)
def get_state(memory: Library, user_id: PathId, session_id: PathId, agent_id: str | None = None) -> Json:
    return Json(memory.state.get(user_id, session_id, agent_id=agent_id))


@router.patch(_STATE, response_model=State)
def update_state(
    memory: Library, user_id: PathId, session_id: PathId, body: Annotated[StatePatch, Body(examples=[_PATCH])]
) -> Json:
    """A field that is sent replaces that field. With `version`, a concurrent change gives a 409."""
    return Json(
        memory.state.update(user_id, session_id, **{name: getattr(body, name) for name in body.model_fields_set})
    )


@router.get(f"{_STATE}/versions", response_model=VersionPage)
def list_versions(
    memory: Library,
    user_id: PathId,
    session_id: PathId,
    agent_id: str | None = None,
    limit: int = 100,
    cursor: str | None = None,
) -> Json:
    page = memory.state.versions(user_id, session_id, agent_id=agent_id, limit=limit, cursor=cursor)
    return Json(VersionPage(versions=page.items, next_cursor=page.next_cursor))


@router.get(f"{_STATE}/versions/{{version}}", response_model=StateVersion)
def get_version(
    memory: Library, user_id: PathId, session_id: PathId, version: int, agent_id: str | None = None
) -> Json:
    return Json(memory.state.version(user_id, session_id, version, agent_id=agent_id))


@router.get(f"{_STATE}/compare", response_model=Changes)
def compare_versions(
    memory: Library, user_id: PathId, session_id: PathId, old: int, new: int, agent_id: str | None = None
) -> Json:
    return Json(Changes(changes=memory.state.compare(user_id, session_id, old, new, agent_id=agent_id)))


@router.post(f"{_STATE}/restore", response_model=State)
def restore_version(memory: Library, user_id: PathId, session_id: PathId, body: Restore) -> Json:
    """Make an earlier version's content the latest, as a new version."""
    return Json(memory.state.restore(user_id, session_id, **dict(body)))
