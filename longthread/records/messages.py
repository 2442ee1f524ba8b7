"""Chat messages, as callers send them and as they are stored."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import (
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    GetPydanticSchema,
    field_validator,
    model_serializer,
    model_validator,
)
from pydantic_core import CoreSchema

from longthread.records.base import Identifier, Moment, Record, require_json, storable, to_json
from longthread.records.metadata import Metadata
from longthread.records.native import ANTHROPIC, REASONING, RESPONSES, layout_of, native_of, prose

MAX_BATCH_MESSAGES = 10_000
MAX_MESSAGE_CHARS = 32_000_000

Role = Literal["system", "developer", "user", "assistant", "tool", "function"]

_LONGEST_SPEAKER = 80
_INLINE_MEDIA = re.compile(r"data:(image|audio|video)/[\w.+-]{1,40};base64,[A-Za-z0-9+/=]{200,}+")
_OURS = {"id", "created_at", "time_inferred", "machine_written"}
_ESSENTIAL = ("role", "content", "name", "tool_calls", "tool_call_id", "function_call", "refusal")


def checked_content(content: object) -> object:
    if content is None or isinstance(content, str):
        return content
    if not isinstance(content, list):
        raise ValueError("must be text, a list of content parts, or null")
    for number, part in enumerate(content):
        if not isinstance(part, dict) or not isinstance(part.get("type"), str):
            raise ValueError(f'part {number} must be an object such as {{"type": "text", "text": "..."}}')
        if part["type"] == "text" and not isinstance(part.get("text"), str):
            raise ValueError(f'part {number} has type "text" but no "text"')
    return content


class ChatShape(Record):
    """An OpenAI chat message."""

    model_config = ConfigDict(extra="allow", json_schema_serialization_defaults_required=False)

    role: Role
    content: str | list[dict[str, Any]] | None = None
    name: str | None = None
    tool_calls: list[dict[str, Any]] | None = None
    tool_call_id: str | None = None


ChatMessage = Annotated[
    dict[str, Any], GetPydanticSchema(None, lambda _, handler: handler(ChatShape.__pydantic_core_schema__))
]
"""A plain dictionary, which the API's description gives that shape."""


