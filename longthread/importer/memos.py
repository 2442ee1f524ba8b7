"""Stores an agent's memo as the task state of its session."""

import textwrap
from typing import Any

from longthread.errors import ConflictError, InvalidInputError
from longthread.importer.readers import FileImport, fingerprint
from longthread.records.base import storable, to_json
from longthread.records.messages import Message
from longthread.records.state import MAX_ITEM_CHARS, MAX_STATE_CHARS, StateFields


def store_memo(memo: Any, session_id: str, file: FileImport) -> None:
    """A memo becomes the session's task state, or a message if it is more than short notes."""
    if memo in (None, "", [], {}) or file.options.dry_run:
        return
    with file.record(None, "memo"):
        try:
            try:
                file.target.state.update(file.user_id, session_id, **_as_state(memo))
            except InvalidInputError:
                text = _text(memo)
                message = Message(role="assistant", name="memo", content=text, id=f"memo-{fingerprint(text)}")
                outcome = file.target.add(file.user_id, session_id, [message], background=True)
                file.tally.stored(outcome.added, outcome.duplicates)
                file.notice("the memo does not fit task state, so it was stored as a message")
        except ConflictError as error:
            file.notice(f"the memo was not stored ({error})")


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
