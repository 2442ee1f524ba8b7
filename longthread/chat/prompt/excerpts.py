"""Compacted exchanges as text: what can be quoted of each, and how the quotations are laid out. No I/O."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from longthread.chat.prompt.exchanges import Exchange
from longthread.language.frames import quoted, without_frames
from longthread.records.base import require_json, storable, to_json
from longthread.records.messages import StoredMessage, call_arguments, text_of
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


@dataclass(frozen=True)
class Text:
    """What someone said, a long argument of a call, or a result."""

    key: str
    label: str
    text: str
    role: str
    """A message's, or `call` for an argument, or `answer` for the words with which the assistant ended a turn."""
    always: Sequence[Span] = ()
    """Come whenever the step does. A call without the two ends of its result would read as if it had worked."""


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
    calls = [(call["id"], call.get("function") or call["custom"]) for call in first.body.get("tool_calls") or ()]
    if isinstance(first.body.get("function_call"), dict):
        calls.append((None, first.body["function_call"]))
    for number, (call_id, target) in enumerate(calls):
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
    """Runs of whole lines that can be read alone. They end at a blank line where there is one."""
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
    """The lines that open something at the two outer levels, such as a class and its methods."""
    lines = [(line.span(), _LINE_NUMBER.sub("", line[0], 1)) for line in _LINE.finditer(text)]
    depths = [(span, len(line) - len(line.lstrip())) for span, line in lines if line.strip()]
    outer = sorted({depth for _, depth in depths})[:2]
    return (span for (span, depth), (_, below) in pairwise(depths) if depth in outer and below > depth)


def bare(line: str) -> str:
    """A line without what a listing or a diff puts before it."""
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
    """The first line that says something."""
    if len(text) <= _START_CHARS:
        return 0, len(text)
    start = text[:_START_CHARS]
    return 0, start.find("\n", _START_CHARS // 8) + 1 or start.rfind(" ") + 1 or _START_CHARS


def _verdict(result: str) -> list[Span]:
    """The last line, where a test run or a build says how it went. That of a listing says nothing."""
    line = result.rpartition("\n")[2]
    says = len(line) <= _START_CHARS and bare(line) == line and sum(word.isalpha() for word in line.split()) > 1
    return [(len(result) - len(line), len(result))] if says else []


def _arguments(arguments: str) -> tuple[list[str], list[tuple[str, str]]]:
    """The short ones as `name=value`, and the long ones as the text that they hold, without JSON's escapes."""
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
