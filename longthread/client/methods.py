"""The methods of `Longthread`, as calls to a server."""

import time
import uuid
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from longthread.client.calls import Server, Steps
from longthread.client.drivers import Driver, Part, operation
from longthread.client.namespaces import Memories, Sessions, Summaries, TaskState
from longthread.client.wire import body_of, one, page_of, segment, session_path, user_path
from longthread.errors import InvalidInputError
from longthread.records.archives import Archive, Restored
from longthread.records.base import Page, parse
from longthread.records.context import (
    DEFAULT_BUDGET,
    Context,
    ContextRequest,
    Effort,
    Encoding,
    Filters,
    Format,
    SearchRequest,
    SearchResults,
    Stage,
)
from longthread.records.forgetting import ForgetRequest, Forgotten
from longthread.records.messages import MAX_BATCH_MESSAGES, Added, Message, MessageEdit, Role, Status
from longthread.records.metadata import Choices, Flat
from longthread.records.sessions import NewSession
from longthread.waiting import next_pause


class Methods(Part[Driver]):
    def __init__(self, server: Server, driver: Driver) -> None:
        super().__init__(server, driver)
        self.sessions: Sessions[Driver] = Sessions(server, driver)
        self.summaries: Summaries[Driver] = Summaries(server, driver)
        self.memories: Memories[Driver] = Memories(server, driver)
        self.state: TaskState[Driver] = TaskState(server, driver)

    @operation
    def prepare(self) -> Steps[None]:
        """Fail now, rather than on first use, if the server cannot be reached."""
        return self._call("GET", "/healthz", lambda _: None)

    @operation
    def add(
        self,
        user_id: str,
        session_id: str,
        messages: Sequence[Message | Mapping[str, Any]],
        *,
        title: str | None = None,
        project: str | None = None,
        metadata: Flat | None = None,
        background: bool = False,
        dry_run: bool = False,
    ) -> Steps[Added]:
        """Append messages to a session: all of them, committed before this returns, or none.

        `project` is the session's, and `metadata` goes to each of these messages.
        `background` marks an import, which is indexed after live writes. `dry_run` only counts.
        """
        if isinstance(messages, str | Mapping) or len(messages) > MAX_BATCH_MESSAGES:
            raise InvalidInputError(f"messages: must be a list of at most {MAX_BATCH_MESSAGES:,}", field="messages")
        given = [parse(Message, each, f"messages[{at}]") for at, each in enumerate(messages)]
        # With ids from the first try on, a retry cannot store a message twice.
        named = [each.model_dump() | {"id": each.id or uuid.uuid4().hex} for each in given]
        body = {"messages": named, "title": title, "background": background, "dry_run": dry_run}
        body |= body_of(NewSession, {"project": project, "metadata": metadata})
        outcome = yield from self._call("POST", f"{session_path(user_id, session_id)}/messages", one(Added), body=body)
        # An id made just now can be a duplicate only of this call's own earlier try.
        added = max(outcome.added, sum(each.id is None for each in given))
        return outcome.model_copy(update={"added": added, "duplicates": len(given) - added})

    @operation
    def messages(
        self, user_id: str, session_id: str, *, limit: int = 100, cursor: str | None = None
    ) -> Steps[Page[Message]]:
        """A session's messages as they were sent, oldest first."""
        path, query = session_path(user_id, session_id), {"limit": limit, "cursor": cursor}
        return self._call("GET", f"{path}/messages", page_of(Message, "messages"), query=query)

    @operation
    def message(self, user_id: str, session_id: str, message_id: str) -> Steps[Message]:
        """One whole message, such as a tool result of which a context showed an excerpt."""
        return self._call("GET", _message_path(user_id, session_id, message_id), one(Message))

    @operation
    def edit_message(
        self,
        user_id: str,
        session_id: str,
        message_id: str,
        content: str | list[dict[str, Any]] | None = None,
        *,
        metadata: Flat | None = None,
    ) -> Steps[Message]:
        """Change a message's content or metadata in place. What was derived from the old content is erased."""
        body = body_of(MessageEdit, locals())
        return self._call("PATCH", _message_path(user_id, session_id, message_id), one(Message), body=body)

    @operation
    def status(self, user_id: str) -> Steps[Status]:
        return self._status(user_id)

    @operation
    def wait(self, user_id: str, timeout: float | None = None) -> Steps[Status]:
        """Wait until the user's background work is done, or `timeout` seconds have passed.

        Raises UnavailableError if the work cannot go on because a model or a store is down.
        """
        started = time.monotonic()
        while pause := next_pause(status := (yield from self._status(user_id)), started, timeout):
            yield pause
        return status

    @operation
    def search(
        self,
        user_id: str,
        query: str,
        *,
        limit: int = 10,
        session_id: str | None = None,
        role: Role | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        now: datetime | None = None,
        effort: Effort = "fast",
        project: str | None = None,
        metadata: Choices | None = None,
    ) -> Steps[SearchResults]:
        """The passages of a user's history that best answer a query, best first."""
        body = body_of(SearchRequest, locals())
        return self._call("POST", f"{user_path(user_id)}/search", one(SearchResults), body=body)

    @operation
    def context(
        self,
        user_id: str,
        input: str,
        *,
        session_id: str | None = None,
        project: str | None = None,
        also_from: Sequence[str] = (),
        system: str | None = None,
        budget: int = DEFAULT_BUDGET,
        now: datetime | None = None,
        agent_id: str | None = None,
        encoding: Encoding | None = None,
        window_tokens: int | None = None,
        window_messages: int | None = None,
        effort: Effort = "fast",
        format: Format = "default",
        filters: Filters | Mapping[str, Any] | None = None,
        without: Sequence[Stage] | frozenset[Stage] = (),
        trace: bool = False,
    ) -> Steps[Context]:
        """The messages to send to a model for a new input. Nothing is stored. docs/context.md explains the options."""
        filters = filters or Filters()
        body = body_of(ContextRequest, locals())
        return self._call("POST", f"{user_path(user_id)}/context", one(Context), body=body)

    @operation
    def users(self, *, limit: int = 100, cursor: str | None = None) -> Steps[Page[str]]:
        """The ids of the users whom the key may read, in the order in which they were first stored."""

        def read(answer: Any) -> Page[str]:
            return Page(items=[user["id"] for user in answer["users"]], next_cursor=answer["next_cursor"])

        return self._call("GET", "/v1/users", read, query={"limit": limit, "cursor": cursor})

    @operation
    def delete_message(self, user_id: str, session_id: str, message_id: str) -> Steps[bool]:
        """Erase a message and all that derives from it. Like the two below, it returns False if there was none."""
        return self._delete(_message_path(user_id, session_id, message_id))

    @operation
    def delete_session(self, user_id: str, session_id: str) -> Steps[bool]:
        return self._delete(session_path(user_id, session_id))

    @operation
    def delete_user(self, user_id: str) -> Steps[bool]:
        return self._delete(user_path(user_id))

    @operation
    def forget(self, user_id: str, about: str, *, dry_run: bool = False) -> Steps[Forgotten]:
        """Erase the messages and memories that name a subject, for good. `dry_run` lists what would go."""
        body = body_of(ForgetRequest, locals())
        return self._call("POST", f"{user_path(user_id)}/forget", one(Forgotten), body=body, idempotent=dry_run)

    @operation
    def export_user(self, user_id: str) -> Steps[Archive]:
        """A user's whole memory, as it was at one moment."""
        return self._call("GET", f"{user_path(user_id)}/archive", one(Archive))

    @operation
    def import_user(self, user_id: str, archive: Archive | Mapping[str, Any]) -> Steps[Restored]:
        """Store an archive as this user's. Importing it again adds only what is missing."""
        body = parse(Archive, archive)
        named = all(message.id for snapshot in body.sessions for message in snapshot.messages)
        return self._call("POST", f"{user_path(user_id)}/archive", one(Restored), body=body, idempotent=named)

    def _status(self, user_id: str) -> Steps[Status]:
        return self._call("GET", f"{user_path(user_id)}/status", one(Status))

    def _delete(self, path: str) -> Steps[bool]:
        return self._call("DELETE", path, lambda answer: bool(answer["deleted"]))


def _message_path(user_id: str, session_id: str, message_id: str) -> str:
    return f"{session_path(user_id, session_id)}/messages/{segment(message_id, 'message_id')}"
