"""Reads a history that a client resends, and takes out of it what the user has asked to be forgotten."""

import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise

from sqlalchemy import Connection, func, select

from longthread.records.messages import StoredMessage
from longthread.records.native import ANTHROPIC, REASONING, RESPONSES, Body, without
from longthread.store import hidden
from longthread.store.schema import messages

LOOK_BEHIND = 8
_DISTINCTIVE_BYTES = 40  # a shorter answer, such as "Done.", turns up in unrelated conversations
_PROBES = 8
_DECORATED_PROBES = 64  # of the request's last user messages


@dataclass(frozen=True, slots=True)
class MessageMark:
    """What is compared of a message."""

    fingerprint: str
    role: str
    bytes: int
    text: str = ""
    """Only a message in the request has it. A stored one's is read only if it is needed."""
    response_id: str | None = None
    created_at: datetime | None = None


@dataclass(frozen=True)
class Alignment:
    """`sent[first:new]` is stored already, and ends just before `stored[kept]`. `sent[new:]` is to follow it."""

    first: int
    new: int
    kept: int

    @property
    def shared(self) -> int:
        return self.new - self.first


def align(sent: Sequence[MessageMark], stored: Sequence[MessageMark], *, is_resent: bool) -> Alignment | None:
    """Find where a request joins a session. Return None if nothing shows that it repeats any of it.

    Where two readings are possible, the one that gives up no stored message wins.
    """
    offsets = _offsets(sent, stored)
    for offset in sorted(offsets):
        overlap = len(stored) - offset
        # All that is stored has come again, or what follows is the next turn or the rest of this one.
        goes_on = offset == 0 or not _answers(sent[overlap:]) or all(mark.role != "user" for mark in sent[overlap:])
        if offset >= 0 and goes_on and _prints(sent[:overlap]) == _prints(stored[offset:]):
            return Alignment(0, overlap, len(stored))
    anchors = [(*anchor, offset) for offset in offsets if (anchor := _anchor(sent, stored, offset))]
    # The opening alone is enough in a resent history, or when the session never got past its first answer.
    is_enough = is_resent or _answers(sent[1:]) or all(mark.role != "user" for mark in stored[1:])
    anchors += [(0, 1, 0)] if is_enough and sent and _prints(sent[:1]) == _prints(stored[:1]) else []
    if not anchors:
        return None
    last, _, offset = max(anchors)
    return _run_before(sent, stored, last, offset)


def align_by_id(sent: Sequence[MessageMark], stored: Sequence[MessageMark]) -> Alignment | None:
    """A history that was read from the store for a `previous_response_id` needs no guessing."""
    places = {mark.response_id: at for at, mark in enumerate(stored) if mark.response_id}
    first = next((at for at in reversed(range(len(sent))) if sent[at].response_id in places), None)
    if first is None:
        return None
    new, kept = first + 1, places[sent[first].response_id or ""] + 1
    while new < len(sent) and kept < len(stored) and sent[new].fingerprint == stored[kept].fingerprint:
        new, kept = new + 1, kept + 1
    return Alignment(first, new, kept)


def _offsets(sent: Sequence[MessageMark], stored: Sequence[MessageMark]) -> set[int]:
    """Try no shift, and those that pair one of either side's last messages with its latest equals."""
    in_sent, in_stored = _places(sent), _places(stored)
    offsets = {0} if sent and stored else set()
    for at in range(max(len(sent) - _PROBES, 0), len(sent)):
        offsets.update(place - at for place in in_stored[sent[at].fingerprint][-_PROBES:])
    for at in range(max(len(stored) - _PROBES, 0), len(stored)):
        offsets.update(at - place for place in in_sent[stored[at].fingerprint][-_PROBES:])
    return offsets


