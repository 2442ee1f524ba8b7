"""The memory's side of a turn: store what is new, build the prompt, store the answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import ConfigDict, Field

from longthread.errors import BudgetTooSmallError
from longthread.facade.core import Core
from longthread.language.tokens import MESSAGE_TOKENS, REPLY_TOKENS, TokenCounter, token_counter
from longthread.proxy import open_turn
from longthread.proxy.chat_history import HistoryPosition, add_reply, follow
from longthread.proxy.open_turn import PROMPT_ROLES, Body, OpenTurn, RequestParts, cost
from longthread.records.base import Record, parse, to_json
from longthread.records.context import ContextRequest
from longthread.records.messages import Message, text_of
from longthread.retrieval.alternating import OPENER, alternating
from longthread.retrieval.pipeline import NOTHING_RECALLED, build_context
from longthread.store import history

_MOST_DEFAULT_RESERVE = 4096
_DEFINITIONS = ("tools", "functions", "response_format")
_OURS = ("id", "created_at", "time_inferred", "machine_written")


class ChatRequest(Record):
    """OpenAI's request. Whatever else it holds goes to the upstream as it came."""

    model_config = ConfigDict(extra="allow")

    messages: list[dict[str, Any]] = Field(min_length=1)
    user: str | None = None
    """Whose memory to use. A key that is narrowed to one user needs none."""
    max_tokens: int | None = None
    max_completion_tokens: int | None = None


@dataclass(frozen=True)
class Prompt:
    messages: list[Body]
    tokens: int
    """Of the messages and the tool definitions."""
    notices: list[str]
    position: HistoryPosition


class Chat:
    def __init__(self, core: Core, user_id: str) -> None:
        self.settings = core.settings
        self._core = core
        self._user_id = user_id

    def prompt(self, request: ChatRequest, session_id: str | None, budget: int) -> Prompt:
        """Store the request's new turns, and return the messages to send in place of its own."""
        counter = token_counter(self.settings.encoding)
        sent = [_message(body, f"messages[{at}]") for at, body in enumerate(request.messages)]
        parts = open_turn.split(request.messages)
        given = [value for name in _DEFINITIONS if (value := (request.model_extra or {}).get(name))]
        definitions = counter.count(to_json(given)) if given else 0
        room = _room(request, parts, definitions, budget, counter)
        position = follow(self._core, self._user_id, session_id, [m for m in sent if m.role not in PROMPT_ROLES])

        head = parts.system + _carried_over(parts, position, room // 4, counter)
        room += cost(parts.opening + parts.closing, counter) - cost(head[len(parts.system) :], counter)
        asked = next((text_of(body) for body in reversed(request.messages) if body["role"] == "user"), None)
        with self._core.access(self._user_id) as access:
            session = self._core.require_session(access.connection, self._user_id, position.session_id)
            stored = history.turns_backwards(access.connection, session.pk, position.last_seq)
            turn = OpenTurn(parts, stored, room, counter)
            if (room := room - cost(turn.messages, counter)) < 0:
                raise _too_small(f"the tool calls that these results answer do not fit in {budget:,}", budget - room)
            # The read path ends its context with the input. The open turn takes that place.
            text = asked or (text_of(turn.messages[0]) if turn.messages else "")
            allowed = max(room - counter.message(OPENER), 0) + REPLY_TOKENS + MESSAGE_TOKENS + counter.count(text)
            window = turn.window(text_of(head[0]) if parts.system else None)
            wanted = ContextRequest.model_construct(input=text, session_id=position.session_id, budget=allowed)
            context = build_context(access, wanted, counter, window)
        messages = alternating(head + context.messages[:-1] + turn.messages)
        notices = [notice for notice in context.notices if notice != NOTHING_RECALLED]  # as a header, it would be noise
        cut = [f"{turn.left_out} earlier messages of this tool loop did not fit."] if turn.left_out else []
        return Prompt(messages, REPLY_TOKENS + cost(messages, counter) + definitions, notices + cut, position)

    def store_reply(self, prompt: Prompt, reply: Mapping[str, Any]) -> None:
        message = _message({**reply, "role": "assistant"}, "reply")
        if text_of(message.body()):
            add_reply(self._core, self._user_id, prompt.position, message)


def _message(body: Mapping[str, Any], where: str) -> Message:
    return parse(Message, {key: value for key, value in body.items() if key not in _OURS}, where)


def _room(request: ChatRequest, parts: RequestParts, definitions: int, budget: int, counter: TokenCounter) -> int:
    """What is left of the budget after all that is never cut."""
    system, last = cost(parts.system, counter), REPLY_TOKENS + cost(parts.opening + parts.closing, counter)
    reserve = max(request.max_completion_tokens or request.max_tokens or 0, 0)
    if (room := budget - system - last - definitions - reserve) < 0:
        raise _too_small(
            f"the system text ({system:,} tokens), the last messages ({last:,}), the tool definitions "
            f"({definitions:,}) and the reply's limit ({reserve:,}) do not fit in {budget:,}",
            budget - room,
        )
    return room if reserve else max(room - min(budget // 8, _MOST_DEFAULT_RESERVE), 0)


def _carried_over(parts: RequestParts, position: HistoryPosition, room: int, counter: TokenCounter) -> list[Body]:
    """What the session cannot supply, the latest that fits: later system messages, and turns from before its start."""
    spoken = [body for body in parts.earlier if body["role"] not in PROMPT_ROLES][: position.unstored]
    prompts = {
        to_json(body): body for body in parts.earlier if body["role"] in PROMPT_ROLES and body not in parts.system
    }
    plain = [body for body in spoken if body["role"] in ("user", "assistant") and not body.get("tool_calls")]
    return _last_that_fit([*prompts.values(), *plain], room, counter)


def _last_that_fit(messages: Sequence[Body], room: int, counter: TokenCounter) -> list[Body]:
    for at in reversed(range(len(messages))):
        if (room := room - cost([messages[at]], counter)) < 0:
            return list(messages[at + 1 :])
    return list(messages)


def _too_small(cause: str, needed: int) -> BudgetTooSmallError:
    return BudgetTooSmallError(
        f"messages: {cause}. Shorten them, or raise LONGTHREAD_PROXY_BUDGET or the X-Budget header "
        f"to at least {needed:,}.",
        field="messages",
    )
