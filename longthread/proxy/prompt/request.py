"""A request's messages, and how they relate to the stored ones. No I/O."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from longthread.proxy.resent import fingerprint
from longthread.records.messages import StoredMessage
from longthread.records.native import Body

PROMPT_ROLES = ("system", "developer")


@dataclass(frozen=True)
class RequestParts:
    """A request's messages, cut where the proxy treats them differently."""

    system: list[Body]
    history: list[Body]
    """All that follows the opening system messages."""
    asked: list[Body]
    """The user's last words, if the request has them."""
    closing: list[Body]
    """The last tool calls with their results, or the beginning of an answer."""

    def places(self, turns: Sequence[StoredMessage]) -> dict[int, int]:
        """By seq, where in `history` the request repeats each of these turns, the latest of a session."""
        sent = {mark: list(places) for mark, places in self._by_fingerprint.items()}
        return {turn.seq: same.pop() for turn in reversed(turns) if (same := sent.get(fingerprint(turn.body)))}

    @cached_property
    def _by_fingerprint(self) -> dict[str, list[int]]:
        places = defaultdict(list)
        for at, body in enumerate(self.history):
            places[fingerprint(body)].append(at)
        return places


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
    cuts = ((0, start), (start, len(roles)), (begin, end), (closing, len(roles)))
    return RequestParts(*(list(messages[first:last]) for first, last in cuts))
