"""AutoGen: the chat histories of 0.2, and the messages and saved states of 0.4 and later."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from longthread.errors import InvalidInputError
from longthread.importer.entries import Entry, Json
from longthread.importer.formats import content, lists, openai, speakers
from longthread.importer.readers import Conversation, FileImport, Format, ParsedMessage

_SPEECH = {"TextMessage", "MultiModalMessage", "HandoffMessage", "StructuredMessage", "StopMessage"}
_SPEECH |= {"UserMessage", "AssistantMessage", "SystemMessage", "ToolCallSummaryMessage"}
_RESULTS = {"ToolCallExecutionEvent", "FunctionExecutionResultMessage", "ToolCallResultMessage"}
_RELATIVE = "\0relative"


def _is_message(item: Json) -> bool:
    return {"source", "content"} <= item.keys() and "role" not in item and _kind(item).endswith(("Message", "Event"))


def _kind(item: Json) -> str:
    return str(item.get("type")).partition("[")[0]


def _claims(value: Json) -> bool:
    return lists.holds(value, _is_message) or bool(_saved_threads(value) or _histories(value))


def _saved_threads(value: Any) -> list[Any]:
    """Return the message lists of a saved state. A team's thread has everything, so the agents' are not read."""
    threads: list[Any] = []
    contexts: list[Any] = []
    saved = isinstance(value, dict) and not value.keys().isdisjoint(("agent_states", "message_thread", "llm_context"))
    level = [value] if saved else []
    while level:
        threads += [state["message_thread"] for state in level if state.get("message_thread")]
        contexts += [each.get("messages") for state in level if isinstance(each := state.get("llm_context"), dict)]
        level = [] if threads else [child for state in level for child in state.values() if isinstance(child, dict)]
    return [messages for messages in threads or contexts if isinstance(messages, list)]


def _histories(value: Any, depth: int = 2) -> list[tuple[str, Any]]:
    """Return the lists in a map from peers to messages, or in a map from agents to such maps."""
    if not isinstance(value, dict) or not value:
        return []
    if "chat_history" in value and "human_input" in value and isinstance(value["chat_history"], list):
        return [("", value["chat_history"])]
    if lists.messages_in(value) is not None:
        return []
    if all(isinstance(each, list) for each in value.values()):
        chats = [lists.holds(messages, openai.is_message) for messages in value.values() if messages]
        return list(value.items()) if chats and all(chats) else []
    inner = [_histories(child, depth - 1) for child in value.values() if child] if depth > 1 else []
    return [history for found in inner for history in found] if all(inner) else []


def _read(entries: Iterator[Entry], file: FileImport) -> Iterator[Conversation]:
    return lists.read_lists((opened for entry in entries for opened in _opened(entry, file)), file, _Converter)


def _opened(entry: Entry, file: FileImport) -> Iterator[Entry]:
    found = _saved_threads(entry.value)
    for peer, messages in _histories(entry.value):
        with file.record(entry.line):
            found.append(_named(peer, messages, file))
    yield from [replace(entry, value={"messages": messages}) for messages in found] or [entry]


def _named(peer: str, messages: list[Any], file: FileImport) -> list[Any]:
    """Mark a history of 0.2 as having relative roles, and name the speakers where early versions did not.

    Without any name in it, the map is more likely one from session ids to ordinary chats, and is left alone.
    """
    turns = [item for item in messages if isinstance(item, dict) and item.get("role") in ("user", "assistant")]
    names = {item["role"]: item["name"] for item in reversed(turns) if item.get("name")}
    if not names and not (turns and turns[0]["role"] == "assistant" and not speakers.is_human(peer, file)):
        return messages
    owner = next(iter(sorted(file.humans)), "user") if not names else "assistant"
    names = {"user": peer or "assistant", "assistant": owner} | names
    for item in turns:
        calls = item.get("tool_calls") or item.get("function_call")
        # Only one peer's copy of a call has the caller's name. Without it, both copies are the same chat.
        item |= {"name": None if calls else item.get("name") or names[item["role"]], _RELATIVE: True}
    return messages


class _Converter(openai.Converter):
    _has_results = False

    def __call__(self, item: Json) -> list[ParsedMessage]:
        if "role" in item:
            self.roles.relative |= item.pop(_RELATIVE, False)
            return super().__call__(item)
        if "type" not in item:
            raise InvalidInputError('this message has neither "type" nor "role"')
        kind, source, said = _kind(item), str(item.get("source") or ""), item.get("content", [])
        if kind in _RESULTS:
            self._has_results = True
            texts = ((each, content.output(each.get("content"), self._file)) for each in said)
            return [content.tool_result(each.get("call_id"), text, each.get("name")) for each, text in texts]
        if kind in ("ToolCallRequestEvent", "ToolCallMessage", "AssistantMessage") and isinstance(said, list):
            draft = content.call_message([openai.as_call(call) for call in said])
            draft.body |= {"name": source} if source else {}
            return [draft]
        repeats, self._has_results = kind == "ToolCallSummaryMessage" and self._has_results, False
        if kind not in _SPEECH and not kind.endswith("Event"):
            raise InvalidInputError(f"unknown message type {kind[:40]!r}")
        if repeats or kind not in _SPEECH:
            self._file.skip("summary that repeats tool results" if repeats else f"item of type {kind}")
            return []
        if kind == "StructuredMessage":
            text = content.as_text(said)
        else:
            parts = [{"type": "image"} if isinstance(part, dict) else part for part in content.blocks_of(said)]
            text = content.flatten(parts, self._file)
        human = source == "user" or speakers.is_human(source, self._file)
        role = "system" if kind == "SystemMessage" else "user" if human else "assistant"
        drafts = [content.text_message(role, text, None if source == role else source)] if text.strip() else []
        return lists.unless_empty(drafts, self._file, item, "content")


FORMAT = Format("autogen", _claims, _read)
