"""What a write to a distilled memory's key stores. It amends what was said, and is no new statement."""

from dataclasses import replace
from datetime import datetime
from typing import Any

from longthread.language.facts import statements
from longthread.records.memories import MemoryWrite
from longthread.store.memories import Entry, Stored

_DEFAULT_KIND = MemoryWrite.model_fields["kind"].default


def kind_after(write: MemoryWrite, distilled: Stored | None) -> str:
    """Clients send the default kind when their caller names none, so it cannot be taken as a wish."""
    return distilled.memory.kind if distilled and write.kind == _DEFAULT_KIND else write.kind


def amending(distilled: Stored, written: Entry, since: datetime) -> Entry:
    """The written entry with the source and the condition of the distilled one. A mere pin keeps its origin too."""
    was = distilled.memory
    entry = replace(written, valid_from=since, message_pk=distilled.message_pk, applies_when=distilled.applies_when)
    if (written.value, written.kind) == (was.value, was.kind):
        return replace(entry, origin=was.origin)
    return replace(entry, applies_when=_condition(written.value, distilled.applies_when))


def _condition(value: Any, before: str | None) -> str | None:
    """It changes only if the new words are a standing instruction that says for itself when it applies."""
    found = statements(value) if isinstance(value, str) else []
    return next((each.condition for each in found if each.kind == "instruction"), before)
