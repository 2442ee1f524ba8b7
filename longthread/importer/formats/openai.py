"""Messages with a `role`: OpenAI's, Anthropic's, Gemini's, OpenManus's and those of AutoGen 0.2.

They differ by message rather than by file, and a file may show its kind only after it has grown, so one reader
takes them all.
"""

import re
from typing import Any

from longthread.errors import InvalidInputError
from longthread.importer.entries import Json, id_text
from longthread.importer.formats import content, lists, speakers
from longthread.importer.formats.content import blocks_of, is_reasoning, is_result, keys_of, kind_of, typed
from longthread.importer.readers import FileImport, ParsedMessage

_CONTENT_KEYS = ("content", "text", "message", "parts")
_READ = {*_CONTENT_KEYS, "refusal", "tool_calls", "function_call", "tool_responses", "base64_image"}
_KNOWN_KEYS = {*_READ, *lists.TIME_KEYS, *lists.SESSION_KEYS, "role", "name", "id", "message_id", "tool_call_id"}
_KNOWN_KEYS |= {"type", "status", "metadata", "time_inferred", "machine_written"}
# What OpenManus says in the user's role before every step.
_NEXT_STEP = re.compile(
    r"\s*+(?:Observed duplicate responses\. Consider new strategies|Current browser screenshot:\s*\Z"
    r"|Based on user needs, (?:proactively select|break down the problem)|What should I do next to achieve my goal\?\n"
    r"|If you want to stop interaction, use `terminate`|You can interact with the computer using PythonExecute)"
)
_OBSERVED = re.compile(r"Observed output of cmd `[^`\n]{0,200}` executed:\n")


def is_message(item: Json) -> bool:
    keys = {key.strip().lower() for key in item}
    if "role" not in keys:
        return kind_of(item).endswith(("_call", "_call_output")) and "call_id" in item
    return not keys.isdisjoint((*_CONTENT_KEYS, "tool_calls", "function_call"))


class Converter:
    """Converts the messages of one conversation."""

    any_role = False
    """Take an unknown role for the name of an assistant, instead of refusing it."""

    def __init__(self, file: FileImport) -> None:
        self._file = file
        self._pairing = content.Calls()
        self.roles = speakers.RolesByName(file)

    def __call__(self, message: Json) -> list[ParsedMessage]:
        if "role" not in message:
            if "_" in kind_of(message) or is_reasoning(message):
                return content.drafts_of_item(message, self._file)
            message = {key.strip().lower(): value for key, value in message.items()}
        if isinstance(inner := message.get("message"), dict) and not kind_of(inner).endswith("text"):
            message = {**message, "message": None, **inner}
        if is_reasoning(message) or (message.get("channel") == "analysis" and not message.get("recipient")):
            self._file.skip("reasoning")
            return []
        if self.any_role and not content.known_role(message.get("role") or "user"):
            message = {**message, "role": "assistant", "name": message.get("name") or str(message["role"])}
        role = content.role_of(message.get("role"))
        others = [key for key in message if key not in _KNOWN_KEYS and message[key] not in (None, [], {})]
        # A reply may have no more than a role, bookkeeping and reasoning.
        is_bare = role == "assistant" and all(content.names_reasoning(key) or not message[key] for key in others)
        if message.keys().isdisjoint(_READ) and not is_bare:
            raise InvalidInputError(f'this {role} message needs "content" (its keys: {keys_of(message)})')
        labels = isinstance(message.get("metadata"), dict) and content.metadata_in(message["metadata"], self._file)
        for key in others:
            self._file.leave_out(f"key {key}")
        if role == "user" and isinstance(text := message.get("content"), str) and _NEXT_STEP.match(text):
            self._file.skip("prompt written by the agent's program")
            return []
        drafts = self._drafts(role, message)
        for draft in drafts:
            draft.time_inferred = message.get("time_inferred") is True
            draft.machine_written |= message.get("machine_written") is True
            if labels:
                draft.body["metadata"] = labels
            self.roles.assign(draft)
        return lists.unless_empty(drafts, self._file, message, *_READ)

    def _drafts(self, role: str, message: Json) -> list[ParsedMessage]:
        file, name = self._file, id_text(message.get("name"))
        if replies := message.get("tool_responses"):
            return [
                content.tool_result(reply.get("tool_call_id"), content.output(reply.get("content"), file))
                for reply in replies
            ]
        texts = (message.get(key) for key in (*_CONTENT_KEYS, "refusal"))
        said = next((each for each in texts if each not in (None, "", [])), None)
        blocks = blocks_of(said)
        if message.get("base64_image"):
            blocks = [*blocks, {"type": "image"}]
        if role in ("tool", "function") and not (blocks and all(is_result(typed(block)) for block in blocks)):
            text = content.output(blocks, file)
            text = text[observed.end() :] if (observed := _OBSERVED.match(text)) else text
            legacy = content.text_message(role, text, name)
            return [legacy if role == "function" else content.tool_result(message.get("tool_call_id"), text, name)]
        if isinstance(said, dict) and not kind_of(typed(said)) and not isinstance(said.get("text"), str):
            raise InvalidInputError(f"this message's content is an object of unknown shape (its keys: {keys_of(said)})")
        drafts = content.split_blocks(role, blocks, file, self._pairing)
        if len(drafts) == 1 and drafts[0].body["role"] == role and blocks and all(map(_is_plain_part, blocks)):
            drafts[0].body["content"] = blocks
        add_calls(drafts, [as_call(call) for call in message.get("tool_calls") or ()])
        if legacy_call := message.get("function_call"):
            drafts = drafts or [ParsedMessage({"role": "assistant", "content": None})]
            drafts[-1].body |= {"role": "assistant", "function_call": as_call(legacy_call)["function"]}
        for draft in drafts:
            if name and draft.body["role"] != "tool":
                draft.body["name"] = name
        return drafts


def _is_plain_part(part: Any) -> bool:
    """Tell whether OpenAI accepts a part as it is, and it embeds no file."""
    if kind_of(part) == "image_url" and isinstance(image := part.get("image_url"), dict):
        return str(image.get("url")).startswith("http")
    return kind_of(part) == "text" and part.keys() == {"type", "text"} and isinstance(part["text"], str)


def as_call(call: Json) -> Json:
    """Return a tool call in OpenAI's shape, from that shape or a flat one."""
    if isinstance(call.get("custom"), dict):
        return {"id": id_text(call.get("id")) or "call", "type": "custom", "custom": call["custom"]}
    function = call.get("function") or call
    arguments = next((function[key] for key in ("arguments", "args", "input") if key in function), None)
    return content.tool_call(call.get("id"), function.get("name"), arguments)


def add_calls(drafts: list[ParsedMessage], calls: list[Json]) -> None:
    """Add calls to the last draft, unless some draft has them already."""
    seen = {call["id"] for draft in drafts for call in draft.body.get("tool_calls", ())}
    for call in calls:
        if call["id"] in seen and call["id"] != "call":
            continue
        seen.add(call["id"])
        if not drafts or drafts[-1].body["role"] == "tool":
            drafts.append(content.call_message([]))
        drafts[-1].body["role"] = "assistant"
        drafts[-1].body.setdefault("tool_calls", []).append(call)


FORMAT = lists.of_messages("openai or anthropic", is_message, Converter)
