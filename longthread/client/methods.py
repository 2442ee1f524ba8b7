"""The table of operations. Each declaration is a method of both clients, and a route that calls the method of
`Longthread` with the same name and signature.
"""

# mypy: disable-error-code="empty-body"

import builtins
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from longthread.client.calls import Call
from longthread.client.operation import SESSION, USER, Arguments, Driver, Operation, Part, route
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
    Held,
    SearchRequest,
    SearchResults,
    Stage,
    ToolCall,
    ToolResult,
)
from longthread.records.hidden import ForgetRequest, Forgotten, Hidden
from longthread.records.memories import Memory, MemoryWrite, Profile
from longthread.records.messages import Added, Message, MessageEdit, Role, Status
from longthread.records.metadata import Choices, Flat
from longthread.records.proxied import History, Prompt, PromptRequest
from longthread.records.sessions import (
    Abandoned,
    Digest,
    NewMessages,
    NewSession,
    Placement,
    Project,
    Session,
    Snapshot,
    Summary,
    TimelineEntry,
)
from longthread.records.state import Change, Restore, State, StatePatch, StateVersion

_MESSAGE, _MEMORY, _STATE = SESSION + "/messages/{message_id}", USER + "/memories/{key}", SESSION + "/state"
_HISTORY = {"messages": [{"role": "user", "content": "Where is the spare key?"}]}


def _add(operation: Operation[..., Any], arguments: Arguments) -> Call:
    """Messages have ids from the first try on, so that a retry cannot store one twice."""
    call = operation.call(arguments)
    unnamed = [each for each in call.body["messages"] if each.get("id") is None]
    for message in unnamed:
        message["id"] = uuid.uuid4().hex

    def read(answer: Any) -> Any:
        added = max(answer["added"], len(unnamed))  # a new id can be a duplicate only of this call's earlier try
        return call.read(answer | {"added": added, "duplicates": len(answer["ids"]) - added})

    return replace(call, read=read)


def _create(operation: Operation[..., Any], arguments: Arguments) -> Call:
    """The id is made here, so that a retry cannot start a second session."""
    return operation.call({"session_id": uuid.uuid4().hex} | arguments)


def _load(operation: Operation[..., Any], arguments: Arguments) -> Call:
    snapshot = parse(Snapshot, arguments["snapshot"])
    return operation.call({"session_id": snapshot.session.id, **arguments, "snapshot": snapshot})


def _has_ids(body: Arguments) -> bool:
    """The server would give a message without an id a new one on each try."""
    return all(each.get("id") for session in body.get("sessions", [body]) for each in session["messages"])


def _set_schema(operation: Operation[..., Any], arguments: Arguments) -> Call:
    schema = arguments.pop("json_schema")
    return replace(operation.call(arguments), verb="DELETE" if schema is None else "PUT", body=schema)


class Sessions(Part[Driver]):
    @route(f"POST {USER}/sessions", "create_session", body=NewSession, call=_create)
    def create(
        self,
        user_id: str,
        session_id: str | None = None,
        *,
        title: str | None = None,
        project: str | None = None,
        metadata: Flat | None = None,
    ) -> Session:
        """Start a session, or set what is given of one that exists. A first message also starts one."""

    @route(f"POST {SESSION}/move", "move_session", body=Placement, example={"project": "billing"})
    def move(self, user_id: str, session_id: str, project: str | None) -> Session:
        """Put a session into a project, or into none. The memories distilled from it go along."""

    @route(f"GET {USER}/projects", "list_projects", key="projects")
    def projects(self, user_id: str) -> builtins.list[Project]:
        """List the projects that have a session or a memory, the most recently active first."""

    @route(f"GET {USER}/sessions", "list_sessions", key="sessions")
    def list(
        self, user_id: str, *, project: str | None = None, limit: int = 100, cursor: str | None = None
    ) -> Page[Session]:
        """List sessions in the order in which they were first stored. A `project` gives only its own."""

    @route(f"GET {SESSION}", "get_session")
    def get(self, user_id: str, session_id: str) -> Session:
        """Read a session's title, dates and size."""

    @route(f"POST {SESSION}/abandon", "abandon_messages", body=Abandoned, example={"ids": ["m1"]})
    def abandon(self, user_id: str, session_id: str, ids: Sequence[str]) -> Session:
        """Move messages that were undone to the session's abandoned branch, which is never recalled."""

    @route(f"POST {SESSION}/close", "close_session")
    def close(self, user_id: str, session_id: str) -> Session:
        """Summarise the session to its end, and refuse new messages and state until it is resumed."""

    @route(f"POST {SESSION}/resume", "resume_session")
    def resume(self, user_id: str, session_id: str) -> Session:
        """Let a closed session take messages again."""

    @route(f"GET {SESSION}/snapshot", "export_session")
    def export(self, user_id: str, session_id: str) -> Snapshot:
        """Export the session's messages, summaries and state."""

    @route(f"PUT {SESSION}/snapshot", "load_session", Snapshot, whole="snapshot", call=_load, idempotent=_has_ids)
    def load(self, user_id: str, snapshot: Snapshot | Mapping[str, Any], *, session_id: str | None = None) -> Added:
        """Store a snapshot, under its own id unless `session_id` gives another. Loading again adds only what is new."""


