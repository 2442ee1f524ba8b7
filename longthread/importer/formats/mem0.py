"""mem0's memories: what `get_all` returns, and the backup of OpenMemory. They become memories, and no session."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from longthread.errors import InvalidInputError, NotFoundError
from longthread.importer.entries import Entry, Json, entries_of, first_of, id_text, object_in, sample_of
from longthread.importer.formats import lists
from longthread.importer.formats.content import as_text, blocks_of, holds_text, keys_of, metadata_in
from longthread.importer.formats.speakers import listed
from longthread.importer.limits import UnreadableError
from longthread.importer.readers import Conversation, FileImport, Format, fingerprint
from longthread.records.base import check_id, parse
from longthread.records.memories import MAX_TTL_SECONDS, MemoryWrite
from longthread.records.metadata import Flat

_FIELDS = ("agent_id", "run_id", "app_id", "app", "actor_id", "updated_at")
"""These join the memory's own metadata."""
_MARKS = ("hash", "user_id", "agent_id", "run_id", "created_at", "event")
_NOT_IN_USE = ("deleted", "archived", "paused")


def _claims(value: Json) -> bool:
    return any(map(_is_memory, (value, *sample_of(_list_in(value)))))


def _is_memory(item: Json) -> bool:
    if lists.messages_in(item) is not None:
        return False
    if isinstance(item.get("memory"), str):  # an agent's saved state or a chat's line may have such a key too
        rest = {key: value for key, value in item.items() if key != "metadata"}
        return "id" in item and not item.keys().isdisjoint(_MARKS) and not holds_text(rest)
    return {"id", "content", "state"} <= item.keys() and ("categories" in item or "category_ids" in item)


def _list_in(page: Any) -> Any:
    candidates = (page.get(key) for key in ("results", "memories")) if isinstance(page, dict) else ()
    return next((each for each in candidates if isinstance(each, list)), None)


def _read(entries: Iterator[Entry], file: FileImport) -> Iterator[Conversation]:
    memories: list[tuple[str | None, Entry]] = []
    page: Json = {}
    for entry in entries:
        if (items := _list_in(entry.value)) is not None:
            page = entry.value
            file.leave_out("relation of mem0's graph", len(blocks_of(page.get("relations") or None)))
        for item in [entry] if items is None else entries_of(items, entry.line):
            with file.record(item.line):
                # OpenMemory gives each memory the number of its one user, and that user's name apart.
                owner = page["user"] if isinstance(page.get("user"), dict) else object_in(item)
                memories.append((id_text(owner.get("user_id")), item))
    if page.get("next"):
        file.notice("this is one page of several; export and import the others too")
    chosen = _chosen(owners := sorted({owner for owner, _ in memories if owner}), file)
    for name, entry in memories:
        with file.record(entry.line):
            if name in chosen or (not name and len(owners) <= 1):
                _store(object_in(entry), entry.line, file)
            else:
                file.skip("memory of another user")
    yield from ()


def _chosen(owners: list[str], file: FileImport) -> list[str]:
    """Several people's memories must not become one person's."""
    wanted = file.humans or {file.user_id.casefold()}
    if (named := [owner for owner in owners if owner.casefold() in wanted]) or not owners:
        return named
    if len(owners) > 1 or file.humans:
        raise UnreadableError(f"holds the memories of {listed(owners)}; say whose to take with --human")
    file.notice(f"the memories of {listed(owners)} were imported for {file.user_id!r}")
    return owners


def _store(item: Json, line: int, file: FileImport) -> None:
    if not isinstance(text := first_of(item, "memory", "content"), str) or not text.strip():
        raise InvalidInputError(f'this memory has no text under "memory" (its keys: {keys_of(item)})')
    now, expiry = datetime.now(UTC), _expiry(item, line, file)
    if item.get("state") in _NOT_IN_USE or item.get("event") == "DELETE" or (expiry and expiry <= now):
        file.skip("memory that is expired, deleted or put aside")
        return
    key = check_id(f"mem0-{id_text(item.get('id')) or fingerprint(text)}", "id")
    earlier: list[Any] = []
    with suppress(NotFoundError):
        earlier = [each.value for each in file.target.memories.history(file.user_id, key)]
    # A value that was replaced since, here or by a later export, is not brought back.
    if text in earlier or not file.scratch.first_time("memory", key, fingerprint(text)):
        file.tally.stored(0, 1)
        return
    since = file.times.parse(item.get("updated_at" if earlier else "created_at"), line)
    since = since or (None if earlier else file.source.modified)
    fields: Json = {
        "valid_from": since and min(since, now),
        "ttl_seconds": expiry and min((expiry - now).total_seconds(), MAX_TTL_SECONDS),
        "metadata": _metadata(item, file),
    }
    parse(MemoryWrite, {"value": text, **fields})
    if not file.options.dry_run:
        file.target.memories.remember(file.user_id, key, text, **fields)
    file.tally.memories += 1
    file.tally.stored(1, 0)


def _expiry(item: Json, line: int, file: FileImport) -> datetime | None:
    """A bare date is the last day on which the memory holds."""
    expiry = file.times.parse(given := item.get("expiration_date"), line)
    return expiry + timedelta(days=1) if expiry and len(str(given)) == len("2025-03-04") else expiry


def _metadata(item: Json, file: FileImport) -> Flat:
    own = item.get("metadata")
    given = dict(own) if isinstance(own, dict) else {"metadata": own or None}
    extra = {key: item.get(key) for key in _FIELDS}
    extra["categories"] = ", ".join(map(as_text, blocks_of(item.get("categories")))) or None
    given |= {key: value for key, value in extra.items() if key not in given}
    flat = {key: as_text(value) if isinstance(value, dict | list) else value for key, value in given.items()}
    return metadata_in(flat, file)


FORMAT = Format("mem0", _claims, _read)
