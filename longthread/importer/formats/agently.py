"""Agently's session snapshots, from `get_json_session()` or `get_yaml_session()`."""

import re
import textwrap
from collections.abc import Iterator
from typing import Any

from longthread.errors import ConflictError, InvalidInputError
from longthread.importer.entries import Json, id_text, is_list
from longthread.importer.formats import lists, openai
from longthread.importer.readers import Conversation, FileImport, Format, ParsedMessage, fingerprint, per_entry
from longthread.records.base import storable, to_json
from longthread.records.messages import Message
from longthread.records.state import MAX_ITEM_CHARS, MAX_STATE_CHARS, StateFields

_HEADING = re.compile(r"^\[([^\[\]\n]{1,60})\]:[ \t]*+$", re.MULTILINE)
_AFTER_INPUT = re.compile(r"^\[OUTPUT(?: REQUIREMENT)?\]:[ \t]*+$", re.MULTILINE)


def _claims(value: object) -> bool:
    if not isinstance(value, dict) or not is_list(messages := value.get("full_context")):
        return False
    return not messages or lists.holds(messages, openai.is_message)


def _conversations(snapshot: Json, line: int, file: FileImport) -> Iterator[Conversation]:
    if not is_list(snapshot.get("full_context")):
        raise InvalidInputError('this snapshot has no list under "full_context"')
    conversation = lists.conversation_in(snapshot["full_context"], line, file, _Converter)
    if own := id_text(snapshot.get("id")):
        conversation.name = f"agently-{own}"
    conversation.memo = snapshot.get("memo")
    yield conversation


class _Converter(openai.Converter):
    any_role = True

    def __call__(self, message: Json) -> list[ParsedMessage]:
        if message.get("role") == "user" and isinstance(prompt := message.get("content"), str):
            message = {**message, "content": _input_of(prompt)}
            self._file.leave_out("prompt around the user's input", message["content"] != prompt)
        return super().__call__(message)


def _input_of(prompt: str) -> str:
    """Return what the user typed, out of a recorded prompt that repeats the whole history before it."""
    text = prompt.strip()
    opening, _, rest = text.partition("\n")
    if not (opening.rstrip() == "user:" and text.endswith("\nassistant:")):
        return prompt
    text = rest.removesuffix("assistant:").strip()
    # Each earlier prompt quoted in the history ends as this one does.
    own = text.rpartition("]:\nassistant:\n")[2]
    headings = list(_HEADING.finditer(own))
    if inputs := [heading for heading in headings if heading[1] == "INPUT"]:
        return _AFTER_INPUT.split(own[inputs[-1].end() :])[0].strip()
    # Headings can be renamed, but the input is always the last section before the empty one for the output.
    if len(headings) > 1 and not own[headings[-1].end() :].strip():
        return own[headings[-2].end() : headings[-1].start()].strip()
    return text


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


FORMAT = Format("agently", _claims, per_entry(_conversations))
