"""Compact a conversation that has filled its room, and lay out what was kept. No I/O."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from longthread.chat.prompt.excerpts import CHARS_A_TOKEN, GAP, choose, steps_of, written
from longthread.chat.prompt.exchanges import Exchange
from longthread.chat.prompt.stored import Compaction
from longthread.language.frames import frame
from longthread.language.prose import is_pleasantry
from longthread.language.tokens import TokenCounter
from longthread.records.messages import text_of
from longthread.records.native import Body
from longthread.records.response_items import ITEM

# The prompt after a compaction is paid for in full, so the faster a run grows, the more room a compaction leaves it.
_STEPS_AHEAD, _LEAST_FREE, _MOST_FREE = 14, 0.22, 0.29
_FEWEST_STEPS, _UTMOST_FREE = 3, 0.8  # However large its steps are, a run is not to be compacted at each of them.
# A plain chat keeps less, and more of that whole: each of its turns can recall what it needs, as a tool loop cannot.
_CHAT_FILL, _CHAT_TAIL_SHARE = 0.5, 0.5
_TAIL_SHARE, _USER_SHARE = 0.2, 0.6
_OPENING_TURNS = 4
_INSTRUCTION_TOKENS = 400  # a longer message is mostly something pasted
_LONG_SHARE = 0.25
_FEWEST_FOR_EXCERPTS = _SHORTEST_RESULT = 200
_RESULTS = ("tool", "function")

_BEGINS = frame(
    "earlier_work",
    "This conversation was shortened to fit. Its earlier part follows in order: the user's own messages and, in frames "
    f"like this one, excerpts of what was said and done in answer. Many steps are left out, and {GAP} marks a cut. "
    "What an excerpt shows may have changed since: look again before relying on its exact text.",
)
_ENDS = "[From here on the conversation is complete.]"
_CUT = "[{:,} characters are left out here to fit the context. To see them, ask for less at a time.]"


def size(messages: Sequence[Body], counter: TokenCounter) -> int:
    return sum(map(counter.message, messages))


def never_cut(found: Sequence[Exchange]) -> tuple[int, list[Exchange]]:
    """Return where the last exchange begins, and the user's last words if they come before it."""
    start = max(len(found) - 1, 0)
    while start and found[start].role == found[start - 1].role == "user":
        start -= 1
    if start and found[start].role == "user" and len(found[start - 1].turns) > 1:
        return start - 1, []  # results that the model has yet to read
    before = [list(run) for role, run in groupby(found[:start], lambda each: each.role) if role == "user"]
    return start, before[-1] if before and found[start].role != "user" else []


def result_limit(step: Exchange, excess: int, counter: TokenCounter) -> int:
    """Find the most tokens for each result that saves `excess` tokens. Short results stay whole."""
    sizes = [counter.count(text_of(body)) for body in step.messages if body["role"] in _RESULTS]
    limits = range(_SHORTEST_RESULT, max(sizes, default=0))
    return _SHORTEST_RESULT + bisect_left(limits, True, key=lambda most: sum(max(n - most, 0) for n in sizes) < excess)


