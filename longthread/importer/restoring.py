"""Stores what a file holds besides messages: the summaries, state and memories of our exports, and an agent's memo."""

import textwrap
from typing import Any

from longthread.errors import ConflictError, InvalidInputError
from longthread.importer.reading import Conversation, Reading, fingerprint
from longthread.importer.target import Target
from longthread.records.base import require_json, storable, to_json
from longthread.records.messages import Message
from longthread.records.state import MAX_ITEM_CHARS, MAX_STATE_CHARS, StateFields


def load_archive(target: Target, user_id: str, conversation: Conversation, reading: Reading) -> bool:
    """Restore a user whole. False if the sessions have to be stored one by one instead."""
    if conversation.archive is None or reading.options.dry_run:
        return False
    try:
        restored = target.import_user(user_id, require_json(conversation.archive))
    except (ValueError, ConflictError) as error:
        reading.notice(f"only the sessions of this archive are imported, not its memories or profile ({error})")
        return False
    snapshots = conversation.archive["sessions"]
    reading.tally.added += restored.messages
    reading.tally.duplicates += sum(len(snapshot["messages"]) for snapshot in snapshots) - restored.messages
    for snapshot in snapshots:
        reading.count_session(str(snapshot["session"]["id"]))
    if restored.memories:
        reading.notice(f"memories restored: {restored.memories}")
    return True


def load_snapshot(target: Target, user_id: str, conversation: Conversation, reading: Reading) -> bool:
    """Restore a session whole. False if its messages have to go the ordinary way instead."""
    if conversation.snapshot is None or not conversation.name or reading.options.dry_run:
        return False
    try:
        require_json(conversation.snapshot)
        outcome = target.sessions.load(user_id, conversation.snapshot, session_id=conversation.name)
    except (ValueError, ConflictError) as error:
        reading.notice(f"only the messages of {conversation.name!r} are imported, not its summaries or state ({error})")
        return False
    reading.tally.added += outcome.added
    reading.tally.duplicates += outcome.duplicates
    reading.count_session(conversation.name)
    return True


def store_memo(target: Target, user_id: str, session_id: str, memo: Any, reading: Reading) -> None:
    """A memo becomes the session's task state, or a message if it is more than short notes."""
    if memo in (None, "", [], {}) or reading.options.dry_run:
        return
    with reading.record(None, "memo"):
        try:
            try:
                target.state.update(user_id, session_id, **_as_state(memo))
            except InvalidInputError:
                text = _text(memo)
                message = Message(role="assistant", name="memo", content=text, id=f"memo-{fingerprint(text)}")
                outcome = target.add(user_id, session_id, [message], background=True)
                reading.tally.added += outcome.added
                reading.tally.duplicates += outcome.duplicates
                reading.notice("the memo does not fit task state, so it was stored as a message")
        except ConflictError as error:
            reading.notice(f"the memo was not stored ({error})")


def _as_state(memo: Any) -> dict[str, Any]:
    """Keys that name a field of the state fill it. Everything else is listed under `facts`."""
    if len(_text(memo)) > MAX_STATE_CHARS:
        raise InvalidInputError("memo: is too long")
    fields: dict[str, Any] = {}
    notes = [] if isinstance(memo, dict) else [_text(item) for item in (memo if isinstance(memo, list) else [memo])]
    for key, value in memo.items() if isinstance(memo, dict) else ():
        if key in ("goal", "next_action"):
            fields[key] = _text(value) if value else None
        elif key in StateFields.model_fields and key != "facts" and isinstance(value, list):
            fields[key] = [_text(item) for item in value]
        else:
            notes.append(f"{storable(key)}: {_text(value)}")
    facts = [line for note in notes for line in textwrap.wrap(note, MAX_ITEM_CHARS)]
    return fields | ({"facts": facts} if facts else {})


def _text(value: Any) -> str:
    return storable(value if isinstance(value, str) else to_json(value))
