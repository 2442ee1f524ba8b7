"""Compacted exchanges as text: what can be quoted of each, which of that a run is likely to need, and its layout.

A run comes back to what it handled lately: the names that it used, and the text around them. Each line and each name
is worth something once, so a file that was read five times is kept once, as it was last seen. The constants were set
on real coding sessions, of which docs/performance.md gives the figures. No I/O.
"""

import heapq
import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from longthread.chat.prompt.exchanges import Exchange
from longthread.language.frames import quoted, without_frames
from longthread.language.tokens import TokenCounter
from longthread.records.base import require_json, storable, to_json
from longthread.records.messages import StoredMessage, call_arguments, calls_of, text_of
from longthread.records.native import without

Span = tuple[int, int]
Spans = Mapping[str, Sequence[Span]]
"""By a text's key, the stretches of it that are quoted. By a step's key, nothing: the step is named."""

GAP = "[…]"

_SHORT_VALUE, _LONGEST_HEADING, _START_CHARS = 200, 400, 120
_LONGEST_TEXT = 200_000
_DEEPEST = 4
_SHORTEST_BLOCK, _LONGEST_BLOCK = 160, 480
_LINE = re.compile(rf"[^\n]{{0,{_LONGEST_BLOCK}}}(?:\n|$)|[^\n]{{1,{_LONGEST_BLOCK}}}[ 。]|[^\n]{{1,{_LONGEST_BLOCK}}}")
_LINE_NUMBER = re.compile(r"^\s*(?:\d+[→:|\t-]|[-+](?![-+]))")
_WORD = re.compile(r"\w+(?:[./-]\w+)*")
_JOINT = re.compile(r"[./-]")
_NAME_LIKE = re.compile(r"[_./\d-]|[a-z][A-Z]")
_BY_AUTHOR = {"call": 1.0, "user": 1.0, "answer": 0.3, "assistant": 0.3}
_BY_OTHERS = 0.5
_NAME_WORTH = 20.0
"""It is counted in tokens of text."""
_ONLY_SEEN = 0.15  # of a use, for a name that was merely in a result
_REPLACED = 0.2
_OLD = re.compile(r"[(.]old", re.IGNORECASE)  # the argument of an edit that holds what is no longer there
_FOCUS = 3.0
"""How much more a text is worth for sharing its names with the work in hand."""
_OUTLINE = 3.0
"""This is the weight of what tells how the work stands: which calls were made, and how each answer began."""
_GAP_TOKENS = 4
CHARS_A_TOKEN = 4


@dataclass(frozen=True)
class Text:
    """What someone said, a long argument of a call, or a result."""

    key: str
    label: str
    text: str
    role: str
    """A message's, or `call` for an argument, or `answer` for the words with which the assistant ended a turn."""
    always: Sequence[Span] = ()
    """These come whenever the step does. A call without the two ends of its result would read as if it had worked."""


@dataclass(frozen=True)
class Step:
    """A call with its result, or something said."""

    key: str
    heading: str
    texts: list[Text]


def steps_of(exchange: Exchange) -> Iterator[Step]:
    first, *results = exchange.turns
    said = _said(first)
    # "Now the tests:" says nothing that its call does not, and misleads where the call is left out.
    if said and not (results and len(said) < _SHORTEST_BLOCK):
        label = f"{first.role}:" if first.speaker == first.role else f"{first.role}: ({first.speaker})"
        role = "answer" if first.role == "assistant" and not results else first.role
        yield Step(f"{first.seq}", "", [Text(f"{first.seq}.said", label, said, role)])
    for number, (call_id, target) in enumerate(calls_of(first.body)):
        key = f"{first.seq}.{number}"
        short, long = _arguments(storable(call_arguments(target)))
        texts = [
            Text(f"{key}.{at}", f"({name})", text, "call", [] if short or at else [_start(text)])
            for at, (name, text) in enumerate(long)
        ]
        if result := next((turn for turn in results if turn.body.get("tool_call_id") == call_id), None):
            results.remove(result)
            said = _said(result) or "(empty)"
            texts.append(Text(f"{result.seq}.said", "tool:", said, "tool", [_start(said), *_verdict(said)]))
        name = " ".join(storable(str(target.get("name"))).split())[:_SHORT_VALUE]
        yield Step(key, f"assistant: called {name}({', '.join(short)})", texts)


