"""Longthread's own exports: archives of a user, and snapshots of a session.

The target loads them itself. Where it cannot, an archive is taken as its snapshots, and a snapshot as its messages.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from longthread.errors import ConflictError, InvalidInputError
from longthread.importer import limits
from longthread.importer.entries import Entry, Json, LongList, entries_of, id_text, is_list, values_of
from longthread.importer.formats.lists import drafts_of
from longthread.importer.readers import Conversation, FileImport, Format, ParsedMessage, per_entry
from longthread.records.archives import Archive
from longthread.records.base import parse, require_json
from longthread.records.proxied import ABANDONED_SUFFIX, facts_in_old_ids
from longthread.records.sessions import Snapshot

_LISTS = {"longthread.user": "sessions", "longthread.session": "messages"}


def _claims(value: Any) -> bool:
    return isinstance(value, dict) and str(value.get("format")) in _LISTS


def _conversations(export: Json, line: int, file: FileImport) -> Iterator[Conversation]:
    if not _claims(export) or not is_list(items := export.get(key := _LISTS[export["format"]])):
        raise InvalidInputError('this is no export with a "format", and "messages" or "sessions"')
    if key == "messages" and export.get("version", 1) != 1:
        raise InvalidInputError(f"this snapshot has version {export['version']!r}; upgrade Longthread to read it")
    if key == "sessions":
        loss = "only the sessions of this archive are imported, not its memories or profile"
    else:
        loss = f"only the messages of {export['session']['id']!r} are imported, not its summaries or state"
    if file.options.session_id or (isinstance(items, LongList) and items.chars > limits.MAX_SNAPSHOT_CHARS):
        if key == "sessions" or export.get("states") or export.get("summaries"):
            file.notice(loss)
    elif not file.options.dry_run:
        try:
            _load(require_json({**export, key: values_of(items)}), key, file)
            return
        except (ValueError, ConflictError) as error:
            file.notice(f"{loss} ({error})")
    if key == "sessions":
        yield from FORMAT.read(entries_of(items, line), file)
    elif _is_abandoned_branch(export, entries_of(items, line)):
        file.notice(f"{export['session']['id']!r} holds turns that were edited away, and is left out")
    else:
        drafts, about = drafts_of(entries_of(items, line), file, _verbatim), export["session"]
        yield Conversation(drafts, id_text(about["id"]), title=about.get("title"))


def _is_abandoned_branch(snapshot: Json, messages: Iterable[Entry]) -> bool:
    """Stored as plain messages, its turns would be recalled again."""
    if isinstance(facts := snapshot.get("proxy"), dict):
        return bool(facts.get("abandoned_from"))
    if not (name := str((about := snapshot["session"])["id"])).endswith(ABANDONED_SUFFIX):
        return False
    ids = [str(entry.value.get("id")) for entry in messages if isinstance(entry.value, dict)]
    return bool(facts_in_old_ids(name, str(about.get("title") or ""), bool(about.get("closed_at")), ids).abandoned_from)


def _load(export: Json, key: str, file: FileImport) -> None:
    archive = parse(Archive, export) if key == "sessions" else Archive.of_session(parse(Snapshot, export))
    restored = file.target.import_user(file.user_id, archive)
    if restored.memories:
        file.notice(f"memories restored: {restored.memories}")
    file.tally.stored(restored.messages, sum(len(each.messages) for each in archive.sessions) - restored.messages)
    for each in archive.sessions:
        file.count_session(each.session.id)


def _verbatim(message: Json) -> list[ParsedMessage]:
    body = {key: value for key, value in message.items() if key not in ("id", "created_at")}
    flags = {flag: body.pop(flag, False) for flag in ("time_inferred", "machine_written")}
    return [ParsedMessage(body, verbatim=True, **flags)]


FORMAT = Format("longthread", _claims, per_entry(_conversations))
