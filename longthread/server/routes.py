"""The routes of a user's data. Most only call a method of the library, and take their parameters from it."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Request
from pydantic import ConfigDict, Field

from longthread.facade.longthread import Longthread, LongthreadOver
from longthread.facade.memories import Memories
from longthread.facade.sessions import Sessions
from longthread.facade.state import TaskState
from longthread.facade.summaries import Summaries
from longthread.records.archives import Archive, Restored
from longthread.records.base import Identifier, ProjectName, Record
from longthread.records.context import Context, ContextRequest, SearchRequest
from longthread.records.forgetting import ForgetRequest
from longthread.records.hidden import Hidden
from longthread.records.memories import Memory, MemoryWrite, Profile
from longthread.records.messages import MAX_BATCH_MESSAGES, Added, Message, MessageEdit, Status
from longthread.records.metadata import Metadata
from longthread.records.sessions import NewSession, Placement, Project, Session, Snapshot
from longthread.records.state import Change, StatePatch, StateVersion
from longthread.records.summaries import Summary
from longthread.server.forwarding import Forwarder
from longthread.server.grants import grant_of
from longthread.server.parsing import CHECKED_LATER, ThreadedJson
from longthread.server.paths import SESSION, USER, PathId
from longthread.server.replies import Json, Library, TenantCore
from longthread.store.paging import check_page

router = APIRouter(route_class=ThreadedJson)

_MESSAGE, _MEMORY, _STATE = f"{SESSION}/messages/{{message_id}}", f"{USER}/memories/{{key}}", f"{SESSION}/state"

_EXAMPLE = {
    "id": "m1",
    "role": "user",
    "content": "The spare key is under the blue pot.",
    "created_at": "2025-03-02T09:30:00Z",
}
_CONTEXT = {"input": "Where is the spare key?", "session_id": "today", "system": "Be brief.", "budget": 8000}
_EDIT = {"content": "The spare key is under the red pot."}
_SEARCH = {"query": "备用钥匙", "limit": 5}
_VALUE = {"value": "Allergic to peanuts", "pinned": True}
_SCHEMA = {"type": "object", "properties": {"name": {"type": "string"}, "languages": {"type": "array"}}}
_PATCH = {"goal": "Move billing to PostgreSQL", "add": {"completed": ["Dump the old tables"]}, "version": 0}


class NewMessages(Record):
    model_config = ConfigDict(json_schema_extra={"examples": [{"messages": [dict(_EXAMPLE)]}]})

    messages: list[Annotated[Message, CHECKED_LATER]] = Field(max_length=MAX_BATCH_MESSAGES)
    title: str | None = None
    """Sets the session's title."""
    project: ProjectName | None = None
    """The project that the session belongs to. A session that is in another is moved."""
    metadata: Metadata | None = None
    """Flat keys and values to filter by, for each of these messages. A message's own `metadata` goes over them."""
    background: bool = False
    """Marks an import, which is indexed after live writes."""
    dry_run: bool = False
    """Count what would be added, and write nothing."""


class MessagePage(Record):
    messages: list[Message]
    next_cursor: str | None


class SessionPage(Record):
    sessions: list[Session]
    next_cursor: str | None


class ProjectList(Record):
    projects: list[Project]


class SummaryList(Record):
    summaries: list[Summary]


class HiddenList(Record):
    hidden: list[Hidden]


class MemoryPage(Record):
    memories: list[Memory]
    next_cursor: str | None = None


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


class User(Record):
    id: str


class UserPage(Record):
    users: list[User]
    next_cursor: str | None


class Deleted(Record):
    deleted: bool
    """False if there was no such thing, as when a deletion is sent twice."""


def _with_example(body: type[Record], example: dict[str, Any]) -> Any:
    return Annotated[body, Body(examples=[example])]


@router.post(f"{USER}/context", response_model=Context, tags=["recall"])
def build_context(
    memory: Library, request: Request, user_id: PathId, body: Annotated[ContextRequest, Body(examples=[_CONTEXT])]
) -> Json:
    """The messages to send to a model for a new input. Nothing is stored."""
    grant_of(request.scope).authorise_lenders(body.also_from)
    return Json(memory.context(user_id, **dict(body)))


add = Forwarder(router, "recall", LongthreadOver)
add(f"POST {USER}/search", "search", Longthread.search, body=_with_example(SearchRequest, _SEARCH))

add = Forwarder(router, "history", LongthreadOver)
add(f"POST {SESSION}/messages", "add_messages", Longthread.add, body=NewMessages)
add(f"GET {SESSION}/messages", "list_messages", Longthread.messages, answer=MessagePage)
add(f"GET {_MESSAGE}", "get_message", Longthread.message)
add(f"PATCH {_MESSAGE}", "edit_message", Longthread.edit_message, body=_with_example(MessageEdit, _EDIT))
add(f"GET {USER}/status", "get_status", Longthread.status)

add = Forwarder(router, "history", Sessions)
add(f"GET {USER}/sessions", "list_sessions", Sessions.list, answer=SessionPage)
add(f"GET {SESSION}", "get_session", Sessions.get)
add(f"GET {USER}/projects", "list_projects", Sessions.projects, answer=ProjectList)
add(f"POST {SESSION}/move", "move_session", Sessions.move, body=_with_example(Placement, {"project": "billing"}))
add(f"POST {SESSION}/close", "close_session", Sessions.close)
add(f"POST {SESSION}/resume", "resume_session", Sessions.resume)
add(f"GET {SESSION}/snapshot", "export_session", Sessions.export)

