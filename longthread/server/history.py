"""Routes for messages, sessions and summaries."""

from fastapi import APIRouter
from pydantic import ConfigDict, Field

from longthread.records.base import Record
from longthread.records.messages import MAX_BATCH_MESSAGES, Added, Message, Status
from longthread.records.sessions import NewSession, Session, Snapshot
from longthread.records.summaries import Summary
from longthread.server.paths import SESSION, USER, PathId
from longthread.server.replies import Json, Library

router = APIRouter(tags=["history"])

_EXAMPLE = {
    "id": "m1",
    "role": "user",
    "content": "The spare key is under the blue pot.",
    "created_at": "2025-03-02T09:30:00Z",
}


class NewMessages(Record):
    model_config = ConfigDict(json_schema_extra={"examples": [{"messages": [dict(_EXAMPLE)]}]})

    messages: list[Message] = Field(max_length=MAX_BATCH_MESSAGES)
    title: str | None = None
    """Sets the session's title."""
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


class SummaryList(Record):
    summaries: list[Summary]


@router.post(f"{SESSION}/messages", response_model=Added)
def add_messages(memory: Library, user_id: PathId, session_id: PathId, body: NewMessages) -> Json:
    """Answers after the commit. An id sent again adds nothing; with other content it is a 409."""
    return Json(memory.add(user_id, session_id, **dict(body)))


@router.get(f"{SESSION}/messages", response_model=MessagePage)
def list_messages(
    memory: Library, user_id: PathId, session_id: PathId, limit: int = 100, cursor: str | None = None
) -> Json:
    """Oldest first, as they were sent."""
    page = memory.messages(user_id, session_id, limit=limit, cursor=cursor)
    return Json(MessagePage(messages=page.items, next_cursor=page.next_cursor))


@router.get(f"{SESSION}/messages/{{message_id}}", response_model=Message)
def get_message(memory: Library, user_id: PathId, session_id: PathId, message_id: PathId) -> Json:
    """One whole message, such as a tool result of which a context showed an excerpt."""
    return Json(memory.message(user_id, session_id, message_id))


@router.get(f"{USER}/status", response_model=Status)
def get_status(memory: Library, user_id: PathId) -> Json:
    return Json(memory.status(user_id))


@router.get(f"{USER}/sessions", response_model=SessionPage)
def list_sessions(memory: Library, user_id: PathId, limit: int = 100, cursor: str | None = None) -> Json:
    page = memory.sessions.list(user_id, limit=limit, cursor=cursor)
    return Json(SessionPage(sessions=page.items, next_cursor=page.next_cursor))


@router.post(f"{USER}/sessions", response_model=Session)
def create_session(memory: Library, user_id: PathId, body: NewSession | None = None) -> Json:
    """Start a session, or set the title of one that exists."""
    body = body or NewSession()
    return Json(memory.sessions.create(user_id, body.id, title=body.title))


@router.get(SESSION, response_model=Session)
def get_session(memory: Library, user_id: PathId, session_id: PathId) -> Json:
    return Json(memory.sessions.get(user_id, session_id))


@router.post(f"{SESSION}/close", response_model=Session)
def close_session(memory: Library, user_id: PathId, session_id: PathId) -> Json:
    """Summarise the session to its end, and refuse writes until it is resumed."""
    return Json(memory.sessions.close(user_id, session_id))


@router.post(f"{SESSION}/resume", response_model=Session)
def resume_session(memory: Library, user_id: PathId, session_id: PathId) -> Json:
    return Json(memory.sessions.resume(user_id, session_id))


@router.get(f"{SESSION}/snapshot", response_model=Snapshot)
def export_session(memory: Library, user_id: PathId, session_id: PathId) -> Json:
    """The session's messages, summaries and state."""
    return Json(memory.sessions.export(user_id, session_id))


@router.put(f"{SESSION}/snapshot", response_model=Added)
def load_session(memory: Library, user_id: PathId, session_id: PathId, body: Snapshot) -> Json:
    """Store a snapshot as this session. Loading it again adds nothing."""
    return Json(memory.sessions.load(user_id, body, session_id=session_id))


@router.get(f"{SESSION}/summaries", response_model=SummaryList)
def list_session_summaries(memory: Library, user_id: PathId, session_id: PathId) -> Json:
    return Json(SummaryList(summaries=memory.summaries.of_session(user_id, session_id)))


@router.post(f"{SESSION}/summaries/regenerate", response_model=Status, status_code=202)
def regenerate_summaries(memory: Library, user_id: PathId, session_id: PathId) -> Json:
    memory.summaries.regenerate(user_id, session_id)
    return Json(memory.status(user_id), 202)


@router.get(f"{USER}/summaries", response_model=SummaryList)
def list_user_summaries(memory: Library, user_id: PathId) -> Json:
    """The one summary across the user's sessions, once there is one."""
    summary = memory.summaries.of_user(user_id)
    return Json(SummaryList(summaries=[summary] if summary else []))
