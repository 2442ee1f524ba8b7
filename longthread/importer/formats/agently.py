"""Agently's session snapshots, from `get_json_session()` or `get_yaml_session()`."""

import re
from collections.abc import Iterator

from longthread.errors import InvalidInputError
from longthread.importer.entries import Json, id_text, is_list
from longthread.importer.formats import lists, openai
from longthread.importer.readers import Conversation, FileImport, Format, ParsedMessage, per_entry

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
    """What the user typed, out of a recorded prompt that repeats the whole history before it."""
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


FORMAT = Format("agently", _claims, per_entry(_conversations))