class Message(ChatShape):
    """An OpenAI chat message, with an optional id and time. Other keys are kept as sent."""

    id: Identifier | None = None
    """Unique within the session. Sending it again adds nothing. Generated when absent."""
    created_at: Moment | None = None
    """When it was said. Default: when it is stored, marked as inferred."""
    time_inferred: bool = False
    """`created_at` is a guess, not something the source recorded."""
    machine_written: bool = False
    """A program wrote this `user` message. It is searchable, but says nothing about the user."""

    _content_shape = field_validator("content", mode="before")(checked_content)

    @field_validator("tool_calls")
    @classmethod
    def _call_shape(cls, calls: list[dict[str, Any]] | None) -> list[dict[str, Any]] | None:
        for number, call in enumerate(calls or ()):
            target = call.get("function") or call.get("custom")
            if not isinstance(call.get("id"), str):
                raise ValueError(f'call {number} needs an "id"')
            if not isinstance(target, dict) or not isinstance(target.get("name"), str):
                raise ValueError(f'call {number} needs a "function" with a "name"')
        return calls

    @model_validator(mode="after")
    def _whole(self) -> Self:
        extra = self.model_extra or {}
        require_json([self.content if isinstance(self.content, list) else None, self.tool_calls, extra])
        if self.tool_calls and self.role != "assistant":
            raise ValueError("tool_calls: only an assistant message can make tool calls")
        if "content" not in self.model_fields_set and self.role != "assistant":
            raise ValueError(f'content: a {self.role} message needs "content"')
        return self

    @model_serializer
    def _as_sent(self):  # type: ignore[no-untyped-def]  # a return type would replace the schema in the API's description
        return {key: value for key, value in self if key in self.model_fields_set}

    @classmethod
    def __get_pydantic_json_schema__(cls, core: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        """A message comes back with the keys that were sent, and always with an id and a time."""
        schema = handler.resolve_ref_schema(handler(core))
        if handler.mode == "serialization":
            schema["properties"] |= {"id": {"type": "string"}, "created_at": {"type": "string", "format": "date-time"}}
            schema["required"] = ["role", "id", "created_at"]
        return schema

    def body(self) -> dict[str, Any]:
        """The OpenAI part of the message, as it was sent."""
        return {key: value for key, value in self if key in self.model_fields_set and key not in _OURS}


def digest_of(body: Mapping[str, Any]) -> str:
    """Equal for two messages that say the same, whatever null or bookkeeping keys a client added."""
    essence = {key: body[key] for key in _ESSENTIAL if body.get(key)}
    return hashlib.blake2b(to_json(essence, sort_keys=True).encode(), digest_size=16).hexdigest()


def text_of(body: Mapping[str, Any]) -> str:
    """What a message says, for indexing and quoting. Media become placeholders, never base64."""
    content = body.get("content") or body.get("refusal") or ""
    lines = [_part_text(part) for part in content] if isinstance(content, list) else [str(content)]
    lines += [f"{target.get('name')}({call_arguments(target)})" for _, target in calls_of(body)]
    text = storable("\n".join(line for line in lines if line) or _unspoken(body))
    return _INLINE_MEDIA.sub(r"[\1]", text) if ";base64," in text else text


def calls_of(body: Mapping[str, Any]) -> list[tuple[str | None, Mapping[str, Any]]]:
    """The id and the function of each call. The older `function_call` has no id."""
    calls = [(call["id"], call.get("function") or call["custom"]) for call in body.get("tool_calls") or ()]
    return [*calls, (None, body["function_call"])] if isinstance(body.get("function_call"), dict) else calls


def argument_spans(body: Mapping[str, Any]) -> list[tuple[int, int]]:
    """Where the arguments of each tool call stand in `text_of(body)`."""
    spans: list[tuple[int, int]] = []
    end = len(text_of(body)) if (calls := calls_of(body)) else 0
    for _, target in reversed(calls):
        start = end - len(text_of({"function_call": target}))
        spans.append((start + len(f"{target.get('name')}("), end - 1))
        end = start - 1
    return spans[::-1]


def without_media(body: Mapping[str, Any]) -> dict[str, Any]:
    """A body with the same `text_of`, and without its images, sounds, files and other protocols' blocks."""
    light = {key: value for key, value in body.items() if key not in (ANTHROPIC, RESPONSES)}
    light["content"] = text_of({"content": body.get("content"), "refusal": body.get("refusal")})
    return light if text_of(light) else light | {"content": text_of(body)}


def speaker_of(body: Mapping[str, Any]) -> str:
    """The name, made fit to label a line, or else the role."""
    return " ".join(storable(body.get("name") or "")[:_LONGEST_SPEAKER].split()) or body["role"]


def call_arguments(target: Mapping[str, Any]) -> str:
    """The arguments of a function call, or the input of a custom call, as text."""
    arguments = target.get("arguments", target.get("input", ""))
    return arguments if isinstance(arguments, str) else to_json(arguments)


def _unspoken(body: Mapping[str, Any]) -> str:
    """Stands for an answer that has neither words nor calls, such as a generated image."""
    layout = layout_of(body, ANTHROPIC) or layout_of(body, RESPONSES) or ()
    kinds = [str(block["type"]) for block in layout if "type" in block and "call_id" not in block]
    return " ".join(f"[{kind}]" for kind in kinds if kind not in (*REASONING, "text", "message", "tool_use"))


def _part_text(part: Any) -> str:
    if not isinstance(part, dict):
        return str(part)
    text = part.get("text", part.get("refusal"))
    if isinstance(text, str):
        return text
    kind = str(part.get("type"))
    if kind != "image_url" and (native := native_of(part)):  # a document or a search result may hold text
        if said := "\n".join(filter(None, prose(native))):
            return said
        kind = str(native.get("type", kind))
    return f"[{next((media for media in ('image', 'audio') if media in kind), kind)}]"


@dataclass(frozen=True, slots=True)
class StoredMessage:
    """A stored message with its place in the history."""

    pk: int
    session_pk: int
    seq: int
    id: str
    body: dict[str, Any]
    created_at: datetime
    time_inferred: bool = False
    machine_written: bool = False

    @property
    def role(self) -> Role:
        role: Role = self.body["role"]
        return role

    @property
    def speaker(self) -> str:
        return speaker_of(self.body)

    @property
    def text(self) -> str:
        return text_of(self.body)

    @property
    def from_user(self) -> bool:
        """The user wrote it, rather than a model, a tool or a program using the user's role."""
        return self.role == "user" and not self.machine_written

    def message(self) -> Message:
        flags = {flag: True for flag in ("time_inferred", "machine_written") if getattr(self, flag)}
        return Message.model_validate({**self.body, "id": self.id, "created_at": self.created_at, **flags})


class MessageEdit(Record):
    content: str | list[dict[str, Any]] | None = None
    """The new text, or content parts. All that was derived from the old is erased."""
    metadata: Metadata | None = None
    """Replaces the message's own."""
    if_content: str | list[dict[str, Any]] | None = None
    """The content as you read it. If the message has another by now, the edit is refused as a conflict."""


class Added(Record):
    """The outcome of a committed write."""

    added: int
    duplicates: int
    ids: list[str]
    """One id for each message sent, in order, duplicates included."""
    notices: list[str] = Field([], exclude_if=lambda notices: not notices)
    """Present if some of a message's own `metadata` cannot be filtered by."""


class Status(Record):
    """How far the background work for one user has come."""

    messages: int
    pending: int
    """Jobs waiting or running. 0 when all background work is done."""
    failed: int
    """Jobs that used up their retries."""
    backlog: dict[str, int] = {}
    """For each kind of job, the messages it has yet to process. Without "index", all is keyword-searchable."""
    stalled: int = 0
    """Pending jobs that wait for a model or a store to come back."""
    errors: list[str] = []
    """The latest causes of failed and retried jobs."""
    notices: list[str] = []
    """Fallbacks in force, such as an LLM that does not answer."""
