"""Summaries by quotation."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from longthread.language.sentences import sentences, without_code
from longthread.language.terms import terms
from longthread.language.tokens import TokenCounter
from longthread.language.traits import Trait, traits
from longthread.records.summaries import Excerpt

_SENTENCE_TOKENS = 70
_READ_CHARS = {"user": 2000, "assistant": 600}  # how much of a message is read; other roles are data, not talk
_DECISION = re.compile(
    r"\b(?:goal|aim|plan|decid|agree|chose|must|deadline|conclu|fixed|solved|root cause|need to|want to)"
    r"|目标|决定|计划|打算|必须|截止|结论|解决|原因",
    re.IGNORECASE,
)
_QUOTED_LINE = re.compile(r"\d{4}-\d\d-\d\d ([^\n]{1,80}?): (.+)")


@dataclass(frozen=True)
class _Line:
    text: str
    terms: frozenset[str]
    weight: float


def extract(excerpts: Sequence[Excerpt], max_tokens: int, counter: TokenCounter) -> str:
    """Dated quotations that between them cover the stretch's recurring terms, in their original order."""
    lines = [line for excerpt in excerpts for line in _lines(excerpt, counter) if line.terms]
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


def _lines(excerpt: Excerpt, counter: TokenCounter) -> Iterator[_Line]:
    if excerpt.role == "summary":
        for line in excerpt.text.split("\n"):
            if quotation := _QUOTED_LINE.fullmatch(line):
                yield _line(line, quotation[2], 1.0 if quotation[1] == "assistant" else 2.0)
            else:
                yield from (_line(sentence, sentence, 2.0) for sentence in sentences(line))
        return
    reach = _READ_CHARS.get(excerpt.role, 0)
    found = sentences(without_code(excerpt.text[:reach]))
    for sentence in found[:-1] if len(excerpt.text) > reach and len(found) > 1 else found:
        short = counter.head(sentence, _SENTENCE_TOKENS)
        label = f"{excerpt.created_at:%Y-%m-%d} {excerpt.speaker}"
        weight = 1.0 if excerpt.speaker == "assistant" else 2.0
        yield _line(f"{label}: {short}{'…' if short != sentence else ''}", short, weight)


def _line(text: str, sentence: str, weight: float) -> _Line:
    marks = traits(sentence)
    weight *= 1.5 if _DECISION.search(sentence) else 1.0
    weight *= 1.2 if marks & Trait.FIRST_PERSON else 1.0
    weight *= 0.6 if marks & Trait.ENDS_ASKING else 1.0
    return _Line(text, frozenset(terms(sentence)), weight)
