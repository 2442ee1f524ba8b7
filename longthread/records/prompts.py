"""A history that an agent keeps itself, and the prompt that is made of it."""

from collections.abc import Collection, Sequence
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from longthread.records.base import Identifier, ProjectName, Record, require_json
from longthread.records.context import DEFAULT_BUDGET, MAX_BUDGET
from longthread.records.messages import ChatMessage, Message
from longthread.records.native import Body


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
