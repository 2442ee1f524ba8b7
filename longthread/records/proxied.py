"""A history that a client keeps itself: the prompt that is made of it, and what is known of its stored messages."""

import hashlib
import json
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from longthread.records.base import Identifier, ProjectName, Record, require_json, to_json
from longthread.records.context import DEFAULT_BUDGET, MAX_BUDGET
from longthread.records.messages import ChatMessage, Message, call_arguments, calls_of
from longthread.records.native import Body, native_of, without

ABANDONED_SUFFIX = "~abandoned"

MessageOrigin = Literal["sent", "reply"]

_OLD_MESSAGE_ID = re.compile("proxy-(sent|made)-([0-9a-f]{16})-[0-9a-f]{12}")
_OLD_UNNAMED_ID = re.compile("chat-[0-9a-f]{16}")
_OLD_BRANCH_TITLE = re.compile(r"Edited and regenerated turns of ([^\x00-\x1f\x7f\ud800-\udfff]{1,256})")


class ProxiedMessage(Record):
    origin: MessageOrigin
    """The client sent it, or it is the upstream model's reply."""
    fingerprint: Identifier
    """By which it is recognised when the client sends it again."""
    response_id: Identifier | None = Field(None, exclude_if=lambda value: value is None)
    """What a Responses request names as its `previous_response_id` to carry on from here."""
    follows: Identifier | None = Field(None, exclude_if=lambda value: value is None)
    """In a branch that was left: the id of the message that came before it."""


class ProxyFacts(Record):
    abandoned_from: Identifier | None = None
    """This session keeps the turns that were edited or regenerated away in that one, and is never recalled."""
    unnamed: bool = False
    """The client named no session, so this one is recognised from the history that it resends."""
    messages: dict[str, ProxiedMessage] = {}
    """By message id."""


def fingerprint(body: Mapping[str, Any]) -> str:
    """A hash that survives what clients do to a message: trimming, naming, parts for text, reformatted arguments."""
    content = body.get("content") or body.get("refusal") or ""
    parts = content if isinstance(content, list) else [{"type": "text", "text": str(content)}]
    words = " ".join(part["text"] for part in parts if part["type"] == "text").split()
    media = [part.get(part["type"]) or _attached(part) for part in parts if part["type"] != "text"]
    made = [(id or "", target.get("name"), _canonical(call_arguments(target))) for id, target in calls_of(body)]
    essence = to_json([body["role"], " ".join(words), media, made, body.get("tool_call_id")], sort_keys=True)
    return hashlib.blake2b(essence.encode(), digest_size=8).hexdigest()


def _attached(part: Mapping[str, Any]) -> Any:
    """What tells apart two of another protocol's documents or items. A client may drop their ids."""
    return without(native, "id", "status") if (native := native_of(part)) else None


def _canonical(arguments: str) -> str:
    try:
        return json.dumps(json.loads(arguments or "{}"), sort_keys=True)
    except (ValueError, RecursionError):
        return arguments


def facts_in_old_ids(session_id: str, title: str | None, closed: bool, message_ids: Collection[str]) -> ProxyFacts:
    """Release 0.1.0 kept these facts in ids. Its databases and its archives are both read by this rule."""
    messages = {
        found[0]: ProxiedMessage(origin="sent" if found[1] == "sent" else "reply", fingerprint=found[2])
        for found in filter(None, map(_OLD_MESSAGE_ID.fullmatch, message_ids))
    }
    # A caller may have chosen such a name too. A branch holds only the proxy's messages, and was titled and closed.
    parent = None
    if session_id.endswith(ABANDONED_SUFFIX) and title and len(messages) == len(message_ids):
        if named := _OLD_BRANCH_TITLE.fullmatch(title):
            parent = named[1]  # the branch's own id has a long one cut short
        elif closed and messages:
            parent = session_id.removesuffix(ABANDONED_SUFFIX) or None
    unnamed = bool(messages and _OLD_UNNAMED_ID.fullmatch(session_id))
    return ProxyFacts(abandoned_from=parent, unnamed=unnamed, messages=messages)


class History(Record):
    messages: list[Message] = Field(min_length=1)
    """The whole conversation or its latest part. Messages are known by their content. System text is not stored."""
    session_id: Identifier | None = None
    """Without one, the session is recognised from the messages."""
    project: ProjectName | None = None
    memory_tools: list[str] = []
    """The names of the tools that read or write this memory. Their results are shown to the model, but not stored."""


class PromptRequest(History):
    tools: Annotated[list[dict[str, Any]], AfterValidator(require_json)] = []
    """The definitions of the model's tools, which count against the budget."""
    budget: int = Field(DEFAULT_BUDGET, ge=1, le=MAX_BUDGET)
    alternating: bool = True
    """Join neighbouring messages of one role, as some chat templates require."""


class Prompt(Record):
    session_id: str
    messages: list[ChatMessage]
    origins: list[int | None]
    """For each message, its place in the request if it stands there unchanged."""
    tokens: int
    notices: list[str]


def without_results_of(tools: Collection[str], messages: Sequence[Body]) -> list[Body]:
    """Put a stand-in for each result of these tools. What the memory gave must not come back into it."""
    if not tools:
        return list(messages)
    names: dict[str | None, str | None] = {}
    kept = []
    for body in messages:
        names |= {call["id"]: (call.get("function") or {}).get("name") for call in body.get("tool_calls") or ()}
        is_own = body["role"] == "tool" and names.get(body.get("tool_call_id")) in tools
        kept.append(body | {"content": "[The memory answered.]"} if is_own else body)
    return kept
