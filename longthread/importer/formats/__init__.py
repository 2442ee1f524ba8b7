"""The readers. To add a format, write a module with a `FORMAT` and list it here."""

from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from itertools import chain, count, islice

from longthread.importer.documents import WRAPPERS
from longthread.importer.entries import Entry, Json, as_record, sample_of
from longthread.importer.formats.content import holds_text, keys_of
from longthread.importer.formats.lists import messages_in
from longthread.importer.limits import UnknownShapeError, UnreadableError
from longthread.importer.readers import Format

# The more particular signatures come first.
_MODULES = (
    "own_exports mem0 chatgpt deepseek claude_ai open_webui librechat codex gemini_cli claude_code opencode cursor "
    "agently api_logs sharegpt langchain autogen openai"
)
FORMATS: list[Format] = [import_module(f"{__name__}.{name}").FORMAT for name in _MODULES.split()]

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
    if len(head) < _LOOK_AHEAD and all(messages_in(e.value) == [] and not holds_text(e.value) for e in head):
        return replace(FORMATS[-1], may_be_silent=True), iter(head)
    if head[0].fault:
        raise UnknownShapeError(head[0].fault, head[0].line)
    value = head[0].value
    keys = f" (its keys: {keys_of(value)})" if value and isinstance(value, dict) else ""
    raise UnknownShapeError(f"is JSON of an unknown shape{keys}")


def _claimant(value: object) -> Format | None:
    return next((known for known in FORMATS if known.claims(value)), None)


def _unwrapped(entries: Iterator[Entry]) -> Iterator[Entry]:
    """Open objects such as {"conversations": [...]} that only hold a list of what some format claims."""
    for array, entry in zip(count(-1, -1), entries):
        value = as_record(entry.value)
        lists = (value.get(key) for key in WRAPPERS) if isinstance(value, dict) else ()
        inner = next((items for items in lists if items and any(map(_claimant, sample_of(items)))), None)
        if inner is None or _claimant(value):
            yield replace(entry, value=value)
        else:
            items = inner[::-1] if value.get("object") == "list" and _is_newest_first(sample_of(inner)) else inner
            yield from (Entry(as_record(item), entry.line, array) for item in items)


def _is_newest_first(items: list[Json]) -> bool:
    """OpenAI's API lists a page of messages in that order, unless it is asked not to."""
    times = [each["created_at"] for each in items if type(each.get("created_at")) is int]
    return len(set(times)) > 1 and times == sorted(times, reverse=True)
