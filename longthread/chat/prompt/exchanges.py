"""Stored turns as a prompt shows them whole: in the client's own version, each call with its results. No I/O."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from longthread.language.frames import frame, without_frames
from longthread.records.messages import StoredMessage, text_of
from longthread.records.native import ANTHROPIC, RESPONSES, Body, image_url, native_of, without
from longthread.records.proxied import fingerprint, without_results_of
from longthread.store.fairness import paced

PROMPT_ROLES = ("system", "developer")
# Only these fields go on of a message that another route wrote. A strict upstream refuses its writer's bookkeeping.
_FOR_A_MODEL = (
    "role", "content", "tool_calls", "tool_call_id", "function_call", "reasoning_content", "reasoning_details",
    ANTHROPIC, RESPONSES,
)  # fmt: skip


class RequestParts:
    """A request's opening system messages, and the history that follows them."""

    def __init__(self, messages: Sequence[Body], memory_tools: Collection[str] = (), *, joins: bool = True) -> None:
        self.joins = joins
        self.system = list(takewhile(lambda body: body["role"] in PROMPT_ROLES, messages))
        self.history = messages[len(self.system) :]
        self._places = defaultdict(list)
        for at, body in enumerate(paced(without_results_of(memory_tools, self.history))):
            self._places[fingerprint(body)].append(at)

    def places(self, turns: Sequence[StoredMessage]) -> dict[int, int]:
        """Map each seq to where `history` repeats each of these turns, the latest of a session."""
        sent = {mark: list(places) for mark, places in self._places.items()}
        return {turn.seq: same.pop() for turn in reversed(turns) if (same := sent.get(fingerprint(turn.body)))}


@dataclass
class Exchange:
    """A turn, or a turn that calls tools and the results. It stays or leaves as one."""

    turns: list[StoredMessage]
    messages: list[Body] = field(default_factory=list)
    prompts: list[int] = field(default_factory=list)
    """The places in the request of the system messages among `messages`."""

    @property
    def seq(self) -> int:
        return self.turns[0].seq

    @property
    def role(self) -> str:
        return self.turns[0].role


def paired(turns: Sequence[StoredMessage]) -> list[Exchange]:
    """A result whose call is gone is an exchange by itself."""
    found: list[Exchange] = []
    waiting: dict[str | None, list[Exchange]] = {}
    for turn in turns:
        if turn.role == "tool" and (callers := waiting.get(turn.body.get("tool_call_id"))):
            callers.pop().turns.append(turn)
        elif turn.role == "function" and found and found[-1].turns[-1].body.get("function_call"):
            found[-1].turns.append(turn)
        else:
            found.append(Exchange([turn]))
            ids = [call["id"] for call in turn.body.get("tool_calls") or ()]
            waiting |= {each: [found[-1]] * ids.count(each) for each in ids}
    return found


def exchanges(turns: Sequence[StoredMessage], proxied: Collection[int], request: RequestParts) -> list[Exchange]:
    """`turns` end where the request does. `proxied` are the seqs of those that came through the proxy.

    The client's version comes first, since it leaves out what its model would refuse, such as another's reasoning.
    """
    places = request.places(turns)
    found = paired(turns)
    system = {text_of(body) for body in request.system}
    for exchange in found:
        bodies = [
            _in_stored_form(request.history[places[turn.seq]], turn)
            if turn.seq in places
            else as_stored(turn, turn.seq in proxied)
            for turn in exchange.turns
        ]
        if exchange.role in ("user", "assistant"):
            exchange.messages = bodies if bodies[-1:] == bodies == request.history[-1:] else answered(bodies)
        elif (text := exchange.turns[0].text) not in system:
            exchange.messages = [frame("earlier_message", f"{exchange.turns[0].speaker}: {text}")]
    _place_prompts(found, places, request.history)
    return found


def _in_stored_form(sent: Body, turn: StoredMessage) -> Body:
    """Keep the bytes the same from turn to turn, though a client sends its text as blocks and later as a string."""
    same = {"content": turn.body["content"]} if turn.role != "assistant" and text_of(sent) == turn.text else {}
    return {key: sent[key] for key in turn.body if key in sent} | sent | same


def as_stored(turn: StoredMessage, proxied: bool) -> Body:
    if proxied:
        return turn.body
    body = {key: value for key, value in turn.body.items() if key in _FOR_A_MODEL}
    parts = body["content"] if isinstance(body.get("content"), list) else []
    text = without_frames(text_of(without(turn.body, "tool_calls", "function_call")))
    label = f"{turn.speaker}: " if turn.speaker != turn.role and turn.role in ("user", "assistant") else ""
    if any(_is_media(part) for part in parts):
        shown = [part if _is_media(part) else {"type": "text", "text": text_of({"content": [part]})} for part in parts]
        return body | {"content": ([{"type": "text", "text": label}] if label else []) + shown}
    name = {"name": turn.speaker} if turn.role == "function" else {}  # the protocol requires it there
    return body | name | {"content": label + text if text else None if body.get("tool_calls") else ""}


def _is_media(part: Body) -> bool:
    return part["type"] != "text" and (native_of(part) is not None or image_url(part) is not None)


def answered(bodies: list[Body]) -> list[Body]:
    """Leave out of an exchange the calls that have no result, which an upstream refuses."""
    first, *results = bodies
    ids = {result.get("tool_call_id") for result in results}
    made = first.get("tool_calls") or []
    if len(calls := [call for call in made if call["id"] in ids]) < len(made):
        first = without(first, "tool_calls") | ({"tool_calls": calls} if calls else {})
    return [first, *results] if first["role"] == "user" or text_of(first) else []


def _place_prompts(found: list[Exchange], places: dict[int, int], history: Sequence[Body]) -> None:
    """System messages are never stored, so each goes beside the turn that it stands beside in the request."""
    holders = {places[turn.seq]: exchange for exchange in found for turn in exchange.turns if turn.seq in places}
    run: list[int] = []
    for at in range(len(history) + 1):
        if at < len(history) and history[at]["role"] in PROMPT_ROLES:
            run.append(at)
        elif run and found:
            bodies = [history[each] for each in run]
            if holder := (found[-1] if at == len(history) else holders.get(run[0] - 1)):
                holder.messages = holder.messages + bodies
            elif holder := holders.get(at):
                holder.messages = bodies + holder.messages
            if holder:
                holder.prompts += run
            run = []
