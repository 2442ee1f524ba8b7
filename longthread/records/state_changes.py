"""Apply a change to task state, and compare two versions. No I/O."""

from collections.abc import Iterable
from typing import Any

from longthread.errors import InvalidInputError
from longthread.records.base import to_json
from longthread.records.state import LIST_FIELDS, MAX_ITEMS, MAX_STATE_CHARS, Change, Item, StateFields, StatePatch


def fields_of(state: StateFields) -> dict[str, Any]:
    return {name: getattr(state, name) for name in StateFields.model_fields}


def patched(state: StateFields, patch: StatePatch) -> dict[str, Any]:
    fields = fields_of(state) | {
        name: value for name, value in fields_of(patch).items() if name in patch.model_fields_set
    }
    for name in LIST_FIELDS:
        gone = set(map(_identity, patch.remove.get(name, ())))
        kept = [item for item in fields[name] if _identity(item) not in gone]
        # A plan may well say "run the tests" twice, so only additions to it are deduplicated.
        kept = kept if name == "plan" else _added([], kept)
        fields[name] = _added(kept, patch.add.get(name, ()))
        if len(fields[name]) > MAX_ITEMS:
            raise InvalidInputError(f"{name}: holds at most {MAX_ITEMS} items. Remove or merge some.", field=name)
    check_size(fields)
    return fields


def check_size(fields: dict[str, Any]) -> None:
    if len(to_json(fields)) > MAX_STATE_CHARS:
        largest = max(fields, key=lambda name: len(to_json(fields[name])))
        raise InvalidInputError(
            f"{largest}: the state would be over {MAX_STATE_CHARS:,} characters. Remove or merge items.", field=largest
        )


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
