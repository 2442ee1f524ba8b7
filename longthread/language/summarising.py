"""Summaries by quotation."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from longthread.language.prose import Trait, prose, traits
from longthread.language.terms import terms
from longthread.language.tokens import TokenCounter
from longthread.records.summaries import Excerpt

FindChanges = Callable[[Sequence[str]], Iterable[tuple[int, int]]]
"""Gives the positions of each sentence that a later one makes untrue, and of that later one."""

_SENTENCE_TOKENS = 70
_READ_CHARS = {"user": 2000, "assistant": 600}  # how much of a message is read; other roles are data, not talk
_DECISION = re.compile(
    r"\b(?:goal|aim|plan|decid|agree|chose|must|deadline|conclu|fixed|solved|root cause|need to|want to"
    r"|actually|instead|changed? my mind|switch)|改[成为到用]|换[成到]|目标|决定|计划|打算|必须|截止|结论|解决|原因",
    re.IGNORECASE,
)
_NARRATION = re.compile(r"^(?:\w+[,!]? )?(?:let me|I'll|I need to)\b|^让我|[:：]$", re.IGNORECASE)
"""Announces a next step or a listing, and settles nothing."""
_ITEM = re.compile(r"[-*#]")  # a heading or a point of a list says little without the rest
_QUOTED_LINE = re.compile(r"\d{4}-\d\d-\d\d ([^\n]{1,80}?): (.+)")


@dataclass(frozen=True)
class _Said:
    label: str
    speaker: str
    sentence: str


@dataclass(frozen=True)
class _Line:
    text: str
    terms: frozenset[str]
    weight: float


def extract(excerpts: Sequence[Excerpt], max_tokens: int, counter: TokenCounter, find_changes: FindChanges) -> str:
    """Dated quotations that between them cover the stretch's recurring terms, in their original order."""
    lines = [line for line in _lines(excerpts, counter, find_changes) if line.terms]
    worth = {term: math.log(1 + n) for term, n in Counter(term for line in lines for term in line.terms).items()}

    def gain(at: int) -> float:
        line = lines[at]
        return line.weight * math.fsum(worth[term] for term in line.terms) / math.sqrt(len(line.terms) + 8)

    chosen: list[int] = []
    waiting = sorted(range(len(lines)), key=gain, reverse=True)[:60]
    while waiting and max_tokens > 12:
        waiting.remove(best := max(waiting, key=gain))
        cost = counter.count(lines[best].text) + 1
        if cost <= max_tokens and gain(best) > 0:
            chosen.append(best)
            max_tokens -= cost
            worth.update(dict.fromkeys(lines[best].terms, 0.0))
    return "\n".join(lines[at].text for at in sorted(chosen))


def _lines(excerpts: Sequence[Excerpt], counter: TokenCounter, find_changes: FindChanges) -> Iterator[_Line]:
    said = [each for excerpt in excerpts for each in _said(excerpt)]
    changes = dict(find_changes([each.sentence for each in said]))
    stale: set[str] = set()  # the terms of a changed statement, which the reply to it tends to repeat
    for at, each in enumerate(said):
        if at in changes:
            stale = set(terms(each.sentence)) - set(terms(said[changes[at]].sentence))
            continue
        if each.speaker != "assistant":
            stale = set()
        short = counter.head(each.sentence, _SENTENCE_TOKENS)
        weight = _weight(short) * (1.0 if each.speaker == "assistant" else 2.0) * (0.6 if _ITEM.match(short) else 1.0)
        # A correction is short and shares its words with what it corrects, so it would seldom be chosen otherwise.
        weight *= 2.5 if at in changes.values() else 1.0
        if stale.isdisjoint(words := frozenset(terms(short))):
            yield _Line(f"{each.label}{short}{'…' if short != each.sentence else ''}", words, weight)


def _said(excerpt: Excerpt) -> Iterator[_Said]:
    if excerpt.role == "summary":
        for line in excerpt.text.split("\n"):
            if quotation := _QUOTED_LINE.fullmatch(line):
                if any(prose(quotation[2])):  # A summary made by an earlier release may quote tool calls.
                    yield _Said(line[: quotation.start(2)], quotation[1], quotation[2])
            else:
                yield from (_Said("", "", sentence) for sentence in prose(line))
        return
    reach = _READ_CHARS.get(excerpt.role, 0)
    found = list(prose(excerpt.text[:reach]))
    for sentence in found[:-1] if len(excerpt.text) > reach and len(found) > 1 else found:
        yield _Said(f"{excerpt.created_at:%Y-%m-%d} {excerpt.speaker}: ", excerpt.speaker, sentence)


def _weight(sentence: str) -> float:
    marks = traits(sentence)
    weight = 0.3 if _NARRATION.search(sentence) else 1.5 if _DECISION.search(sentence) else 1.0
    weight *= 1.2 if marks & Trait.FIRST_PERSON else 1.0
    return weight * (0.6 if marks & Trait.ENDS_ASKING else 1.0)
