"""The turn in progress, with which a proxied prompt ends: the user's last words, and the tool exchanges since."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from longthread.language.tokens import TokenCounter
from longthread.records.messages import Turn
from longthread.retrieval.window import Block, Window

Body = dict[str, Any]
PROMPT_ROLES = ("system", "developer")

_LONGEST_TURN = 2000
_STEP = 8  # exchanges leave a long turn this many at a time, so that the prompt's beginning holds still in between


def cost(messages: Iterable[Mapping[str, Any]], counter: TokenCounter) -> int:
    return sum(map(counter.message, messages))


@dataclass(frozen=True)
class RequestParts:
    """A request's messages, cut where the proxy treats them differently."""

    system: list[Body]
    earlier: list[Body]
    opening: list[Body]
    """The user's last words, if the request has them."""
    middle: list[Body]
    closing: list[Body]
    """The last tool calls with their results, or the beginning of an answer."""


def split(messages: Sequence[Body]) -> RequestParts:
    roles = [message["role"] for message in messages]
    start = next((at for at, role in enumerate(roles) if role not in PROMPT_ROLES), len(roles))
    answer = max((at for at, role in enumerate(roles) if role == "assistant"), default=start)
    since = set(roles[answer:]) - set(PROMPT_ROLES)
    closing = answer if since & {"tool", "function"} or "user" not in since else len(roles)
    end = max((at + 1 for at in range(closing) if roles[at] == "user"), default=start)
    begin = end
    while begin > start and roles[begin - 1] in ("user", *PROMPT_ROLES):
        begin -= 1
    cuts = [0, start, begin, end, closing, len(roles)]
    return RequestParts(*(list(messages[cuts[at] : cuts[at + 1]]) for at in range(5)))


class OpenTurn:
    """`messages` is the turn as the prompt shows it. Only its middle is ever shortened, to fit in `room`."""

    def __init__(self, request: RequestParts, newest_first: Iterator[Turn], room: int, counter: TokenCounter) -> None:
        self._counter = counter
        self._before = newest_first
        sent = [body for body in request.closing if body["role"] not in PROMPT_ROLES]
        last = list(islice(self._before, len(sent)))
        # A client that sends only what is new leaves it to us to supply the calls and the question.
        calls = self._back_to("assistant") if sent and sent[0]["role"] != "assistant" else []
        askers = sum(body["role"] == "user" for body in request.opening)
        middle = self._back_to("user") if askers or sent else []
        asked = [middle.pop()] if middle and middle[-1].role == "user" else []
        asked += islice(self._before, max(askers - 1, 0))
        self._turns = [*last, *calls, *middle, *asked][::-1]
        self._shown = {turn.pk: len(turn.text) for turn in chain(last, calls, asked)}
        self.left_out = 0
        """How many messages of the middle did not fit."""

        opening = request.opening or [turn.body for turn in asked]
        closing = [turn.body for turn in reversed(calls)] + request.closing
        room -= cost(opening + closing, counter)
        if request.opening and (not middle or cost(request.middle, counter) <= room // 2):
            self._shown |= {turn.pk: len(turn.text) for turn in middle}
            self.messages = opening + request.middle + closing
        else:
            self.messages = opening + self._shortened(middle, room // 2) + closing

    def window(self, system: str | None) -> Window:
        """The recent window up to this turn."""
        turns = tuple(turn for turn in self._turns if turn.pk in self._shown)
        return _WindowBefore(self._before, system, self._counter, Block(turns, (), 0, self._shown))

    def _back_to(self, role: str) -> list[Turn]:
        """Newest first, up to and including the latest turn in this role."""
        found = []
        for turn in islice(self._before, _LONGEST_TURN):
            found.append(turn)
            if turn.role == role:
                break
        return found

    def _shortened(self, newest_first: list[Turn], room: int) -> list[Body]:
        blocks, _ = Window(iter(newest_first), "", None, self._counter).fit(max(room, 0))
        starts = [turn.seq for turn in reversed(newest_first) if turn.role == "assistant"][::_STEP]
        step = next((seq for seq in starts if blocks and seq >= blocks[0].seq), 0)
        stepped = [block for block in blocks if block.seq >= step]
        blocks = stepped if 2 * len(stepped) > len(blocks) else blocks
        self._shown |= {pk: length for block in blocks for pk, length in block.shown.items()}
        self.left_out = sum(turn.pk not in self._shown for turn in newest_first)
        return [message for block in blocks for message in block.messages]


class _WindowBefore(Window):
    """Ends in a block without messages that stands for the open turn, so that no other section repeats that."""

    def __init__(self, turns: Iterator[Turn], system: str | None, counter: TokenCounter, stand_in: Block) -> None:
        super().__init__(turns, "", system, counter)
        self._stand_in = [stand_in] if stand_in.turns else []

    def fit(self, tokens: int, messages: int | None = None, *, last_only: bool = False) -> tuple[list[Block], bool]:
        blocks, whole = super().fit(tokens, messages, last_only=last_only)
        return blocks + self._stand_in, whole