class Summaries(Part[Driver]):
    @route(f"GET {SESSION}/digest", "get_session_digest")
    def digest(self, user_id: str, session_id: str) -> Digest:
        """Read what was asked in a session, what came of it, which files changed and what was left open."""

    @route(f"GET {SESSION}/summaries", "list_session_summaries", key="summaries")
    def of_session(self, user_id: str, session_id: str) -> list[Summary]:
        """List the session's own summary, then those of its stretches, coarsest first."""

    @route(f"GET {USER}/summaries", "list_user_summaries", key="summaries", pick=lambda one: next(iter(one), None))
    def of_user(self, user_id: str) -> Summary | None:
        """Read the summary across sessions. There is none until one of them has been summarised."""

    @route(f"POST {SESSION}/summaries/regenerate", "regenerate_summaries")
    def regenerate(self, user_id: str, session_id: str) -> None:
        """Discard a session's summaries and queue new ones."""


class Memories(Part[Driver]):
    """With an `agent_id`, a write is private to that agent, and a read sees its private memories beside the shared."""

    @route(f"PUT {_MEMORY}", "remember", body=MemoryWrite, idempotent=False, example={"value": "Allergic to peanuts"})
    def remember(
        self,
        user_id: str,
        key: str,
        value: Any,
        *,
        pinned: bool = False,
        ttl_seconds: float | None = None,
        kind: str | None = None,
        agent_id: str | None = None,
        valid_from: datetime | None = None,
        project: str | None = None,
        metadata: Flat | None = None,
    ) -> Memory:
        """Set a key's value. Its earlier values are kept, with the dates between which they held.

        Pinning or editing a distilled memory keeps its source, date, kind, condition and project.
        """

    @route(f"GET {_MEMORY}", "recall")
    def recall(
        self,
        user_id: str,
        key: str,
        *,
        agent_id: str | None = None,
        as_of: datetime | None = None,
        project: str | None = None,
    ) -> Memory:
        """Read the key's value now, or at `as_of`. One that is absent or expired is not found."""

    @route(f"GET {USER}/memories", "list_memories", key="memories")
    def list(
        self,
        user_id: str,
        *,
        agent_id: str | None = None,
        as_of: datetime | None = None,
        project: str | None = None,
        limit: int = 100,
        cursor: str | None = None,
    ) -> Page[Memory]:
        """List the memories that hold now, or held at `as_of`: written and distilled alike."""

    @route(f"GET {_MEMORY}/history", "memory_history", key="memories")
    def history(
        self, user_id: str, key: str, *, agent_id: str | None = None, project: str | None = None
    ) -> builtins.list[Memory]:
        """List every value that the key has had, oldest first."""

    @route(f"DELETE {_MEMORY}", "forget", idempotent=False)
    def forget(self, user_id: str, key: str, *, agent_id: str | None = None, project: str | None = None) -> Memory:
        """Delete the key with all its earlier values, and return the last. A message it came from stays."""

    @route(f"GET {USER}/hidden", "list_hidden", key="hidden")
    def hidden(self, user_id: str) -> builtins.list[Hidden]:
        """List the requests to forget that the user has made in chat, oldest first, with what each hides."""

    @route(f"DELETE {USER}/hidden/{{request_id}}", "unhide", idempotent=False)
    def unhide(self, user_id: str, request_id: str) -> Hidden:
        """Undo a request to forget, and return what it hid."""

    @route(f"GET {USER}/profile", "get_profile")
    def profile(self, user_id: str, *, agent_id: str | None = None, project: str | None = None) -> Profile:
        """Read what is known of the user, in the shape of the profile's schema."""

    @route(f"PUT {USER}/profile/schema", "set_profile_schema", call=_set_schema)
    def set_profile_schema(self, user_id: str, json_schema: dict[str, Any] | None) -> Profile:
        """Give the profile the shape of a JSON Schema. In Python, None restores the default."""


