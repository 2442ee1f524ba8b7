"""The memory's side of a turn: store what is new, build the prompt, store the answer."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_random_exponential

from longthread.chat.following import HistoryPosition, OvertakenError, add_reply, follow
from longthread.chat.matching import Matcher
from longthread.chat.prompt import stored
from longthread.chat.prompt.compaction import size
from longthread.chat.prompt.exchanges import PROMPT_ROLES, RequestParts
from longthread.chat.prompt.growing import MOST_MARGIN, Grown, PromptBuilder
from longthread.chat.resent import Masking, emptied
from longthread.core import Core
from longthread.language.tokens import REPLY_TOKENS, token_counter
from longthread.records.base import parse, to_json
from longthread.records.messages import Message, digest_of, text_of
from longthread.records.native import Body, without
from longthread.records.proxied import fingerprint, without_results_of
from longthread.store import history
from longthread.store.fairness import paced

_OURS = ("id", "created_at", "time_inferred", "machine_written")
# Claude Code and Codex hand themselves their summaries in the user's role.
_SUMMARIES = ("This session is being continued from a previous conv", "Another language model started to solve this")
_BUILDS = 32  # Each request beside this one, and each erasure, can outdate one.
_PASSED_OVER = "Of the resent messages, {} had been erased, and were passed over."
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
    memory_tools: Sequence[str] = ()
    alternating: bool = True

    def sync(self, messages: Sequence[Body], session_id: str | None) -> HistoryPosition:
        """Store what is new in a resent history. One that comes late, and ends early, changes nothing."""
        spoken = self._spoken(messages)
        return _WHILE_OVERTAKEN.copy()(follow, self.core, self.user_id, session_id, spoken, self.project, asks=False)

    def prompt(
        self, messages: Sequence[Body], session_id: str | None, budget: int, definitions: Sequence[Any] = ()
    ) -> Prompt:
        """Store the new turns, and return the messages to send instead. Tools are among the `definitions`."""
        counter, spoken = token_counter(self.core.settings.encoding), self._spoken(messages)
        parts = RequestParts(messages, self.memory_tools, joins=self.alternating)
        fixed = REPLY_TOKENS + size(parts.system, counter) + (counter.count(to_json(definitions)) if definitions else 0)
        # However long the system text and the tools are, the conversation needs room to go on.
        room = max(budget - fixed - min(budget // 8, MOST_MARGIN), budget // 4)
        position, grown, notices = _WHILE_OVERTAKEN.copy()(self._turn, spoken, session_id, parts, room)
        notices += [_PASSED_OVER.format(position.erased)] if position.erased else []
        if (tokens := fixed + grown.tokens) > budget:
            notices.append(_OVERRUN.format(tokens, budget))
        return Prompt(grown.messages, tokens, notices, position)

    def _turn(
        self, spoken: Sequence[Message], session_id: str | None, parts: RequestParts, room: int
    ) -> tuple[HistoryPosition, Grown, list[str]]:
        """A prompt counts only if nothing that it was made from has been moved or erased by the time it is ready."""
        core, counter = self.core, token_counter(self.core.settings.encoding)
        position = follow(core, self.user_id, session_id, spoken, self.project)
        for _ in range(_BUILDS):
            with core.access(self.user_id) as view:
                if (session := view.session(position.session_id)) is None:
                    break
                grown = PromptBuilder(view, session, position, parts, room, counter).build()
            with core.database.write() as connection:
                locked = core.find_session(connection, self.user_id, session.id, lock=True)
                if not (locked and position.holds(connection, locked)):
                    break
                if stored.write(connection, locked, grown.change):
                    return position, grown, list(dict.fromkeys(view.notices))
        raise OvertakenError

    def masked(self, messages: Sequence[Body], session_id: str | None) -> list[Body]:
        """Return a resent history without the words that were erased, hidden or edited away. Nothing is stored."""
        spoken, shown = self._spoken(messages), list(messages)
        places = [at for at, body in enumerate(messages) if body["role"] not in PROMPT_ROLES]
        with self.core.database.snapshot() as connection:
            match = Matcher(self.core, connection, self.user_id, spoken, self.project).find(session_id)
            if session := match.session:
                mask = Masking(connection, session.user_pk, session.pk)
                turns = history.turns_at(connection, session.pk, [row.seq for row in match.stored])
                now = {row.fingerprint or fingerprint(t.body): t for row, t in zip(match.stored, turns, strict=True)}
                for at in places:
                    if turn := now.get(fingerprint(messages[at])):
                        is_edited = history.digest(connection, turn.pk) != digest_of(turn.body)
                        shown[at] = mask.body(turn.body if is_edited else messages[at], [turn])
        erased = {places[at] for at in match.erased}
        return [emptied(body) if at in erased else body for at, body in enumerate(shown)]

    def store_reply(self, prompt: Prompt, reply: Mapping[str, Any]) -> None:
        add_reply(self.core, self.user_id, prompt.position, _message({**reply, "role": "assistant"}, "reply"))

    def _spoken(self, messages: Sequence[Body]) -> list[Message]:
        kept = without_results_of(self.memory_tools, messages)
        sent = [_message(body, f"messages[{at}]") for at, body in enumerate(paced(kept))]
        return [message for message in sent if message.role not in PROMPT_ROLES]


def origins(shown: Sequence[Body], sent: Sequence[Body]) -> list[int | None]:
    """Return the place in `sent` of each message that is shown unchanged. Equal ones are paired from the end."""
    places = defaultdict(list)
    for at, body in enumerate(sent):
        places[to_json(body, sort_keys=True)].append(at)
    return [same.pop() if (same := places[to_json(body, sort_keys=True)]) else None for body in shown[::-1]][::-1]


def _message(body: Mapping[str, Any], where: str) -> Message:
    message = parse(Message, without(body, *_OURS), where)
    last = message.content[-1:] if isinstance(message.content, list) else message.content
    is_summary = message.role == "user" and text_of({"content": last}).startswith(_SUMMARIES)
    return message.model_copy(update={"machine_written": True}) if is_summary else message