def _anchor(sent: Sequence[MessageMark], stored: Sequence[MessageMark], offset: int) -> tuple[int, int] | None:
    """Return the last sent message whose match at this shift is no accident, and how many match in all."""
    span = range(max(-offset, 0), min(len(sent), len(stored) - offset))
    equal = [at for at in span if sent[at].fingerprint == stored[at + offset].fingerprint]
    # Neighbours are sure, and so are two matches with only tool results between them, which a client may have blanked.
    sure = [at for before, at in pairwise(equal) if all(sent[gap].role == "tool" for gap in range(before + 1, at))]
    sure += [at for at in equal if sent[at].role != "user" and sent[at].bytes >= _DISTINCTIVE_BYTES]
    return (max(sure), len(equal)) if sure else None


def _run_before(sent: Sequence[MessageMark], stored: Sequence[MessageMark], last: int, offset: int) -> Alignment:
    """Walk back from a match. A message that was edited in place parts the two histories there."""

    def same(at: int) -> bool:
        return min(at, at + offset) >= 0 and sent[at].fingerprint == stored[at + offset].fingerprint

    first, new = last, last + 1
    while min(at := first - 1, at + offset) >= 0 and sent[at].role == stored[at + offset].role:
        # Clients blank old tool results to save room. That is no edit, and the whole result stays.
        if not same(at) and sent[at].role != "tool":
            if not (same(at - 1) or at == offset == 0):
                break
            new = at
        first = at
    return Alignment(first, new, new + offset)


def _places(marks: Sequence[MessageMark]) -> defaultdict[str, list[int]]:
    places = defaultdict(list)
    for at, mark in enumerate(marks):
        places[mark.fingerprint].append(at)
    return places


def _prints(marks: Sequence[MessageMark]) -> list[str]:
    return [mark.fingerprint for mark in marks]


def _answers(marks: Sequence[MessageMark]) -> bool:
    return any(mark.role == "assistant" for mark in marks)


def undecorated(
    sent: Sequence[MessageMark],
    stored: Sequence[MessageMark],
    stored_text: Callable[[int], str],
) -> dict[int, str | None]:
    """Map the places in `stored` of the user's last turn to the fingerprints that they have now, or to None.

    Some clients add the time or the open files to their last turn, and resend it without. That is no edit.
    None is for a message that was all decoration. Only the last turn is looked at, since a client decorates no other.
    """
    end = max((at + 1 for at, mark in enumerate(stored) if mark.role == "user"), default=0)
    start = max((at + 1 for at in range(end) if stored[at].role != "user"), default=0)
    answer = stored[end].fingerprint if end < len(stored) else None
    # The turn is now followed by its answer or, if that never came, by the next turn.
    asked = [at for at in range(len(sent) - 1) if sent[at].role == "user"][-_DECORATED_PROBES:]
    ends = [at for at in reversed(asked) if answer in (None, sent[at + 1].fingerprint)]
    # A shorter turn that the session holds already is that one, whatever it shares with the last.
    unstored = Counter(mark.fingerprint for mark in sent) - Counter(mark.fingerprint for mark in stored)
    for last in ends if answer else ends[:1]:
        changes: dict[int, str | None] = {}
        at = last
        for place in reversed(range(start, end)):
            if at < 0 or sent[at].role != "user":
                changes[place] = None
            elif sent[at].fingerprint == stored[place].fingerprint:
                at -= 1
            elif sent[at].fingerprint in unstored and _is_within(sent[at].text, stored_text(place)):
                changes[place], at = sent[at].fingerprint, at - 1
            else:
                changes[place] = None
        if at < last and (answer or None not in changes.values()):
            # Where the request has a message in place of one, that one was edited. Only what is left out was added.
            whole = at < 0 or sent[at].role != "user"
            return {place: now for place, now in changes.items() if now or whole}
    return {}


def _is_within(plain: str, decorated: str) -> bool:
    """Each line must be there, in order. What was added may be tags that touch a word, but may not lengthen it."""
    lines = [" ".join(line.split()) for line in plain.splitlines() if line.strip()]
    text, at = " ".join(decorated.split()), 0
    for line in lines:
        while (at := text.find(line, at)) >= 0 and (_in_word(text, at) or _in_word(text, at + len(line))):
            at += 1
        if at < 0:
            return False
        at += len(line)
    return bool(lines) and text != " ".join(lines)


