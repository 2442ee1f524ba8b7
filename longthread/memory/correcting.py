"""What a write to a distilled memory's key stores. It amends what was said, and is no new statement."""

from dataclasses import replace
from datetime import datetime
from typing import Any

from longthread.language.facts.conditions import condition_of, is_unconditional
from longthread.records.memories import MemoryWrite
from longthread.store.memories import Entry, Stored

_DEFAULT_KIND = MemoryWrite.model_fields["kind"].default


def kind_after(write: MemoryWrite, distilled: Stored | None) -> str:
    """Clients send the default kind when their caller names none, so it cannot be taken as a wish."""
    return distilled.memory.kind if distilled and write.kind == _DEFAULT_KIND else write.kind


def amending(distilled: Stored, written: Entry, since: datetime) -> Entry:
    """The written entry with the source and the condition of the distilled one. A mere pin keeps its origin too.

    What brings back a retired memory is the caller's word, which no statement retires.
    """
    was = distilled.memory
    entry = replace(written, valid_from=since, message_pk=distilled.message_pk, applies_when=distilled.applies_when)
    if (written.value, written.kind) == (was.value, was.kind):
        return entry if was.retired_by and not written.pinned else replace(entry, origin=was.origin)
    limit = _condition(written.value, distilled.applies_when) if written.kind == "instruction" else None
    return replace(entry, applies_when=limit)


def _condition(value: Any, before: str | None) -> str | None:
    """It changes only if the new words say for themselves when they apply."""
    if not isinstance(value, str):
        return before
    return condition_of(value) or (None if is_unconditional(value) else before)
