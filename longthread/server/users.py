"""Routes that list, delete, export and import users, and delete their sessions and messages."""

from fastapi import APIRouter, Request

from longthread.records.archives import Archive, Restored
from longthread.records.base import Record
from longthread.server.grants import grant_of
from longthread.server.paths import SESSION, USER, PathId
from longthread.server.replies import Json, Library, TenantCore
from longthread.store.paging import check_page

router = APIRouter(tags=["users"])


class User(Record):
    id: str


class UserPage(Record):
    users: list[User]
    next_cursor: str | None


class Deleted(Record):
    deleted: bool
    """False if there was no such thing, as when a deletion is sent twice."""


@router.get("/v1/users", response_model=UserPage)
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


@router.delete(USER, response_model=Deleted)
def delete_user(memory: Library, user_id: PathId) -> Json:
    """Erase everything stored for the user."""
    return Json(Deleted(deleted=memory.delete_user(user_id)))


@router.delete(SESSION, response_model=Deleted)
def delete_session(memory: Library, user_id: PathId, session_id: PathId) -> Json:
    """Erase the session's messages and state, and all that derives from them."""
    return Json(Deleted(deleted=memory.delete_session(user_id, session_id)))


@router.delete(f"{SESSION}/messages/{{message_id}}", response_model=Deleted)
def delete_message(memory: Library, user_id: PathId, session_id: PathId, message_id: PathId) -> Json:
    """Erase the message and all that derives from it."""
    return Json(Deleted(deleted=memory.delete_message(user_id, session_id, message_id)))


@router.get(f"{USER}/archive", response_model=Archive)
def export_user(memory: Library, user_id: PathId) -> Json:
    """The user's whole memory."""
    return Json(memory.export_user(user_id))


@router.post(f"{USER}/archive", response_model=Restored)
def import_user(memory: Library, user_id: PathId, body: Archive) -> Json:
    """Store an archive as this user's: all of it or none. Sending it again adds nothing."""
    return Json(memory.import_user(user_id, body))