def cut_result(body: Body, most: int, counter: TokenCounter) -> Body:
    """Keep the two ends of a result's text, and its images and files."""
    parts = body["content"] if isinstance(body.get("content"), list) else []
    media = [part for part in parts if part["type"] not in ("text", ITEM, "search_result")]
    text = text_of({"content": [part for part in parts if part not in media]} if parts else body)
    if body["role"] not in _RESULTS or counter.count_recurring(text) <= most:
        return body
    head, tail = counter.head(text, most * 3 // 4), counter.head(text[::-1], most // 4)[::-1]
    text = f"{head}\n{_CUT.format(len(text) - len(head) - len(tail))}\n{tail}"
    return body | {"content": [{"type": "text", "text": text}, *media] if media else text}


def _is_chat(found: Sequence[Exchange]) -> bool:
    return all(len(each.turns) == 1 for each in found)


def share_to_fill(found: Sequence[Exchange], room: int) -> float:
    """Return the share to fill of the room that is left beside what is never cut."""
    if _is_chat(found):
        return _CHAT_FILL
    tokens = sum(len(turn.text) for each in found for turn in each.turns) / CHARS_A_TOKEN
    step = tokens / max(sum(each.role == "assistant" for each in found), 1)
    share = step / max(room, 1)
    return 1 - max(min(max(_STEPS_AHEAD * share, _LEAST_FREE), _MOST_FREE), min(_FEWEST_STEPS * share, _UTMOST_FREE))


def compact(found: Sequence[Exchange], least: Compaction, spare: int, counter: TokenCounter) -> Compaction:
    """Add about `spare` tokens to the `least` that can be kept: the goal, the latest exchanges, the user's words."""
    explained = spare >= _FEWEST_FOR_EXCERPTS
    spare -= counter.message(_BEGINS) + counter.count(_ENDS) if explained else 0
    whole, earlier = set(least.whole), [each for each in found if each.seq < least.tail]
    for each in _goal(earlier):
        if each.seq not in whole and (cost := size(each.messages, counter)) <= spare * _USER_SHARE:
            whole.add(each.seq)
            spare -= cost
    share = _CHAT_TAIL_SHARE if _is_chat(found) else _TAIL_SHARE
    allowed, tail = spare * share if explained else spare, least.tail
    while earlier and (cost := 0 if earlier[-1].seq in whole else size(earlier[-1].messages, counter)) <= allowed:
        allowed, spare, tail = allowed - cost, spare - cost, earlier.pop().seq
    for each, cost in _instructions([each for each in earlier if each.seq not in whole], spare, counter):
        whole.add(each.seq)
        spare -= cost
    kept = replace(least, tail=tail, whole=sorted(seq for seq in whole if seq < tail), explained=explained)
    return _with_excerpts(found, kept, spare, counter) if explained else kept


def _goal(earlier: Sequence[Exchange]) -> list[Exchange]:
    """Return what the user said before the work began, up to the first answer to something of substance."""
    asked: list[Exchange] = []
    for each in earlier:
        if each.role == "user":
            asked.append(each)
        elif not all(is_pleasantry(said.turns[0].text) for said in asked):
            break
    return asked[:_OPENING_TURNS]


def _instructions(earlier: Sequence[Exchange], spare: int, counter: TokenCounter) -> Iterator[tuple[Exchange, int]]:
    """Yield the user's messages that stay whole, with their sizes: short before long, and the latest first."""
    said = [(each, size(each.messages, counter)) for each in reversed(earlier) if each.turns[0].from_user]
    left, for_long = spare * _USER_SHARE, spare * _LONG_SHARE
    for each, cost in sorted(said, key=lambda pair: pair[1] > _INSTRUCTION_TOKENS):
        long = cost > _INSTRUCTION_TOKENS
        if cost <= (min(left, for_long) if long else left):
            left, for_long = left - cost, for_long - cost * long
            yield each, cost


def _with_excerpts(found: Sequence[Exchange], kept: Compaction, spare: int, counter: TokenCounter) -> Compaction:
    whole = set(kept.whole)
    cut = [(each, list(steps_of(each))) for each in found if each.seq < kept.tail and each.seq not in whole]
    latest = [step for each in found if each.seq >= kept.tail for step in steps_of(each)]
    shown = [text_of(body) for each in found if each.seq in whole for body in each.messages]
    shown += [part for step in latest for part in (step.heading, *(text.text for text in step.texts))]
    spare -= min(counter.message(frame("earlier_work", "")) * len(whole) // 2, spare // 4)
    spans = choose([step for _, steps in cut for step in steps], latest, "\n".join(shown), spare, counter)
    quoted = [turn.seq for each, steps in cut if any(step.key in spans for step in steps) for turn in each.turns]
    return replace(kept, quoted=sorted(quoted), spans=spans)


def shortened(earlier: Sequence[Exchange], kept: Compaction, recalled: Mapping[int, list[Body]]) -> list[Body]:
    """Write what stands for the exchanges before the tail. Only the user's own words are outside a frame."""
    messages: list[Body] = [_BEGINS] if kept.explained else []
    whole, lines = set(kept.whole), list[str]()
    for each in earlier:
        if each.seq not in whole:
            lines += [written(step, kept.spans) for step in steps_of(each) if step.key in kept.spans]
            continue
        messages += [frame("earlier_work", "\n".join(lines))] if lines else []
        messages += [*recalled.get(each.seq, ()), *(body for body in each.messages if body["role"] == "user")]
        lines = []
    return messages + ([frame("earlier_work", "\n".join([*lines, _ENDS]))] if kept.explained else [])