def _in_word(text: str, at: int) -> bool:
    return 0 < at < len(text) and (pair := text[at - 1 : at + 1]).isalnum() and pair.isascii()


def erased(
    sent: Sequence[MessageMark], stored: Sequence[MessageMark], buried: Mapping[tuple[str, ...], datetime]
) -> list[int]:
    """Return the places in `sent` of the messages that were erased, by the tombstones in `buried`.

    Words that the session still holds, or that open the request's own turn, count only in the place where they stood.
    Anywhere else the user is saying them afresh.
    """
    prints, found = _prints(sent), dict[int, None]()
    held, pairs = {mark.fingerprint: mark for mark in stored}, set(pairwise(["", *_prints(stored)]))
    own_turn = max((at + 1 for at, mark in enumerate(sent) if mark.role == "assistant"), default=0)

    def stood_here(at: int) -> bool:
        """What came before it may have been erased earlier, so each of those could have been its neighbour."""
        for back in range(at - 1, max(at - LOOK_BEHIND, -1) - 1, -1):
            before = prints[back] if back >= 0 else ""
            if (when := buried.get(("after", before, prints[at]))) and (before, prints[at]) not in pairs:
                said_at = held[before].created_at if before in held else None
                return not (said_at and said_at > when)  # Or else the same conversation is being had again.
            if back not in found or before == prints[at]:
                break
        return False

    for at, mark in enumerate(sent):
        if at >= own_turn or mark.fingerprint in held:
            is_erased = stood_here(at)
        else:  # A turn that was erased with its decoration comes back without, and is known by its answer.
            is_question = mark.role == "user" and ("before", prints[at + 1]) in buried and sent[at + 1].role != "user"
            is_erased = ("is", mark.fingerprint) in buried or is_question
        if is_erased:
            found[at] = None
    return list(found)


_ARGUMENTS = {"function": "arguments", "custom": "input"}


class Masking:
    """Blanks hidden spans, and leaves out the reasoning from before the user's latest request and in answer to it.

    Reasoning may repeat anything that the model was shown, and is signed, so it cannot be blanked in part.
    """

    def __init__(self, connection: Connection, user_pk: int, session_pk: int) -> None:
        self.spans = hidden.mask(connection, session_pk)
        self._clean_from = 0
        if asked := hidden.last_asked(connection, user_pk):
            later = messages.c.session_pk == session_pk, messages.c.role == "user", messages.c.created_at > asked
            self._clean_from = connection.scalar(select(func.min(messages.c.seq)).where(*later)) or sys.maxsize

    def body(self, body: Body, turns: Sequence[StoredMessage]) -> Body:
        """Mask a message that was made from some of these turns."""
        is_stale = body["role"] == "assistant" and turns[0].seq < self._clean_from
        return self.spans.body(_without_reasoning(body) if is_stale else body, turns)


def emptied(body: Body) -> Body:
    """Make a stand-in for an erased message. Its calls keep their ids and names, since results refer to them."""
    calls = [
        call | {kind: call[kind] | {field: "{}"} for kind, field in _ARGUMENTS.items() if call.get(kind)}
        for call in body.get("tool_calls") or ()
    ]
    return _without_reasoning(body) | {"content": "[Erased.]"} | ({"tool_calls": calls} if calls else {})


def _without_reasoning(body: Body) -> Body:
    """Keep the words and calls. Some providers require `reasoning_content` beside calls, so it stays, empty."""
    plain = without(body, "reasoning_details", *REASONING)
    plain |= {"reasoning_content": ""} if "reasoning_content" in body else {}
    plain |= {key: without(body[key], "layout") for key in (ANTHROPIC, RESPONSES) if isinstance(body.get(key), dict)}
    if isinstance(content := body.get("content"), list):
        plain["content"] = [part for part in content if part["type"] not in REASONING]
    return plain
