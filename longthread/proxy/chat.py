"""The memory's side of a turn: store what is new, build the prompt, store the answer."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import ConfigDict, Field
from sqlalchemy import Row

from longthread.errors import BudgetTooSmallError
from longthread.facade.core import Core
from longthread.language.tokens import REPLY_TOKENS, TokenCounter, token_counter
from longthread.proxy.chat_history import HistoryPosition, add_reply, follow
from longthread.proxy.prompt import stored
from longthread.proxy.prompt.compaction import size
from longthread.proxy.prompt.exchanges import PROMPT_ROLES, RequestParts, split
from longthread.proxy.prompt.growing import PromptBuilder, Room
from longthread.proxy.prompt.stored import Change
from longthread.records.base import Record, parse, to_json
from longthread.records.messages import Message, text_of
from longthread.records.native import Body

_TRIES = 4  # the last recalls nothing, so that it can hold nothing that is being erased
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
    def __init__(self, core: Core, user_id: str, project: str | None = None) -> None:
        self.settings = core.settings
        self._core = core
        self._user_id = user_id
        self._project = project

    def prompt(self, request: ChatRequest, session_id: str | None, budget: int) -> Prompt:
        """Store the request's new turns, and return the messages to send in place of its own."""
        counter = token_counter(self.settings.encoding)
        sent = [_message(body, f"messages[{at}]") for at, body in enumerate(request.messages)]
        parts = split(request.messages)
        given = [value for name in _DEFINITIONS if (value := (request.model_extra or {}).get(name))]
        definitions = counter.count(to_json(given)) if given else 0
        room = _room(request, parts, definitions, budget, counter)
        spoken = [message for message in sent if message.role not in PROMPT_ROLES]
        position = follow(self._core, self._user_id, session_id, spoken, self._project)
        for tries_left in reversed(range(_TRIES)):
            with self._core.access(self._user_id) as view:
                session = self._core.require_session(view.connection, self._user_id, position.session_id)
                grown = PromptBuilder(view, session, position, parts, room, counter).build(recall=tries_left > 0)
            if (excess := grown.tokens - room.most) > 0:
                raise _too_small(f"the tool calls that these results answer do not fit in {budget:,}", budget + excess)
            if self._keep(session, grown.change):
                break
        tokens = REPLY_TOKENS + size(parts.system, counter) + grown.tokens + definitions
        return Prompt(grown.messages, tokens, list(dict.fromkeys(view.notices)), position)

    def _keep(self, session: Row[Any], change: Change) -> bool:
        """False if something was erased meanwhile, or another request was first. The prompt is built again then."""
        if not (change.compaction or change.recollection):
            return True
        with self._core.database.write() as connection:
            locked = self._core.find_session(connection, self._user_id, session.id, lock=True)
            return locked is not None and locked.pk == session.pk and stored.write(connection, locked, change)

    def store_reply(self, prompt: Prompt, reply: Mapping[str, Any]) -> None:
        message = _message({**reply, "role": "assistant"}, "reply")
        if text_of(message.body()):
            add_reply(self._core, self._user_id, prompt.position, message)


def _message(body: Mapping[str, Any], where: str) -> Message:
    return parse(Message, {key: value for key, value in body.items() if key not in _OURS}, where)


def _room(request: ChatRequest, parts: RequestParts, definitions: int, budget: int, counter: TokenCounter) -> Room:
    system, last = size(parts.system, counter), REPLY_TOKENS + size(parts.asked + parts.closing, counter)
    reserve = max(request.max_completion_tokens or request.max_tokens or 0, 0)
    if (excess := system + last + definitions + reserve - budget) > 0:
        raise _too_small(
            f"the system text ({system:,} tokens), the last messages ({last:,}), the tool definitions "
            f"({definitions:,}) and the reply's limit ({reserve:,}) do not fit in {budget:,}",
            budget + excess,
        )
    most = budget - system - definitions - reserve - REPLY_TOKENS
    return Room(most if reserve else max(most - min(budget // 8, _MOST_DEFAULT_RESERVE), 0), most)


def _too_small(cause: str, needed: int) -> BudgetTooSmallError:
    return BudgetTooSmallError(
        f"messages: {cause}. Shorten them, or raise LONGTHREAD_PROXY_BUDGET or the X-Budget header "
        f"to at least {needed:,}.",
        field="messages",
    )