class TaskState(Part[Driver]):
    """A session has one shared state, and one more for each `agent_id` that keeps its own."""

    @route(f"GET {_STATE}", "get_state")
    def get(self, user_id: str, session_id: str, *, agent_id: str | None = None, masked: bool = False) -> State:
        """Read the latest version, or an empty version 0. `masked` leaves out secrets and what is to be forgotten."""

    @route(f"PATCH {_STATE}", "update_state", body=StatePatch, idempotent=False, example={"goal": "Move to PostgreSQL"})
    def update(self, /, user_id: str, session_id: str, **changes: Any) -> State:
        """Apply a `StatePatch`: a field given replaces that field. With `version`, a change since is a conflict."""

    @route(f"GET {_STATE}/versions", "list_versions", key="versions")
    def versions(
        self, user_id: str, session_id: str, *, agent_id: str | None = None, limit: int = 100, cursor: str | None = None
    ) -> Page[StateVersion]:
        """List the state's versions, oldest first."""

    @route(f"GET {_STATE}/versions/{{version}}", "get_version")
    def version(self, user_id: str, session_id: str, version: int, *, agent_id: str | None = None) -> StateVersion:
        """Read one version of the state."""

    @route(f"GET {_STATE}/compare", "compare_versions", key="changes")
    def compare(
        self, user_id: str, session_id: str, old: int, new: int, *, agent_id: str | None = None
    ) -> dict[str, Change]:
        """Show the fields that differ between two versions."""

    @route(f"POST {_STATE}/restore", "restore_version", body=Restore, idempotent=False)
    def restore(
        self, user_id: str, session_id: str, to: int, *, version: int | None = None, agent_id: str | None = None
    ) -> State:
        """Make the content of version `to` the latest, as a new version."""


