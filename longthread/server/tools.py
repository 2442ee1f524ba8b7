"""The table of MCP tools, whatever the transport. Their docstrings and descriptions are what a model reads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, TypeAlias

from pydantic import Field

from longthread.client import Client
from longthread.client.operation import Access
from longthread.facade.longthread import Longthread
from longthread.records.base import every_item, parse
from longthread.records.context import Filters
from longthread.records.messages import speaker_of, text_of
from longthread.records.state import ListField
from longthread.server.grants import Grant
from longthread.settings import load_settings
from longthread.store.paging import check_page

_PAGE_CHARS = 20_000

Answer: TypeAlias = dict[str, Any]
# Optional text is "" rather than None: the SDK reads the text of any other type as JSON, and would change "null".
Key = Annotated[str, Field(description='A short, stable name, such as "diet" or "project/deploy-target".')]
Task = Annotated[str, Field(description="The session that the task belongs to. Use one name for one task throughout.")]
Project = Annotated[
    str,
    Field(description='A project, or "*" for all. Leave it out for the one that the connection is set up for, if any.'),
]
Having = Annotated[
    dict[str, Any] | None,
    Field(description='Only what has this metadata, as {"topic": ["tax", "rent"]}. A list matches any of its values.'),
]
Notes = dict[ListField, list[str] | None] | None


@dataclass(frozen=True)
class Caller:
    """What a connection reaches."""

    memory: Longthread | Client
    grant: Grant
    user_id: str | None
    """The one user that the connection was set up for, if any."""
    project: str | None = None
    """The project of the calls that name none."""
    also_from: Sequence[str] = ()
    """The other users whom its contexts draw on."""

    @property
    def mask_secrets(self) -> bool:
        return (self.memory.settings if isinstance(self.memory, Longthread) else load_settings()).mask_secrets

    def project_of(self, named: str) -> str | None:
        return None if named == "*" else named or self.project


@dataclass(frozen=True)
class Tool:
    run: Callable[..., Answer]
    """It is given the caller and the user, whom the key is known to reach, and then the model's arguments."""
    access: Access
    erases: bool
    """Earlier values of a memory and versions of the state are kept, so most writes destroy nothing."""


TOOLS: dict[str, Tool] = {}


def _tool(access: Access, *, erases: bool = False) -> Callable[[Callable[..., Answer]], Tool]:
    return lambda run: TOOLS.setdefault(run.__name__, Tool(run, access, erases))


@_tool("shared")
def search_history(
    caller: Caller,
    user: str,
    query: Annotated[str, Field(description='A question or keywords, in any language. "Last week" is understood.')],
    limit: Annotated[int, Field(ge=1, le=50, description="The most passages to return.")] = 8,
    session_id: Annotated[str, Field(description="Search this session only.")] = "",
    since: Annotated[str, Field(description="The first day, as 2025-03-04, or a time in ISO 8601.")] = "",
    until: Annotated[str, Field(description="The last day, itself included, or the time to stop before.")] = "",
    project: Project = "",
    metadata: Having = None,
) -> Answer:
    """Find what was said in past conversations. Returns word-for-word passages, best first, each with its speaker,
    its date, and the ids that get_message takes. Use it for a specific fact, decision or earlier answer."""
    only = {"session_id": session_id or None, "since": since or None, "until": until or None, "metadata": metadata}
    found = caller.memory.search(
        user, query, limit=limit, project=caller.project_of(project), **dict(parse(Filters, only))
    )
    shown = {"text", "speaker", "created_at", "session_id", "message_id", "project", "metadata"}
    results = [each.model_dump(include=shown, exclude_defaults=True) for each in found.results]
    return {"results": results, "notices": found.notices}


@_tool("read")
def get_context(
    caller: Caller,
    user: str,
    input: Annotated[str, Field(description="The user's request, or the topic that you are about to work on.")],
    session_id: Annotated[str, Field(description="Adds this session's last turns and its task state.")] = "",
    budget: Annotated[int, Field(ge=1, description="The most tokens of context to gather.")] = 4000,
    project: Project = "",
    metadata: Having = None,
) -> Answer:
    """Gather everything in memory that bears on a request: pinned and relevant memories, summaries, and quotes from
    past conversations. Use it when you start a task, or when a question spans several conversations."""
    caller.grant.authorise_shared(caller.also_from)
    context = caller.memory.context(
        user,
        input,
        session_id=session_id or None,
        budget=budget,
        project=caller.project_of(project),
        filters={"metadata": metadata},
        also_from=caller.also_from,
        masked=True,
    )
    parts = [{"speaker": speaker_of(each), "text": text_of(each)} for each in context.messages[:-1]]
    return {"context": parts, "tokens": context.tokens, "notices": context.notices}


@_tool("read")
def list_sessions(
    caller: Caller,
    user: str,
    limit: Annotated[int, Field(ge=1, le=200, description="The most sessions to return.")] = 20,
    cursor: Annotated[str, Field(description="The next_cursor of the previous list.")] = "",
    project: Project = "",
) -> Answer:
    """List past conversations, the most recently active first, with their ids, titles and dates. Give an id to
    get_context to read how that one ended, or to get_task_state to resume its task."""
    check_page(limit, cursor)
    found = list(every_item(partial(caller.memory.sessions.list, user, project=caller.project_of(project))))
    found.sort(key=lambda each: each.last_message_at or each.created_at)
    start = int(cursor or 0)
    shown, more = found[::-1][start : start + limit], start + limit < len(found)
    return {"sessions": list(map(_brief, shown)), "next_cursor": str(start + limit) if more else None}


