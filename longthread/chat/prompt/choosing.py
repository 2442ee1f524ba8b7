"""Choose the excerpts that a run is still likely to need. No I/O.

A run comes back to what it handled lately: the names that it used, and the text around them. Each line and each name
is worth something once, so a file that was read five times is kept once, as it was last seen.
docs/proxy.md gives what this keeps of real coding sessions, on which the constants were set.
"""

import heapq
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from longthread.chat.prompt.excerpts import Span, Step, Text, bare, blocks_of, outline_of, written
from longthread.language.tokens import TokenCounter

_WORD = re.compile(r"\w+(?:[./-]\w+)*")
_JOINT = re.compile(r"[./-]")
_NAME_LIKE = re.compile(r"[_./\d-]|[a-z][A-Z]")
_BY_AUTHOR = {"call": 1.0, "user": 1.0, "answer": 0.3, "assistant": 0.3}
_BY_OTHERS = 0.5
_NAME_WORTH = 20.0
"""In tokens of text."""
_ONLY_SEEN = 0.15  # of a use, for a name that was merely in a result
_REPLACED = 0.2
_OLD = re.compile(r"[(.]old", re.IGNORECASE)  # the argument of an edit that holds what is no longer there
_FOCUS = 3.0
"""How much more a text is worth for sharing its names with the work in hand."""
_OUTLINE = 3.0
"""For what tells how the work stands: which calls were made, and how each answer began."""
_GAP_TOKENS = 4
_CHARS_A_TOKEN = 4


@dataclass(frozen=True)
class _Block:
    step: int
    text: Text | None
    """None for the step's heading."""
    span: Span
    tokens: int
    lines: dict[str, float]
    names: set[str]


def choose(
    steps: Sequence[Step], latest: Sequence[Step], shown: str, room: int, counter: TokenCounter
) -> dict[str, list[Span]]:
    """Spans of `steps` that fit in about `room`. `latest` follow them, and `shown` is all that is kept whole."""
    ages = _ages([*steps, *latest], room)
    names = _name_worths([*steps, *latest], ages)
    focus = _focus([*steps, *latest], ages)
    blocks = _blocks(steps, ages, focus, counter)
    headings = {block.step: block for block in blocks if block.text is None}
    seen_lines, seen_names = set(map(bare, shown.splitlines())), _names(shown)
    chosen: dict[str, list[Span]] = {}

    def needed(block: _Block) -> list[_Block]:
        heading = headings[block.step]
        return [block] if block is heading or steps[block.step].key in chosen else [heading, block]

    def worth(block: _Block) -> float:
        parts = needed(block)
        total = sum(value for part in parts for line, value in part.lines.items() if line not in seen_lines)
        total += sum(names.get(name, 0) for name in set().union(*(part.names for part in parts)) - seen_names)
        return total / max(sum(part.tokens for part in parts), 1)

    of_step: dict[int, list[int]] = {}
    for at, block in enumerate(blocks):
        of_step.setdefault(block.step, []).append(at)
    # Taking one block can only lower another's worth, so each is weighed again only when it comes to the top.
    queue = [(-worth(block), -at) for at, block in enumerate(blocks)]
    heapq.heapify(queue)
    taken: set[int] = set()
    while queue and room > _GAP_TOKENS:
        block = blocks[at := -heapq.heappop(queue)[1]]
        opens = steps[block.step].key not in chosen
        cost = sum(part.tokens for part in needed(block))
        if at in taken or cost > room or not (opens or block.text) or (now := worth(block)) <= 0:
            continue
        if queue and -now > queue[0][0]:
            heapq.heappush(queue, (-now, -at))
            continue
        for part in needed(block):
            seen_lines.update(part.lines)
            seen_names.update(part.names)
        taken.add(at)
        room -= cost
        chosen.setdefault(steps[block.step].key, [])
        if block.text:
            chosen.setdefault(block.text.key, []).append(block.span)
        for other in of_step[block.step] if opens else ():  # their heading is paid for now
            heapq.heappush(queue, (-worth(blocks[other]), -other))
    return {key: sorted(spans) for key, spans in chosen.items()}


