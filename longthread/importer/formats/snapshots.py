"""Longthread's own exports: session snapshots and archives of a user. Messages are stored exactly as they are."""

from collections.abc import Iterator
from typing import Any

from longthread.errors import InvalidInputError
from longthread.importer import limits
from longthread.importer.json_stream import Items, entries_of, is_list
from longthread.importer.reading import Conversation, Draft, Format, Json, Reading, each, id_text, object_in, stamp


def _claims(value: Any) -> bool:
    return isinstance(value, dict) and value.get("format") in ("longthread.session", "longthread.user")


def _exports(export: Json, line: int, reading: Reading) -> Iterator[Conversation]:
    if export.get("format") != "longthread.user":
        yield from _conversations(export, line, reading)
        return
    snapshots = export["sessions"]
    whole = Conversation((), parts=each(_conversations)(entries_of(snapshots, line), reading))
    if _fits(snapshots, reading):
        whole.archive = {**export, "sessions": [entry.value for entry in entries_of(snapshots, line)]}
    else:
        reading.notice("only the sessions of this archive are imported, not its memories or profile")
    yield whole


def _fits(items: object, reading: Reading) -> bool:
    """It can be restored as it is, in one transaction."""
    return not reading.options.session_id and not (isinstance(items, Items) and items.chars > limits.MAX_SNAPSHOT_CHARS)


def _conversations(snapshot: Json, line: int, reading: Reading) -> Iterator[Conversation]:
    if not _claims(snapshot) or not is_list(messages := snapshot.get("messages")):
        raise InvalidInputError('this is no snapshot with "format" and "messages"')
    if snapshot.get("version", 1) != 1:
        raise InvalidInputError(f"this snapshot has version {snapshot['version']!r}; upgrade Longthread to read it")
    about = snapshot["session"]
    conversation = Conversation(_drafts(messages, line, reading), id_text(about["id"]), title=about.get("title"))
    if _fits(messages, reading):
        conversation.snapshot = {**snapshot, "messages": [entry.value for entry in entries_of(messages, line)]}
    elif snapshot.get("states") or snapshot.get("summaries"):
        reading.notice(f"only the messages of {conversation.name!r} are imported, not its summaries or state")
    yield conversation


def _drafts(messages: Any, line: int, reading: Reading) -> Iterator[Draft]:
    for place, entry in enumerate(entries_of(messages, line), 1):
        drafts: list[Draft] = []
        with reading.record(entry.line, f"message {place}"):
            body = dict(object_in(entry))
            own_id, time = body.pop("id", None), reading.clock.read(body.pop("created_at", None), entry.line)
            flags = {flag: body.pop(flag, False) for flag in ("time_inferred", "machine_written")}
            drafts = stamp([Draft(body, verbatim=True, **flags)], entry.line, own_id, time, place)
        yield from drafts


FORMAT = Format("longthread", _claims, each(_exports))