def blocks_of(text: str) -> Iterator[Span]:
    """Yield runs of whole lines that can be read alone. They end at a blank line where there is one."""
    start = 0
    for line in _LINE.finditer(text):
        if line.end() - start > _LONGEST_BLOCK and line.start() > start:
            yield start, line.start()
            start = line.start()
        if line.end() - start >= _SHORTEST_BLOCK and len(bare(line[0])) <= 2:
            yield start, line.end()
            start = line.end()
    if start < len(text):
        yield start, len(text)


def outline_of(text: str) -> Iterator[Span]:
    """Yield the lines that open something at the two outer levels, such as a class and its methods."""
    lines = [(line.span(), _LINE_NUMBER.sub("", line[0], 1)) for line in _LINE.finditer(text)]
    depths = [(span, len(line) - len(line.lstrip())) for span, line in lines if line.strip()]
    outer = sorted({depth for _, depth in depths})[:2]
    return (span for (span, depth), (_, below) in pairwise(depths) if depth in outer and below > depth)


def bare(line: str) -> str:
    """Return a line without what a listing or a diff puts before it."""
    return _LINE_NUMBER.sub("", line, 1).strip()


def written(step: Step, spans: Spans) -> str:
    lines = [step.heading] if step.heading else []
    for text in step.texts:
        if kept := sorted([*spans.get(text.key, ()), *text.always]):
            shown = quoted("\n" + _with_gaps(text.text, kept))
            lines.append(text.label + (shown if "\n" in shown[1:] else f" {shown[1:]}"))
        elif text.role == "call":
            lines.append(f"{text.label} {GAP}")
    return "\n".join(lines)


def _with_gaps(text: str, spans: Sequence[Span]) -> str:
    shown, at = "", 0
    for start, end in spans:
        if start > at:
            shown = (shown.rstrip("\n") + "\n" if shown else "") + f"{GAP}\n"
        shown += text[max(start, at) : end]
        at = max(at, end)
    shown = shown.rstrip()
    return shown + (f"{chr(10) if chr(10) in shown else ' '}{GAP}" if at < len(text) else "")


def _said(turn: StoredMessage) -> str:
    text = text_of(without(turn.body, "tool_calls", "function_call"))
    return without_frames(text[:_LONGEST_TEXT]).strip("\n").rstrip() + (GAP if len(text) > _LONGEST_TEXT else "")


