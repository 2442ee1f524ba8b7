"""LangChain's messages: from `messages_to_dict`, from `model_dump`, or in the envelopes of `dumps`.

An envelope names a class. It is read as plain data, and nothing is imported or instantiated.
"""

from longthread.errors import InvalidInputError
from longthread.importer.entries import Json, id_text
from longthread.importer.formats import content, lists, openai
from longthread.importer.readers import ParsedMessage

_TYPES = ("human", "ai", "system", "tool", "function", "chat", "remove")


def _is_message(item: Json) -> bool:
    kind, fields = _opened(item)
    flat = fields is item
    return kind in _TYPES and "content" in fields and (not flat or kind in ("human", "ai") or "role" not in item)


def _opened(item: Json) -> tuple[str, Json]:
    """Return the type of a message, and its fields."""
    kind, fields = item.get("type"), item
    if "lc" in item and isinstance(item.get("kwargs"), dict) and isinstance(item.get("id"), list) and item["id"]:
        kind, fields = item["id"][-1], item["kwargs"]
    elif isinstance(item.get("data"), dict):
        fields = item["data"]
    return str(kind).lower().removesuffix("chunk").removesuffix("message"), fields


class _Converter(openai.Converter):
    any_role = True

    def __call__(self, item: Json) -> list[ParsedMessage]:
        if "type" not in item:
            return super().__call__(item)
        kind, fields = _opened(item)
        if kind == "remove":
            self._file.skip("deletion marker")
            return []
        if kind not in _TYPES:
            raise InvalidInputError(f"unknown message type {str(item['type'])[:40]!r}; use human, ai, system or tool")
        extra = fields.get("additional_kwargs") or {}
        calls = [fields.get("tool_calls"), fields.get("invalid_tool_calls"), extra.get("tool_calls")]
        drafts = super().__call__(
            {
                "role": fields.get("role") if kind == "chat" else content.role_of(kind),
                "content": fields.get("content"),
                "name": fields.get("name"),
                "tool_calls": [call for listed in calls for call in listed or ()],
                "function_call": extra.get("function_call"),
                "tool_call_id": fields.get("tool_call_id"),
            }
        )
        self._file.leave_out("tool artifact", fields.get("artifact") is not None)
        for draft in drafts:
            draft.id = id_text(fields.get("id"))
        return drafts


FORMAT = lists.of_messages("langchain", _is_message, _Converter)
