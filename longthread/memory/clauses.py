"""Cuts what a user typed into the clauses that are judged, remembered and retired one by one."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from longthread.memory.grammar import has, opens, pattern
from longthread.memory.own_words import own_sentences

_MOST_CLAUSES = 100


class Clause(NamedTuple):
    start: int
    end: int
    plain: str
    """Its words, with quotations blanked."""


def clauses(text: str) -> list[Clause]:
    """The clauses of the writer's own sentences, in order and without overlaps."""
    found = (
        Clause(offset + start, offset + end, sentence[start:end])
        for offset, sentence in own_sentences(text)
        for start, end in _spans(sentence)
        if any(map(str.isalpha, sentence[start:end]))
    )
    return list(islice(found, _MOST_CLAUSES))


def _spans(sentence: str) -> Iterator[tuple[int, int]]:
    """A clause is not cut from words that it depends on: a condition or a report before it, or what "it" means."""
    start = 0
    if label := pattern("label", sentence).match(sentence):
        yield 0, len(label[0].rstrip())
        start = label.end()
    for joint in pattern("joint", sentence).finditer(sentence, start):
        before, after = sentence[start : joint.start()], sentence[joint.end() :]
        if not opens("depends", after) and (opens("asks", after) or not has("governs", before)):
            yield start, start + len(before.rstrip())
            start = joint.end()
    yield start, len(sentence)
