"""Longthread's own exports: archives of a user, and snapshots of a session.

The target loads them itself. Where it cannot, an archive is taken as its snapshots, and a snapshot as its messages.
"""

from collections.abc import Iterator

from longthread.errors import ConflictError, InvalidInputError
from longthread.importer.entries import Json, entries_of, id_text
from longthread.importer.formats.lists import drafts_of
from longthread.importer.readers import Conversation, FileImport, Format, ParsedMessage, per_entry
from longthread.records.archives import Archive
from longthread.records.base import parse, require_json
from longthread.records.proxied import ABANDONED_SUFFIX
from longthread.records.sessions import Snapshot

_ARCHIVE, _SNAPSHOT = "longthread.user", "longthread.session"


def _conversations(export: Json, line: int, file: FileImport) -> Iterator[Conversation]:
    is_archive = export["format"] == _ARCHIVE
    if not is_archive and export.get("version", 1) != 1:
        raise InvalidInputError(f"this snapshot has version {export['version']!r}; upgrade Longthread to read it")
    try:
        if file.options.session_id:
            raise InvalidInputError("everything goes into one session")
        if not file.options.dry_run:
            _load(require_json(export), file, is_archive=is_archive)
            return
    except (ValueError, ConflictError) as error:
        if is_archive:
            file.notice(f"only the sessions of this archive are imported, not its memories or profile ({error})")
        else:
            file.notice(f"only the messages of {export['session']['id']!r} are imported, not its state ({error})")
    if is_archive:
        yield from FORMAT.read(entries_of(export["sessions"], line), file)
    elif _is_abandoned_branch(export):
        file.notice(f"{export['session']['id']!r} holds turns that were edited away, and is left out")
    else:
        drafts, about = drafts_of(entries_of(export["messages"], line), file, _verbatim), export["session"]
        yield Conversation(drafts, id_text(about["id"]), title=about.get("title"))


def _is_abandoned_branch(snapshot: Json) -> bool:
    """Turns that were edited away would be recalled again if they were stored as plain messages."""
    if isinstance(facts := snapshot.get("proxy"), dict):
        return bool(facts.get("abandoned_from"))
    named_so = snapshot["session"]["id"].endswith(ABANDONED_SUFFIX)
    return named_so and all(message["id"].startswith("proxy-") for message in snapshot["messages"])


def _load(export: Json, file: FileImport, *, is_archive: bool) -> None:
    archive = parse(Archive, export) if is_archive else Archive.of_session(parse(Snapshot, export))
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


FORMAT = Format("longthread", lambda export: export.get("format") in (_ARCHIVE, _SNAPSHOT), per_entry(_conversations))