def _start(text: str) -> Span:
    """Find the first line that says something."""
    if len(text) <= _START_CHARS:
        return 0, len(text)
    start = text[:_START_CHARS]
    return 0, start.find("\n", _START_CHARS // 8) + 1 or start.rfind(" ") + 1 or _START_CHARS


def _verdict(result: str) -> list[Span]:
    """Find the last line, where a test run or a build says how it went. That of a listing says nothing."""
    line = result.rpartition("\n")[2]
    says = len(line) <= _START_CHARS and bare(line) == line and sum(word.isalpha() for word in line.split()) > 1
    return [(len(result) - len(line), len(result))] if says else []


def _arguments(arguments: str) -> tuple[list[str], list[tuple[str, str]]]:
    """Return the short ones as `name=value`, and the long ones as the text that they hold, without JSON's escapes."""
    try:
        given = require_json(json.loads(arguments))
    except (ValueError, RecursionError):
        given = arguments
    short: list[str] = []
    long = []
    for name, value in _leaves(given if isinstance(given, dict) else {"input": given}, "", 0):
        name = " ".join(storable(name).split())[:_SHORT_VALUE]
        text = storable(value) if isinstance(value, str) else _listed(value)
        brief = len(text) <= _SHORT_VALUE and text.splitlines() in ([], [text])
        if brief and sum(map(len, short)) + len(text) <= _LONGEST_HEADING:
            short.append(f'{name}="{text}"' if isinstance(value, str) else f"{name}={text}")
        else:
            long.append((name, text[:_LONGEST_TEXT].strip("\n").rstrip()))
    return short, long


def _leaves(value: Any, name: str, depth: int) -> Iterator[tuple[str, Any]]:
    """A structure is taken apart only to reach texts of several lines."""
    if isinstance(value, dict | list) and (not depth or (depth < _DEEPEST and "\\n" in to_json(value))):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(each, f"{name}.{key}" if name else str(key), depth + 1)
    else:
        yield name, value


def _listed(value: Any) -> str:
    whole = to_json(value)
    return "\n".join(map(to_json, value)) if isinstance(value, list) and len(whole) > _SHORT_VALUE else whole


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
    """Pick spans of `steps` that fit in about `room`. `latest` follow them, and `shown` is all that is kept whole."""
    freshness = _freshness([*steps, *latest], room)
    names = _name_worths([*steps, *latest], freshness)
    focus = _focus([*steps, *latest], freshness)
    blocks = _blocks(steps, freshness, focus, counter)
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


def _freshness(steps: Sequence[Step], room: int) -> list[float]:
    """Rate each step from 1 down. It is a half once as much text as the room holds has come after it."""
    freshness, chars = [], 0
    for step in reversed(steps):
        freshness.append(1 / (1 + chars / CHARS_A_TOKEN / max(room, 1)))
        chars += len(step.heading) + sum(len(text.text) for text in step.texts)
    return freshness[::-1]


def _names(text: str) -> set[str]:
    """Find paths, identifiers, versions and the like, whole and in their parts."""
    words = set(_WORD.findall(text))
    words.update(part for word in list(words) for part in _JOINT.split(word))
    return {word for word in words if len(word) > 3 and _NAME_LIKE.search(word) and not word.isdigit()}


def _own_names(step: Step) -> set[str]:
    """Return the names that the agent or the user wrote, rather than merely saw."""
    return _names("\n".join([step.heading, *(text.text for text in step.texts if text.role in _BY_AUTHOR)]))


def _name_worths(steps: Sequence[Step], freshness: Sequence[float]) -> dict[str, float]:
    met: dict[str, float] = {}
    for step, fresh in zip(steps, freshness, strict=True):
        own = _own_names(step)
        for name in own.union(*(_names(text.text) for text in step.texts)):
            met[name] = met.get(name, 0) + fresh * (1 if name in own else _ONLY_SEEN)
    return {name: _NAME_WORTH * math.log1p(times) for name, times in met.items()}


def _focus(steps: Sequence[Step], freshness: Sequence[float]) -> dict[str, float]:
    """Rate from 0 to 1 how much a name marks the work in hand. One that is in every step marks nothing."""
    own = [_own_names(step) for step in steps]
    spread = Counter(name for names in own for name in names)
    last = {name: fresh for names, fresh in zip(own, freshness, strict=True) for name in names}
    return {name: fresh**2 * (1 - spread[name] / len(steps)) ** 4 for name, fresh in last.items()}


def _blocks(
    steps: Sequence[Step], freshness: Sequence[float], focus: dict[str, float], counter: TokenCounter
) -> list[_Block]:
    def nearness(names: Iterable[str]) -> float:
        return sum(heapq.nlargest(3, (focus.get(name, 0.0) for name in names))) / 3

    blocks = []
    for at, step in enumerate(steps):
        heading = written(step, {})
        subject = nearness(_names(step.heading))
        lines = _line_worths(step.heading, freshness[at] * _OUTLINE)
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
                lines = _line_worths(said, freshness[at] * (max(weight, _OUTLINE) if opens or closes else weight))
                blocks.append(_Block(at, text, (start, end), counter.count(said) + _GAP_TOKENS, lines, names))
    return blocks


def _line_worths(text: str, each_token: float) -> dict[str, float]:
    return {line: each_token * len(line.encode()) / CHARS_A_TOKEN for line in map(bare, text.splitlines()) if line}
