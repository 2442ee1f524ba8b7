"""The one definition of the tools that a model can call. Their docstrings and descriptions are what the model reads.

`definitions` describes them, and `call_tool` of a `Longthread` or of a client runs one. MCP serves the same table.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import Field

from longthread.client.calls import Blocking
from longthread.client.methods import Methods
from longthread.client.operation import Access
from longthread.client.tool_calls import Answer, Caller, Tool
from longthread.errors import NotFoundError, refusal
from longthread.records.base import MAX_ID_CHARS, every_item
from longthread.records.context import ToolCall
from longthread.records.memories import value_text
from longthread.records.messages import speaker_of, text_of
from longthread.records.state import ListField

DEFAULT_TOOLS = (
    "search_history", "search_exact", "get_timeline", "read_around", "get_message", "remember", "correct_memory",
)  # fmt: skip
"""They suit a model that is given a context already. None of them destroys anything."""

_PAGE_CHARS, _NEIGHBOUR_CHARS, _MOST_NAMED = 20_000, 1000, 5

Key = Annotated[str, Field(description='A short, stable name, such as "diet" or "project/deploy-target".')]
Value = Annotated[str, Field(description="The fact, in words that will make sense without this conversation.")]
Task = Annotated[str, Field(description="The session that the task belongs to. Use one name for one task throughout.")]
Found = Annotated[str, Field(description="As a search or an excerpt gave it.")]
Only = Annotated[str | None, Field(description="Search this session only.")]
Since = Annotated[str | None, Field(description="The first day, as 2025-03-04, or a time in ISO 8601.")]
Until = Annotated[str | None, Field(description="The last day, itself included, or the time to stop before.")]
Cursor = Annotated[str | None, Field(description="The next_cursor of the previous answer, to go on from there.")]
Role = Annotated[Literal["user", "assistant", "tool"] | None, Field(description="Only what this side wrote.")]
Having = Annotated[
    dict[str, Any] | None,
    Field(description='Only what has this metadata, as {"topic": ["tax", "rent"]}. A list matches any of its values.'),
]
Notes = dict[ListField, list[str] | None] | None

TOOLS: dict[str, Tool] = {}


def definitions(names: Iterable[str] | None = None) -> list[Answer]:
    """Describe these tools, or the default ones, as the `tools` of an OpenAI chat request."""
    return [{"type": "function", "function": find_tool(name, TOOLS).definition()} for name in names or DEFAULT_TOOLS]


def find_tool(name: str, offered: Iterable[str]) -> Tool:
    if name not in (known := [each for each in offered if each in TOOLS]):
        raise refusal("name", f"there is no tool {name[:MAX_ID_CHARS]!r}. Use one of {', '.join(known)}.")
    return TOOLS[name]


def dispatch(memory: Methods[Blocking], user_id: str, call: ToolCall) -> Answer:
    """Run a tool. A model writes arguments from memory as often as from the schema, so an unknown one is refused."""
    tool = find_tool(call.name, call.offered or DEFAULT_TOOLS)
    arguments = tool.read(call)
    if call.project is not None and not tool.by_project and (session_id := arguments.get("session_id")):
        project = None
        with suppress(NotFoundError):
            project = memory.sessions.get(user_id, session_id).project
        if project not in (None, call.project):
            raise NotFoundError(f"session_id: this user has no session {session_id!r}", field="session_id")
    return tool.run(Caller(memory, user_id, call.project, call.also_from, call.now), **arguments)


def _tool(access: Access, *, by_project: bool = True, erases: bool = False) -> Callable[[Callable[..., Answer]], Tool]:
    return lambda run: TOOLS.setdefault(run.__name__, Tool(run, access, by_project, erases))


@_tool("shared")
def search_history(
    caller: Caller,
    query: Annotated[str, Field(description='A question or keywords, in any language. "Last week" is understood.')],
    limit: Annotated[int, Field(ge=1, le=50, description="The most passages to return.")] = 8,
    session_id: Only = None,
    since: Since = None,
    until: Until = None,
    role: Role = None,
    metadata: Having = None,
) -> Answer:
    """Find what was said in past conversations, by meaning. Returns word-for-word passages, best first. Use it for a
    specific fact, decision or earlier answer. To count mentions, or to find them all, use search_exact."""
    only: Answer = caller.period(since, until) | {"session_id": session_id, "role": role, "metadata": metadata}
    found = caller.memory.search(caller.user, query, limit=limit, project=caller.project, now=caller.now, **only)
    return {"results": list(map(caller.passage, found.results)), "notices": found.notices}


@_tool("shared")
def search_exact(
    caller: Caller,
    query: Annotated[str, Field(description="A name, file, error or part of a word. It is no pattern, and has no OR.")],
    limit: Annotated[int, Field(ge=1, le=100, description="The most messages to return.")] = 20,
    session_id: Only = None,
    since: Since = None,
    until: Until = None,
    role: Role = None,
    cursor: Cursor = None,
) -> Answer:
    """Find every past message, tool call and tool result that has this text as typed, letter case aside. Returns their
    total, and an excerpt of each, oldest first. Use it to count mentions, or to follow one thing through time.
    Excerpts are cut short: get_message reads a whole message, and read_around its neighbours."""
    only: Answer = caller.period(since, until) | {"session_id": session_id, "role": role, "cursor": cursor}
    found = caller.memory.search(caller.user, query, exact=True, limit=limit, project=caller.project, **only)
    counts = {"total": found.total, **({"by_month": found.by_month} if found.next_cursor else {})}
    return counts | {"results": list(map(caller.passage, found.results)), "next_cursor": found.next_cursor}


@_tool("read")
def get_timeline(
    caller: Caller,
    since: Since = None,
    until: Until = None,
    limit: Annotated[int, Field(ge=1, le=100, description="The most conversations to return.")] = 20,
    cursor: Cursor = None,
) -> Answer:
    """Walk through past conversations, oldest first: the dates of each, and a few lines on what was asked, done and
    left open. Use it for an overview, an order of events, or what happened in some period. A long conversation is
    only sampled: for more of it, search within its session_id."""
    period = caller.period(since, until)
    page = caller.memory.timeline(caller.user, project=caller.project, limit=limit, cursor=cursor, **period)
    shown = {"title", "messages", "project", "summary"}
    sessions = [
        {"session_id": each.id, "from": caller.time(each.first_message_at), "to": caller.time(each.last_message_at)}
        | {name: value for name, value in each if name in shown and value}
        for each in page.items
    ]
    return {"sessions": sessions, "next_cursor": page.next_cursor}


@_tool("read", by_project=False)
def read_around(
    caller: Caller,
    session_id: Found,
    message_id: Found,
    before: Annotated[int, Field(ge=0, le=20, description="How many earlier messages to read.")] = 2,
    after: Annotated[int, Field(ge=0, le=20, description="How many later messages to read.")] = 2,
) -> Answer:
    """Read a message with those before and after it, to see what led to it and what came of it. A long message is
    cut, and has a next_offset with which get_message reads on."""
    found = caller.memory.messages(caller.user, session_id, around=message_id, limit=2 * max(before, after) + 1).items
    at = [each.id for each in found].index(message_id)
    shown = []
    for each in found[max(at - before, 0) : at + after + 1]:
        text = text_of(body := each.body())
        about = {"message_id": each.id, "speaker": speaker_of(body), "created_at": caller.time(each.created_at)}
        cut = {"next_offset": _NEIGHBOUR_CHARS} if len(text) > _NEIGHBOUR_CHARS else {}
        shown.append({**about, "text": text[:_NEIGHBOUR_CHARS], **cut})
    return {"messages": shown}


@_tool("read")
def get_context(
    caller: Caller,
    input: Annotated[str, Field(description="The user's request, or the topic that you are about to work on.")],
    session_id: Annotated[str | None, Field(description="Adds this session's last turns and its task state.")] = None,
    budget: Annotated[int, Field(ge=1, description="The most tokens of context to gather.")] = 4000,
    metadata: Having = None,
) -> Answer:
    """Gather everything in memory that bears on a request: pinned and relevant memories, summaries, and quotes from
    past conversations. Use it when you start a task, or when a question spans several conversations."""
    context = caller.memory.context(
        caller.user,
        input,
        session_id=session_id,
        budget=budget,
        project=caller.project,
        filters={"metadata": metadata},
        also_from=caller.also_from,
        now=caller.now,
        masked=True,
    )
    parts = [{"speaker": speaker_of(each), "text": text_of(each)} for each in context.messages[:-1]]
    return {"context": parts, "tokens": context.tokens, "notices": context.notices}


@_tool("read")
def list_sessions(
    caller: Caller,
    limit: Annotated[int, Field(ge=1, le=200, description="The most sessions to return.")] = 20,
    cursor: Cursor = None,
) -> Answer:
    """List past conversations, the most recently active first, with their ids, titles and dates. Give an id to
    get_context to read how that one ended, or to get_task_state to resume its task."""
    if cursor and (not cursor.isdecimal() or len(cursor) > 18):
        raise refusal("cursor", "must be the next_cursor of an earlier page")
    found = list(every_item(partial(caller.memory.sessions.list, caller.user, project=caller.project)))
    found.sort(key=lambda each: each.last_message_at or each.created_at)
    start = int(cursor or 0)
    shown, more = found[::-1][start : start + limit], start + limit < len(found)
    return {"sessions": list(map(_brief, shown)), "next_cursor": str(start + limit) if more else None}


@_tool("read", by_project=False)
def list_projects(caller: Caller) -> Answer:
    """List the projects that conversations and memories belong to, the most recently active first."""
    return {"projects": list(map(_brief, caller.memory.sessions.projects(caller.user)))}


@_tool("read", by_project=False)
def get_message(
    caller: Caller,
    session_id: Found,
    message_id: Found,
    offset: Annotated[int, Field(ge=0, description="The character to start from.")] = 0,
) -> Answer:
    """Read a whole stored message of which you have seen only a passage or an excerpt. A long one comes in parts:
    while next_offset is not null, call again with it as the offset."""
    message = caller.memory.message(caller.user, session_id, message_id, masked=True)
    text, end = text_of(body := message.body()), offset + _PAGE_CHARS
    about = {"speaker": speaker_of(body), "created_at": caller.time(message.created_at), "characters": len(text)}
    about |= {"metadata": body["metadata"]} if body.get("metadata") else {}
    return about | {"text": text[offset:end], "next_offset": end if end < len(text) else None}


@_tool("write")
def remember(
    caller: Caller,
    key: Key,
    value: Value,
    pinned: Annotated[bool, Field(description="Put it in every context, and not just where it matters.")] = False,
    ttl_seconds: Annotated[float | None, Field(description="Forget it after this long.")] = None,
    metadata: Annotated[dict[str, Any] | None, Field(description="Flat keys and values to filter by.")] = None,
) -> Answer:
    """Save a lasting fact, preference or decision for future conversations, when the user states one or asks you to.
    Using a key again replaces its value. Do not save what only matters to the task at hand."""
    options: Answer = {"pinned": pinned, "ttl_seconds": ttl_seconds, "metadata": metadata}
    return _brief(caller.memory.memories.remember(caller.user, key, value, project=caller.project, **options))


@_tool("write")
def correct_memory(
    caller: Caller,
    wrong: Annotated[str, Field(min_length=1, description="The memory's key, or some of its words as you were shown.")],
    value: Value,
) -> Answer:
    """Replace a memory that is wrong or out of date, whether it was saved or drawn from what the user said."""
    memories, words = caller.memory.memories, wrong.casefold()
    held = list(every_item(partial(memories.list, caller.user, project=caller.project)))
    found = [each for each in held if each.key == wrong]
    found = found or [each for each in held if words in value_text(each.value).casefold()]
    if not found:
        raise refusal("wrong", "no memory has these words. To save a new one, use remember.")
    if len(found) > 1:
        choices = "; ".join(f"{each.key}: {value_text(each.value)[:200]}" for each in found[:_MOST_NAMED])
        raise refusal("wrong", f"several memories have these words. Give one key of {choices}")
    kept = found[0].model_dump(include={"pinned", "kind", "project", "metadata"})
    if expires_at := found[0].expires_at:
        kept["ttl_seconds"] = max((expires_at - datetime.now(UTC)).total_seconds(), 1)
    return _brief(memories.remember(caller.user, found[0].key, value, **kept))


@_tool("read")
def recall(
    caller: Caller,
    key: Annotated[str, Field(description="Leave it out to list all current memories with their keys.")] = "",
    cursor: Cursor = None,
) -> Answer:
    """Read one saved memory by its key, or list them all. To find something by meaning, use get_context."""
    if key:
        return _brief(caller.memory.memories.recall(caller.user, key, project=caller.project))
    page = caller.memory.memories.list(caller.user, limit=50, cursor=cursor, project=caller.project)
    return {"memories": [_brief(each) for each in page.items], "next_cursor": page.next_cursor}


@_tool("write", erases=True)
def forget(caller: Caller, key: Key) -> Answer:
    """Delete a saved memory and all its earlier values, for good. The conversation that it came from stays."""
    if (owner := caller.project) is not None:  # The value seen there may be of no project.
        owner = caller.memory.memories.recall(caller.user, key, project=owner).project or ""
    return {"forgotten": caller.memory.memories.forget(caller.user, key, project=owner).key}


@_tool("write", by_project=False, erases=True)
def forget_subject(
    caller: Caller,
    about: Annotated[str, Field(description='The subject, in words that were used for it, such as "my address".')],
    dry_run: Annotated[bool, Field(description="Only list what would go. Set it to false to erase.")] = True,
) -> Answer:
    """Erase every message and memory that names a subject, for good. Use it only when the user asks for that. Show
    them the list from a dry run, and erase once they agree."""
    gone = caller.memory.forget(caller.user, about, dry_run=dry_run)
    listed = {"messages": gone.messages, "memories": [_brief(each) for each in gone.memories]}
    return {"dry_run": dry_run, **listed, "notices": gone.notices}


@_tool("read", by_project=False)
def get_task_state(caller: Caller, session_id: Task) -> Answer:
    """Read where a task stands: its goal, plan, completed steps, errors, important files and next action. Use it
    when you resume work. Version 0 means that nothing was noted yet."""
    return _brief(caller.memory.state.get(caller.user, session_id, masked=True))


@_tool("write", by_project=False)
def update_task_state(
    caller: Caller,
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
    changes: Answer = {**texts, **_lists(replace), "add": _lists(add), "remove": _lists(remove)}
    caller.memory.state.update(caller.user, session_id, version=version, **changes)
    return _brief(caller.memory.state.get(caller.user, session_id, masked=True))


def _lists(notes: Notes) -> dict[str, Any]:
    return {name: items for name, items in (notes or {}).items() if items is not None}


def _brief(record: Any) -> Answer:
    """Leave out empty fields, which would only cost the model tokens."""
    return {name: value for name, value in record if name == "value" or value not in (None, [], {})}
