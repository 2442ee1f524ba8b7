"""Agently's session snapshots, from `get_json_session()` or `get_yaml_session()`."""

import re
import textwrap
from collections.abc import Iterator
from typing import Any

from longthread.errors import ConflictError, InvalidInputError
from longthread.importer.entries import Json, id_text
from longthread.importer.formats import lists, openai
from longthread.importer.formats.content import as_text, blocks_of
from longthread.importer.readers import Conversation, FileImport, Format, ParsedMessage, per_entry
from longthread.records.base import storable
from longthread.records.state import MAX_ITEM_CHARS, StateFields

_STATE_FIELDS = {name: str if name in ("goal", "next_action") else list for name in StateFields.model_fields}
_HEADING = re.compile(r"^\[([^\[\]\n]{1,60})\]:[ \t]*+$", re.MULTILINE)
_AFTER_INPUT = re.compile(r"^\[OUTPUT(?: REQUIREMENT)?\]:[ \t]*+$", re.MULTILINE)


def _claims(snapshot: Json) -> bool:
    return snapshot.get("full_context") == [] or lists.holds(snapshot.get("full_context"), openai.is_message)


def _conversations(snapshot: Json, line: int, file: FileImport) -> Iterator[Conversation]:
    conversation = lists.conversation_in({"messages": snapshot["full_context"]}, line, file, _Converter)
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


def store_memo(memo: Any, session_id: str | None, file: FileImport) -> None:
    """A memo becomes the session's task state."""
    if memo and session_id and not file.options.dry_run:
        try:
            file.target.state.update(file.user_id, session_id, **_as_state(memo))
        except (InvalidInputError, ConflictError) as error:
            file.fail(None, f"the memo cannot become the session's task state ({error})")
    file.skip("memo of a conversation without messages", bool(memo and not session_id))


def _as_state(memo: Any) -> dict[str, Any]:
    """Keys that name a field of the state fill it. Everything else is listed under `facts`."""
    named = memo if isinstance(memo, dict) else {}
    fields: dict[str, Any] = {key: it for key, it in named.items() if isinstance(it, _STATE_FIELDS.get(key, ()))}
    notes = [f"{key}: {as_text(value)}" for key, value in named.items() if key not in fields]
    texts = map(as_text, notes if named else blocks_of(memo))
    facts = [line for text in texts for line in textwrap.wrap(storable(text), MAX_ITEM_CHARS)]
    return fields | ({"facts": fields.get("facts", []) + facts} if facts else {})


FORMAT = Format("agently", _claims, per_entry(_conversations))
