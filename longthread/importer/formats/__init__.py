"""The readers. To add a format, write a module with a `FORMAT` and list it here."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, count, islice
from typing import Any

from longthread.importer.entries import Entry, entries_of, is_list, sample_of
from longthread.importer.formats import (
    agently,
    api_logs,
    autogen,
    chatgpt,
    claude_ai,
    claude_code,
    codex,
    cursor,
    deepseek,
    gemini_cli,
    langchain,
    librechat,
    mem0,
    open_webui,
    openai,
    opencode,
    own_exports,
    sharegpt,
)
from longthread.importer.formats.content import holds_text, keys_of
from longthread.importer.formats.lists import messages_in
from longthread.importer.limits import UnknownShapeError, UnreadableError
from longthread.importer.readers import Format

# The more particular signatures come first.
_APPS = (chatgpt, deepseek, claude_ai, open_webui, librechat, codex, gemini_cli, claude_code, opencode, cursor)
_LIBRARIES = (agently, api_logs, sharegpt, langchain, autogen, openai)
FORMATS = tuple(module.FORMAT for module in (own_exports, mem0, *_APPS, *_LIBRARIES))

_WRAPPERS = ("conversations", "sessions", "chats", "threads", "data", "items")
_LOOK_AHEAD = 50


def recognise(entries: Iterator[Entry]) -> tuple[Format, Iterator[Entry]]:
    """Return the format of a file, and all its entries again."""
    entries = _unwrapped(entries)
    head: list[Entry] = []
    try:
        for entry in islice(entries, _LOOK_AHEAD):
            head.append(entry)
            if claimant := _claimant(entry.value):
                return claimant, chain(head, entries)
    except UnreadableError as error:
        raise UnknownShapeError(str(error), error.line) from None
    if len(head) < _LOOK_AHEAD and all(map(_is_empty_list, head)):
        return replace(openai.FORMAT, may_be_silent=True), iter(head)
    if head[0].fault:
        raise UnknownShapeError(head[0].fault, head[0].line)
    value = head[0].value
    keys = f" (its keys: {keys_of(value)})" if value and isinstance(value, dict) else ""
    raise UnknownShapeError(f"is JSON of an unknown shape{keys}")


def _is_empty_list(entry: Entry) -> bool:
    return is_list(messages := messages_in(entry.value)) and not messages and not holds_text(entry.value)


def _claimant(value: object) -> Format | None:
    return next((known for known in FORMATS if known.claims(value)), None)


def _unwrapped(entries: Iterator[Entry]) -> Iterator[Entry]:
    """Open objects such as {"conversations": [...]} that only hold a list of what some format claims."""
    arrays = count(-1, -1)
    for entry in entries:
        value = entry.value
        lists = [value[key] for key in _WRAPPERS if is_list(value.get(key))] if isinstance(value, dict) else []
        inner = next((items for items in lists if any(map(_claimant, sample_of(items)))), None)
        if inner is None or _claimant(value):
            yield entry
        else:
            array = next(arrays)
            items = entries_of(inner, entry.line)
            if value.get("object") == "list" and _is_newest_first(sample_of(inner)):
                items = reversed(list(items))
            yield from (replace(item, array=array) for item in items)


def _is_newest_first(items: list[Any]) -> bool:
    """OpenAI's API lists a page of messages in that order, unless it is asked not to."""
    times = [each["created_at"] for each in items if isinstance(each, dict) and type(each.get("created_at")) is int]
    return len(set(times)) > 1 and times == sorted(times, reverse=True)