add = Forwarder(router, "history", Summaries)
add(f"GET {SESSION}/summaries", "list_session_summaries", Summaries.of_session, answer=SummaryList)

add = Forwarder(router, "memories", Memories)
add(f"PUT {_MEMORY}", "remember", Memories.remember, body=_with_example(MemoryWrite, _VALUE))
add(f"GET {_MEMORY}", "recall", Memories.recall)
add(f"DELETE {_MEMORY}", "forget", Memories.forget)
add(f"GET {_MEMORY}/history", "memory_history", Memories.history, answer=MemoryPage)
add(f"GET {USER}/memories", "list_memories", Memories.list, answer=MemoryPage)
add(f"GET {USER}/hidden", "list_hidden", Memories.hidden, answer=HiddenList)
add(f"DELETE {USER}/hidden/{{request_id}}", "unhide", Memories.unhide)
add(f"GET {USER}/profile", "get_profile", Memories.profile)

add = Forwarder(router, "task state", TaskState)
add(f"GET {_STATE}", "get_state", TaskState.get)
add(f"PATCH {_STATE}", "update_state", TaskState.update, body=_with_example(StatePatch, _PATCH))
add(f"GET {_STATE}/versions", "list_versions", TaskState.versions, answer=VersionPage)
add(f"GET {_STATE}/versions/{{version}}", "get_version", TaskState.version)
add(f"GET {_STATE}/compare", "compare_versions", TaskState.compare, answer=Changes)
add(f"POST {_STATE}/restore", "restore_version", TaskState.restore, body=Restore)

add = Forwarder(router, "users", LongthreadOver)
add(f"DELETE {USER}", "delete_user", Longthread.delete_user, answer=Deleted)
add(f"DELETE {SESSION}", "delete_session", Longthread.delete_session, answer=Deleted)
add(f"DELETE {_MESSAGE}", "delete_message", Longthread.delete_message, answer=Deleted)
add(f"POST {USER}/forget", "forget_subject", Longthread.forget, body=_with_example(ForgetRequest, {"about": "my pet"}))
add(f"GET {USER}/archive", "export_user", Longthread.export_user)


@router.post(f"{USER}/sessions", response_model=Session, tags=["history"])
def create_session(memory: Library, user_id: PathId, body: NewSession | None = None) -> Json:
    """Start a session, or set what is given of one that exists."""
    body = body or NewSession()
    return Json(
        memory.sessions.create(user_id, body.id, title=body.title, project=body.project, metadata=body.metadata)
    )


@router.put(f"{SESSION}/snapshot", response_model=Added, tags=["history"])
def load_session(
    memory: Library, user_id: PathId, session_id: PathId, body: Annotated[Snapshot, CHECKED_LATER]
) -> Json:
    """Store a snapshot as this session. Loading it again adds nothing."""
    return Json(memory.sessions.load(user_id, body, session_id=session_id))


@router.post(f"{SESSION}/summaries/regenerate", response_model=Status, status_code=202, tags=["history"])
def regenerate_summaries(memory: Library, user_id: PathId, session_id: PathId) -> Json:
    memory.summaries.regenerate(user_id, session_id)
    return Json(memory.status(user_id), 202)


@router.get(f"{USER}/summaries", response_model=SummaryList, tags=["history"])
def list_user_summaries(memory: Library, user_id: PathId) -> Json:
    """The one summary across the user's sessions, once there is one."""
    summary = memory.summaries.of_user(user_id)
    return Json(SummaryList(summaries=[summary] if summary else []))


@router.put(f"{USER}/profile/schema", response_model=Profile, tags=["memories"])
def set_profile_schema(
    memory: Library, user_id: PathId, body: Annotated[dict[str, Any], Body(examples=[_SCHEMA])]
) -> Json:
    """Give the profile the shape of this JSON Schema."""
    return Json(memory.memories.set_profile_schema(user_id, body))


@router.delete(f"{USER}/profile/schema", response_model=Profile, tags=["memories"])
def reset_profile_schema(memory: Library, user_id: PathId) -> Json:
    return Json(memory.memories.set_profile_schema(user_id, None))


@router.get("/v1/users", response_model=UserPage, tags=["users"])
def list_users(
    memory: Library, core: TenantCore, request: Request, limit: int = 100, cursor: str | None = None
) -> Json:
    """The users whom the key may read, in the order in which they were first stored."""
    if (only := grant_of(request.scope).user_id) is None:
        page = memory.users(limit=limit, cursor=cursor)
        return Json(UserPage(users=[User(id=each) for each in page.items], next_cursor=page.next_cursor))
    check_page(limit, cursor)
    with core.read_user(only) as (_, user_pk):
        return Json(UserPage(users=[] if user_pk is None else [User(id=only)], next_cursor=None))


@router.post(f"{USER}/archive", response_model=Restored, tags=["users"])
def import_user(memory: Library, user_id: PathId, body: Annotated[Archive, CHECKED_LATER]) -> Json:
    """Store an archive as this user's. Sending it again adds only what is missing."""
    return Json(memory.import_user(user_id, body))