@_tool("read")
def list_projects(caller: Caller, user: str) -> Answer:
    """List the projects that conversations and memories belong to, the most recently active first."""
    return {"projects": list(map(_brief, caller.memory.sessions.projects(user)))}


@_tool("read")
def get_message(
    caller: Caller,
    user: str,
    session_id: Annotated[str, Field(description="As search_history gave it.")],
    message_id: Annotated[str, Field(description="As search_history or an excerpt gave it.")],
    offset: Annotated[int, Field(ge=0, description="The character to start from.")] = 0,
) -> Answer:
    """Read a whole stored message of which you have seen only a passage or an excerpt. A long one comes in parts:
    while next_offset is not null, call again with it as the offset."""
    message = caller.memory.message(user, session_id, message_id, masked=True)
    text, end = text_of(body := message.body()), offset + _PAGE_CHARS
    about = {"speaker": speaker_of(body), "created_at": message.created_at, "characters": len(text)}
    about |= {"metadata": body["metadata"]} if body.get("metadata") else {}
    return about | {"text": text[offset:end], "next_offset": end if end < len(text) else None}


@_tool("write")
def remember(
    caller: Caller,
    user: str,
    key: Key,
    value: Annotated[str, Field(description="The fact, in words that will make sense without this conversation.")],
    pinned: Annotated[bool, Field(description="Put it in every context, and not just where it matters.")] = False,
    ttl_seconds: Annotated[float | None, Field(description="Forget it after this long.")] = None,
    project: Project = "",
    metadata: Annotated[dict[str, Any] | None, Field(description="Flat keys and values to filter by.")] = None,
) -> Answer:
    """Save a lasting fact, preference or decision for future conversations. Using a key again replaces its value.
    What holds in every project, such as a fact about the user, takes the project "*".
    For the progress of a task, use update_task_state."""
    saved = caller.memory.memories.remember(
        user,
        key,
        value,
        pinned=pinned,
        ttl_seconds=ttl_seconds,
        project=caller.project_of(project),
        metadata=metadata,
    )
    return _brief(saved)


@_tool("read")
def recall(
    caller: Caller,
    user: str,
    key: Annotated[str, Field(description="Leave it out to list all current memories with their keys.")] = "",
    cursor: Annotated[str, Field(description="The next_cursor of the previous list.")] = "",
    project: Project = "",
) -> Answer:
    """Read one saved memory by its key, or list them all. To find something by meaning, use get_context."""
    if key:
        return _brief(caller.memory.memories.recall(user, key, project=caller.project_of(project)))
    page = caller.memory.memories.list(user, limit=50, cursor=cursor or None, project=caller.project_of(project))
    return {"memories": [_brief(each) for each in page.items], "next_cursor": page.next_cursor}


@_tool("write", erases=True)
def forget(caller: Caller, user: str, key: Key, project: Project = "") -> Answer:
    """Delete a saved memory and all its earlier values, for good. The conversation that it came from stays."""
    if (owner := caller.project_of(project)) is not None:  # the value seen there may be of no project
        owner = caller.memory.memories.recall(user, key, project=owner).project or ""
    return {"forgotten": caller.memory.memories.forget(user, key, project=owner).key}


@_tool("write", erases=True)
def forget_subject(
    caller: Caller,
    user: str,
    about: Annotated[str, Field(description='The subject, in words that were used for it, such as "my address".')],
    dry_run: Annotated[bool, Field(description="Only list what would go. Set it to false to erase.")] = True,
) -> Answer:
    """Erase every message and memory that names a subject, for good. Use it only when the user asks for that. Show
    them the list from a dry run, and erase once they agree."""
    gone = caller.memory.forget(user, about, dry_run=dry_run)
    listed = {"messages": gone.messages, "memories": [_brief(each) for each in gone.memories]}
    return {"dry_run": dry_run, **listed, "notices": gone.notices}


@_tool("read")
def get_task_state(caller: Caller, user: str, session_id: Task) -> Answer:
    """Read where a task stands: its goal, plan, completed steps, errors, important files and next action. Use it
    when you resume work. Version 0 means that nothing was noted yet."""
    return _brief(caller.memory.state.get(user, session_id, masked=True))


@_tool("write")
def update_task_state(
    caller: Caller,
    user: str,
    session_id: Task,
    goal: Annotated[str, Field(description="Replaces the goal.")] = "",
    next_action: Annotated[str, Field(description="Replaces the next action.")] = "",
    add: Annotated[Notes, Field(description='Notes to append, as {"completed": ["Wrote the parser"]}.')] = None,
    remove: Annotated[Notes, Field(description="Notes to take out, word for word, such as a fixed error.")] = None,
    replace: Annotated[Notes, Field(description='Whole lists to set, as {"plan": ["Test", "Ship"]}.')] = None,
    version: Annotated[int | None, Field(description="Refuse the change unless this is still the version.")] = None,
) -> Answer:
    """Note a task's progress, so that the work can be resumed after an interruption. What you leave out stays as it
    is. Notes are one or two lines each, never logs or tracebacks."""
    texts = {name: text for name, text in {"goal": goal, "next_action": next_action}.items() if text}
    changes: dict[str, Any] = {**texts, **_lists(replace)}
    caller.memory.state.update(user, session_id, add=_lists(add), remove=_lists(remove), version=version, **changes)
    return _brief(caller.memory.state.get(user, session_id, masked=True))


def _lists(notes: Notes) -> dict[str, Any]:
    return {name: items for name, items in (notes or {}).items() if items is not None}


def _brief(record: Any) -> Answer:
    """Leave out empty fields, which would only cost the model tokens."""
    return {name: value for name, value in record if name == "value" or value not in (None, [], {})}