class Methods(Part[Driver]):
    def __init__(self, driver: Driver) -> None:
        super().__init__(driver)
        self.sessions: Sessions[Driver] = Sessions(driver)
        self.summaries: Summaries[Driver] = Summaries(driver)
        self.memories: Memories[Driver] = Memories(driver)
        self.state: TaskState[Driver] = TaskState(driver)

    @route("GET /healthz", "health")
    def prepare(self) -> None:
        """Fail now, rather than on first use, if the server cannot be reached."""

    @route(
        f"POST {SESSION}/messages",
        "add_messages",
        body=NewMessages,
        example={"messages": [{"id": "m1", "role": "user", "content": "The spare key is under the blue pot."}]},
        call=_add,
    )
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
    ) -> Added:
        """Append messages to a session: all of them, committed before the answer, or none.
        An id sent again adds nothing; with other content it is a conflict.

        `project` is the session's, and `metadata` goes to each of these messages.
        `background` marks an import, which is indexed after live writes. `dry_run` only counts.
        """

    @route(f"GET {SESSION}/messages", "list_messages", key="messages")
    def messages(
        self, user_id: str, session_id: str, *, limit: int = 100, cursor: str | None = None, around: str | None = None
    ) -> Page[Message]:
        """List a session's messages as they were sent, oldest first. With `around`, list that message and those on
        both sides of it, with their text and calls alone, and without secrets and what is to be forgotten."""

    @route(f"GET {USER}/timeline", "get_timeline", key="sessions")
    def timeline(
        self,
        user_id: str,
        *,
        since: datetime | str | None = None,
        until: datetime | str | None = None,
        project: str | None = None,
        newest_first: bool = False,
        limit: int = 100,
        cursor: str | None = None,
    ) -> Page[TimelineEntry]:
        """List the sessions of a period, oldest first, each with a few lines on what was asked, done and left open."""

    @route(f"GET {_MESSAGE}", "get_message")
    def message(self, user_id: str, session_id: str, message_id: str, *, masked: bool = False) -> Message:
        """Read one whole message. `masked` gives only its text, without secrets and what is to be forgotten."""

    @route(f"PATCH {_MESSAGE}", "edit_message", body=MessageEdit, example={"content": "It is under the red pot."})
    def edit_message(
        self,
        user_id: str,
        session_id: str,
        message_id: str,
        content: str | list[dict[str, Any]] | None = None,
        *,
        metadata: Flat | None = None,
        if_content: str | list[dict[str, Any]] | None = None,
    ) -> Message:
        """Change a message's content or metadata in place. What was derived from the old content is erased."""

    @route(f"GET {USER}/status", "get_status")
    def status(self, user_id: str) -> Status:
        """Show how far the user's background work has come."""

    @route(f"POST {USER}/search", "search", body=SearchRequest, access="shared", example={"query": "备用钥匙"})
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
        exact: bool = False,
        cursor: str | None = None,
    ) -> SearchResults:
        """Find the passages of a user's history that best answer a query, best first. With `exact`, find every
        message that has the query as typed, oldest first."""

    @route(f"POST {USER}/tools/call", "call_tool", body=ToolCall, access="shared", idempotent=False)
    def call_tool(
        self,
        user_id: str,
        name: str,
        arguments: Mapping[str, Any] | str,
        *,
        project: str | None = None,
        also_from: Sequence[str] = (),
        now: datetime | None = None,
        offered: Sequence[str] | None = None,
    ) -> ToolResult:
        """Run a tool that a model has called. The model's own mistake is a result, which it can learn from."""

    @route(f"POST {USER}/context", "build_context", body=ContextRequest, access="read", example={"input": "Any news?"})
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
        held: Held | Mapping[str, Any] | None = None,
        masked: bool = False,
        briefing: bool = False,
        trace: bool = False,
    ) -> Context:
        """Build the messages to send to a model for a new input. Nothing is stored."""

    @route(f"POST {USER}/prompt", "build_prompt", body=PromptRequest, example=_HISTORY)
    def prompt(
        self,
        user_id: str,
        messages: Sequence[Message | Mapping[str, Any]],
        *,
        session_id: str | None = None,
        project: str | None = None,
        memory_tools: Sequence[str] = (),
        tools: Sequence[Mapping[str, Any]] = (),
        budget: int = DEFAULT_BUDGET,
        alternating: bool = True,
    ) -> Prompt:
        """Store what is new in a conversation that the caller keeps, and build the messages to send in its place.
        Each prompt starts with the one before, until the budget is full and it is compacted."""

    @route(f"POST {USER}/sync", "sync_history", body=History, key="session_id", example=_HISTORY)
    def sync(
        self,
        user_id: str,
        messages: Sequence[Message | Mapping[str, Any]],
        *,
        session_id: str | None = None,
        project: str | None = None,
        memory_tools: Sequence[str] = (),
    ) -> str:
        """Store what is new in a conversation that the caller keeps, such as a reply. The answer names the session."""

    @route("GET /v1/users", "list_users", key="users", pick=lambda users: [each["id"] for each in users])
    def users(self, *, limit: int = 100, cursor: str | None = None) -> Page[str]:
        """List the users whom the key may read, in the order in which they were first stored."""

    @route(f"DELETE {_MESSAGE}", "delete_message", key="deleted")
    def delete_message(self, user_id: str, session_id: str, message_id: str) -> bool:
        """Erase a message and all that derives from it. The answer is false if there was none."""

    @route(f"DELETE {SESSION}", "delete_session", key="deleted")
    def delete_session(self, user_id: str, session_id: str) -> bool:
        """Erase a session's messages and state, and all that derives from them. It is false if there was none."""

    @route(f"DELETE {USER}", "delete_user", key="deleted")
    def delete_user(self, user_id: str) -> bool:
        """Erase everything stored for a user. The answer is false if there was nothing."""

    @route(f"POST {USER}/forget", "forget_subject", body=ForgetRequest, example={"about": "my pet"}, idempotent=False)
    def forget(self, user_id: str, about: str, *, dry_run: bool = False, at_most: int | None = None) -> Forgotten:
        """Erase the messages and memories that name a subject, for good. `dry_run` lists what would go."""

    @route(f"GET {USER}/archive", "export_user")
    def export_user(self, user_id: str) -> Archive:
        """Export a user's whole memory, as it was at one moment."""

    @route(f"POST {USER}/archive", "import_user", body=Archive, whole="archive", idempotent=_has_ids)
    def import_user(self, user_id: str, archive: Archive | Mapping[str, Any]) -> Restored:
        """Store an archive as this user's. Importing it again adds only what is missing."""


_PARTS = {"": Methods, "sessions.": Sessions, "summaries.": Summaries, "memories.": Memories, "state.": TaskState}
OPERATIONS: dict[str, Operation[..., Any]] = {
    prefix + name: each
    for prefix, part in _PARTS.items()
    for name, each in vars(part).items()
    if isinstance(each, Operation) and each.path.startswith("/v1/")
}
"""Every operation on users' data, by the name of its method, such as "sessions.list"."""
