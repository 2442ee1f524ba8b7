"""Task state: an agent's working memory. It is kept small, so that it cannot become a second log."""

import re
from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag

from longthread.errors import refusal
from longthread.records.base import Identifier, Moment, Record, to_json

MAX_ITEM_CHARS, MAX_GOAL_CHARS, MAX_LINES = 500, 2000, 8
MAX_ITEMS = 100
MAX_STATE_CHARS = 20_000

ListField = Literal["plan", "completed", "errors", "important_files", "facts", "hypotheses", "constraints"]
LIST_FIELDS: tuple[ListField, ...] = get_args(ListField)

_TRACEBACK = re.compile(r'Traceback \(most recent call last\):\s+File "|(?:\n[ \t]+at [^\n]+){2}')


def _brief(most: int, lines: int) -> AfterValidator:
    def check(text: str) -> str:
        if len(text) > most or text.strip().count("\n") >= lines or _TRACEBACK.search(text):
            raise ValueError(
                f"task state takes short notes (at most {most} characters and {lines} lines, and no traceback). "
                "Store the full text as a message, and note its gist here"
            )
        return text

    return AfterValidator(check)


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be blank")
    return text


Note = Annotated[str, AfterValidator(_not_blank), _brief(MAX_ITEM_CHARS, MAX_LINES)]
Goal = Annotated[str, _brief(MAX_GOAL_CHARS, 4 * MAX_LINES)]


class Observation(Record):
    """An item that came from a tool or a document. It keeps that label, and is shown as data."""

    text: Note
    source: Identifier


def _as_list(items: object) -> object:
    return [] if items is None else [items] if isinstance(items, str) else items


Item = Annotated[
    Annotated[Note, Tag("text")] | Annotated[Observation, Tag("observation")],
    Discriminator(lambda item: "observation" if isinstance(item, dict | Observation) else "text"),
]
Items = Annotated[list[Item], BeforeValidator(_as_list), Field(max_length=MAX_ITEMS)]


class StateFields(Record):
    goal: Goal | None = None
    plan: Items = []
    completed: Items = []
    errors: Items = []
    important_files: Items = []
    next_action: Goal | None = None
    facts: Items = []
    hypotheses: Items = []
    constraints: Items = []


class PendingCall(Record):
    id: str
    name: str
    arguments: str
    message_id: str


class StatePatch(StateFields):
    """A field that is sent replaces that field. Then `remove` and `add` apply."""

    add: dict[ListField, Items] = {}
    """Items to append, unless they are there already."""
    remove: dict[ListField, Items] = {}
    """Items to take out, such as an error that is resolved."""
    version: int | None = Field(None, ge=0)
    """The version this change is based on. If the state has moved on, the change is refused."""
    agent_id: Identifier | None = None
    """Change this agent's private state instead of the shared one."""
    updated_at: datetime | None = None
    """Read-only. Accepted, like the next, so that a state that was read can be edited and sent back."""
    pending_tool_calls: list[PendingCall] = []
    """Read-only: the session's messages decide."""


class StateVersion(StateFields):
    version: int = Field(0, ge=0, lt=2**31)
    """0 until the first change."""
    agent_id: Identifier | None = None
    updated_at: Moment | None = None


class State(StateVersion):
    pending_tool_calls: list[PendingCall] = []
    """Calls in the session's recent history that have no result yet."""


class Change(Record):
    """How one field differs between two versions."""

    before: Any
    after: Any
    added: list[Item] = []
    removed: list[Item] = []


def fields_of(state: StateFields) -> dict[str, Any]:
    return {name: getattr(state, name) for name in StateFields.model_fields}


def patched(state: StateFields, patch: StatePatch) -> dict[str, Any]:
    fields = {name: getattr(patch if name in patch.model_fields_set else state, name) for name in fields_of(state)}
    for name in LIST_FIELDS:
        gone = set(map(_identity, patch.remove.get(name, ())))
        kept = [item for item in fields[name] if _identity(item) not in gone]
        # A plan may well say "run the tests" twice, so only additions to it are deduplicated.
        kept = kept if name == "plan" else _added([], kept)
        fields[name] = _added(kept, patch.add.get(name, ()))
        if len(fields[name]) > MAX_ITEMS:
            raise refusal(name, f"holds at most {MAX_ITEMS} items. Remove or merge some.")
    check_size(fields)
    return fields


def check_size(fields: dict[str, Any]) -> None:
    if len(to_json(fields)) > MAX_STATE_CHARS:
        largest = max(fields, key=lambda name: len(to_json(fields[name])))
        raise refusal(largest, f"the state would be over {MAX_STATE_CHARS:,} characters. Remove or merge items.")


def differences(old: StateFields, new: StateFields) -> dict[str, Change]:
    changes = {}
    for name, before in fields_of(old).items():
        if before != (after := getattr(new, name)):
            was, now = (before, after) if isinstance(before, list) else ([], [])
            added, removed = [item for item in now if item not in was], [item for item in was if item not in now]
            changes[name] = Change(before=before, after=after, added=added, removed=removed)
    return changes


def _identity(item: Item) -> str:
    """Case counts: README and readme can be two files."""
    return " ".join((item if isinstance(item, str) else item.text).split())


def _added(items: list[Item], more: Iterable[Item]) -> list[Item]:
    result, seen = list(items), set(map(_identity, items))
    for item in more:
        if _identity(item) not in seen:
            seen.add(_identity(item))
            result.append(item)
    return result


class Restore(Record):
    to: int
    """The version whose content becomes the latest."""
    version: int | None = None
    """The version this change is based on. If the state has moved on, the change is refused."""
    agent_id: Identifier | None = None
