"""Cuts what a user typed into the clauses that are judged, remembered and retired one by one."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from longthread.language.facts.own_words import own_sentences

_MOST_CLAUSES = 100

_LABEL = re.compile(r"[^:：]{1,120}?(?:：|:(?=\s|$))")
_QUESTION = re.compile(
    r"""(?:,|\s[-–]|—)\s*(?:(?:so|and|but)\s)?
        (?=(?:can|could|would|will|do|does|is|are|should|am)\s(?:you|i|we|there|it)\b
        | (?:how|what|any)\b(?:[^,]*\?|'s|\s(?:can|do|should|are|is)\b))
    | [，,]\s*(?=[\u4e00-\u9fff][^，,]{4,}[？?吗]$)""",
    re.VERBOSE | re.IGNORECASE,
)
_AND = re.compile(r"(?:,? and|;) (?=(?:i|my|we|please)\b)|[，,；]\s*(?=我)", re.IGNORECASE)
# A clause is not cut from words that it depends on: a condition or a report before it, or what its pronouns mean.
_GOVERNS = re.compile(
    r"\b(?:if|when(?:ever)?|sa(?:id|ys)|told|wish|used to)\b|如果|假|要是|说|时候|以前|之前|原来", re.I
)
_HAS_VERB = re.compile(r"\b(?:i|we|is|are|was|has|have)\b|'s\b", re.IGNORECASE)  # unlike "Tom" in "Tom and I"
_POINTS_BACK = re.compile(r"\b(?:it|its|them|that|this|those|her|him|there|one)\b|[它他她这那]", re.IGNORECASE)


class Clause(NamedTuple):
    start: int
    end: int
    plain: str
    """Its words, with quotations blanked."""


def clauses(text: str) -> list[Clause]:
    """In order, and without overlaps."""
    found = (
        Clause(offset + start, offset + end, sentence[start:end])
        for offset, sentence in own_sentences(text)
        for start, end in _spans(sentence)
        if any(map(str.isalpha, sentence[start:end]))
    )
    return list(islice(found, _MOST_CLAUSES))


def _spans(sentence: str) -> Iterator[tuple[int, int]]:
    """A label with its colon, each clause that stands alone, and a closing question."""
    start = 0
    if (label := _LABEL.match(sentence)) and not _opens_a_list(label[0], sentence[label.end() :]):
        yield 0, label.end()
        start = len(sentence) - len(sentence[label.end() :].lstrip())
    question = _QUESTION.search(sentence, start)
    end = question.start() if question else len(sentence)
    for joint in _AND.finditer(sentence, start, end):
        depends = _GOVERNS.search(sentence, 0, joint.start()) or _POINTS_BACK.search(sentence, joint.end(), end)
        if not depends and (joint[0] != " and " or _HAS_VERB.search(sentence, start, joint.start())):
            yield start, joint.start()
            start = joint.end()
    yield start, len(sentence[:end].rstrip())
    if question:
        yield question.end(), len(sentence)


def _opens_a_list(label: str, rest: str) -> bool:
    """As in "I have two cats: Miso and Tofu"."""
    return bool(rest and re.match(r"(?:I|My|We)\b|我", label) and not re.search(r"\b(?:I|[Mm]y)\b|我", rest))