def _ages(steps: Sequence[Step], room: int) -> list[float]:
    """For each step, how much text came after it, in multiples of the room."""
    ages, chars = [], 0
    for step in reversed(steps):
        ages.append(chars / _CHARS_A_TOKEN / max(room, 1))
        chars += len(step.heading) + sum(len(text.text) for text in step.texts)
    return ages[::-1]


def _fresh(age: float) -> float:
    return 1 / (1 + age)


def _names(text: str) -> set[str]:
    """Paths, identifiers, versions and the like, whole and in their parts."""
    words = set(_WORD.findall(text))
    words.update(part for word in list(words) for part in _JOINT.split(word))
    return {word for word in words if len(word) > 3 and _NAME_LIKE.search(word) and not word.isdigit()}


def _own_names(step: Step) -> set[str]:
    """Those that the agent or the user wrote, rather than merely saw."""
    return _names("\n".join([step.heading, *(text.text for text in step.texts if text.role in _BY_AUTHOR)]))


def _name_worths(steps: Sequence[Step], ages: Sequence[float]) -> dict[str, float]:
    met: dict[str, float] = {}
    for step, age in zip(steps, ages, strict=True):
        own = _own_names(step)
        for name in own.union(*(_names(text.text) for text in step.texts)):
            met[name] = met.get(name, 0) + _fresh(age) * (1 if name in own else _ONLY_SEEN)
    return {name: _NAME_WORTH * math.log1p(times) for name, times in met.items()}


def _focus(steps: Sequence[Step], ages: Sequence[float]) -> dict[str, float]:
    """From 0 to 1, how much a name marks the work in hand. One that is in every step marks nothing."""
    own = [_own_names(step) for step in steps]
    spread = Counter(name for names in own for name in names)
    last = {name: age for names, age in zip(own, ages, strict=True) for name in names}
    return {name: _fresh(age) ** 2 * (1 - spread[name] / len(steps)) ** 4 for name, age in last.items()}


def _blocks(
    steps: Sequence[Step], ages: Sequence[float], focus: dict[str, float], counter: TokenCounter
) -> list[_Block]:
    def nearness(names: Iterable[str]) -> float:
        return sum(heapq.nlargest(3, (focus.get(name, 0.0) for name in names))) / 3

    blocks = []
    for at, step in enumerate(steps):
        heading = written(step, {})
        subject = nearness(_names(step.heading))
        lines = _line_worths(step.heading, _fresh(ages[at]) * _OUTLINE)
        blocks.append(_Block(at, None, (0, 0), counter.count(heading) + 1, lines, _names(heading)))
        for text in step.texts:
            outline = set(outline_of(text.text)) if text.role in ("tool", "call") else set()
            for start, end in sorted({*blocks_of(text.text), *outline}):
                if any(first <= start and end <= last for first, last in text.always):
                    continue
                names = _names(said := text.text[start:end])
                near = 1 + _FOCUS * (nearness(names) + subject) / 2
                weight = near * (_REPLACED if _OLD.search(text.label) else _BY_AUTHOR.get(text.role, _BY_OTHERS))
                opens = text.role in ("answer", "user") and start == 0
                closes = text.role == "user" and end == len(text.text)  # people ask before or after what they paste
                lines = _line_worths(said, _fresh(ages[at]) * (max(weight, _OUTLINE) if opens or closes else weight))
                blocks.append(_Block(at, text, (start, end), counter.count(said) + _GAP_TOKENS, lines, names))
    return blocks


def _line_worths(text: str, each_token: float) -> dict[str, float]:
    return {line: each_token * len(line.encode()) / _CHARS_A_TOKEN for line in map(bare, text.splitlines()) if line}
