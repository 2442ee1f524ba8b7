"""Routes for long-term memories and the profile."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Body

from longthread.records.base import Record
from longthread.records.memories import Memory, MemoryWrite, Profile
from longthread.server.paths import USER, PathId
from longthread.server.replies import Json, Library

router = APIRouter(tags=["memories"])

_MEMORY = f"{USER}/memories/{{key}}"
_SCHEMA = {"type": "object", "properties": {"name": {"type": "string"}, "languages": {"type": "array"}}}


class MemoryPage(Record):
    memories: list[Memory]
    next_cursor: str | None = None


@router.put(_MEMORY, response_model=Memory)
def remember(
    memory: Library,
    user_id: PathId,
    key: PathId,
    body: Annotated[MemoryWrite, Body(examples=[{"value": "Allergic to peanuts", "pinned": True}])],
) -> Json:
    """Set a key's value. Its earlier values are kept, with their dates."""
    return Json(memory.memories.remember(user_id, key, **dict(body)))


@router.get(_MEMORY, response_model=Memory)
def recall(
    memory: Library, user_id: PathId, key: PathId, agent_id: str | None = None, as_of: datetime | None = None
) -> Json:
    """The value now, or at `as_of`. 404 when it is absent or expired."""
    return Json(memory.memories.recall(user_id, key, agent_id=agent_id, as_of=as_of))


@router.delete(_MEMORY, response_model=Memory)
def forget(memory: Library, user_id: PathId, key: PathId, agent_id: str | None = None) -> Json:
    """Delete the key with all its earlier values."""
    return Json(memory.memories.forget(user_id, key, agent_id=agent_id))


@router.get(f"{_MEMORY}/history", response_model=MemoryPage)
def memory_history(memory: Library, user_id: PathId, key: PathId, agent_id: str | None = None) -> Json:
    """Every value that the key has had, oldest first."""
    return Json(MemoryPage(memories=memory.memories.history(user_id, key, agent_id=agent_id)))


@router.get(f"{USER}/memories", response_model=MemoryPage)
def list_memories(
    memory: Library,
    user_id: PathId,
    agent_id: str | None = None,
    as_of: datetime | None = None,
    limit: int = 100,
    cursor: str | None = None,
) -> Json:
    """The memories that hold now, or held at `as_of`: written and distilled alike."""
    page = memory.memories.list(user_id, agent_id=agent_id, as_of=as_of, limit=limit, cursor=cursor)
    return Json(MemoryPage(memories=page.items, next_cursor=page.next_cursor))


@router.get(f"{USER}/profile", response_model=Profile)
def get_profile(memory: Library, user_id: PathId) -> Json:
    return Json(memory.memories.profile(user_id))


@router.put(f"{USER}/profile/schema", response_model=Profile)
def set_profile_schema(
    memory: Library, user_id: PathId, body: Annotated[dict[str, Any], Body(examples=[_SCHEMA])]
) -> Json:
    """Give the profile the shape of this JSON Schema."""
    return Json(memory.memories.set_profile_schema(user_id, body))


@router.delete(f"{USER}/profile/schema", response_model=Profile)
def reset_profile_schema(memory: Library, user_id: PathId) -> Json:
    return Json(memory.memories.set_profile_schema(user_id, None))
