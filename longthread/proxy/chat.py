"""The memory's side of a turn: store what is new, build the prompt, store the answer."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_random_exponential

from longthread.facade.core import Core
from longthread.language.tokens import REPLY_TOKENS, token_counter
from longthread.proxy.chat_history import HistoryPosition, OvertakenError, add_reply, follow
from longthread.proxy.prompt import stored
from longthread.proxy.prompt.compaction import size
from longthread.proxy.prompt.exchanges import PROMPT_ROLES, RequestParts
from longthread.proxy.prompt.growing import Grown, PromptBuilder
from longthread.proxy.protocols.base import ChatRequest
from longthread.records.base import parse, to_json
from longthread.records.messages import Message
from longthread.records.native import Body, without

_DEFINITIONS = ("tools", "functions", "response_format")
_OURS = ("id", "created_at", "time_inferred", "machine_written")
_MOST_MARGIN = 1024  # A provider counts tokens in its own way, so compaction comes a little before the budget.
_OVERRUN = "The prompt has {:,} tokens, over the budget of {:,}: the system text, tools and last turn are never cut."
_WHILE_OVERTAKEN = Retrying(
    retry=retry_if_exception_type(OvertakenError),
    wait=wait_random_exponential(0.05, max=2),
    stop=stop_after_delay(60),
    reraise=True,
)


@dataclass(frozen=True)
class Prompt:
    messages: list[Body]
    tokens: int
    """The size of the messages and the tool definitions."""
    notices: list[str]
    position: HistoryPosition


@dataclass(frozen=True)
class Chat:
    core: Core
    user_id: str
    project: str | None = None

    def prompt(self, request: ChatRequest, session_id: str | None, budget: int) -> Prompt:
        """Store the request's new turns, and return the messages to send in place of its own."""
        counter = token_counter(self.core.settings.encoding)
        sent = [_message(body, f"messages[{at}]") for at, body in enumerate(request.messages)]
        parts = RequestParts(request.messages)
        given = [value for name in _DEFINITIONS if (value := (request.model_extra or {}).get(name))]
        fixed = REPLY_TOKENS + size(parts.system, counter) + (counter.count(to_json(given)) if given else 0)
        # However long the system text and the tools are, the conversation needs room to go on.
        room = max(budget - fixed - min(budget // 8, _MOST_MARGIN), budget // 4)
        spoken = [message for message in sent if message.role not in PROMPT_ROLES]
        position = None
        for attempt in _WHILE_OVERTAKEN.copy():
            with attempt:
                if position is None or not self._stands_at(position):
                    position = follow(self.core, self.user_id, session_id, spoken, self.project)
                grown, notices = self._build(position, parts, room)
        assert position is not None
        if (tokens := fixed + grown.tokens) > budget:
            notices.append(_OVERRUN.format(tokens, budget))
        return Prompt(grown.messages, tokens, notices, position)

    def _build(self, position: HistoryPosition, parts: RequestParts, room: int) -> tuple[Grown, list[str]]:
        """A prompt counts only if nothing that it was made from has been moved or erased by the time it is ready."""
        with self.core.access(self.user_id) as view:
            if (session := view.session(position.session_id)) is None:
                raise OvertakenError
            counter = token_counter(self.core.settings.encoding)
            grown = PromptBuilder(view, session, position, parts, room, counter).build()
        with self.core.database.write() as connection:
            locked = self.core.find_session(connection, self.user_id, session.id, lock=True)
            if not (locked and position.holds(connection, locked) and stored.write(connection, locked, grown.change)):
                raise OvertakenError
        return grown, list(dict.fromkeys(view.notices))

    def _stands_at(self, position: HistoryPosition) -> bool:
        with self.core.view(self.user_id) as view:
            return bool((session := view.session(position.session_id)) and position.holds(view.connection, session))

    def store_reply(self, prompt: Prompt, reply: Mapping[str, Any]) -> None:
        add_reply(self.core, self.user_id, prompt.position, _message({**reply, "role": "assistant"}, "reply"))


def _message(body: Mapping[str, Any], where: str) -> Message:
    return parse(Message, without(body, *_OURS), where)
