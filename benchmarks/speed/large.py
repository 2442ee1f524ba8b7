"""Large stores, built through the library without paying for ten million tokens of embedding on every run."""

import itertools
import random
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta

import numpy as np

from longthread import Longthread
from longthread.evals.cases import Case, Line
from longthread.language.tokens import token_counter
from longthread.models.embedding import Embedder, Vectors, unit

_LONG_WORD = re.compile("[a-z]{7,}")


class StandInEmbedder:
    """Real vectors (cached) until `generated` is set. After that, each is a blend of two real ones seen before."""

    def __init__(self, real: Embedder) -> None:
        self.name = real.name
        self.generated = False
        self._real = real
        self._seen: list[Vectors] = []
        self._random = random.Random(0)

    def embed(self, texts: Sequence[str], *, query: bool = False) -> Vectors:
        if self.generated and not query:
            return unit(np.stack([np.add(*self._random.sample(self._seen, 2)) for _ in texts]))
        vectors = self._real.embed(texts, query=query)
        self._seen.extend(vectors)
        return vectors


def tokens_of(lines: Sequence[Line]) -> int:
    return sum(token_counter().count(line.text) for line in lines)


def generated(cases: Sequence[Case]) -> Iterator[Case]:
    """The same histories without end, a year earlier each round, with a tenth of their long words exchanged."""
    source = random.Random(0)
    words = sorted({word for line in cases[0].lines for word in _LONG_WORD.findall(line.text)})

    def varied(text: str) -> str:
        return _LONG_WORD.sub(lambda word: source.choice(words) if source.random() < 0.1 else word[0], text)

    for number in itertools.count(1):
        for case in cases:
            earlier = timedelta(days=365 * number)
            lines = (replace(line, text=varied(line.text), created_at=line.created_at - earlier) for line in case.lines)
            yield Case(f"{case.name}-{number}", tuple(lines))


def add(memory: Longthread, user: str, case: Case) -> float:
    """Store a history in sessions of its own and finish its background work. Returns the seconds taken."""
    started = time.perf_counter()
    for session, lines in itertools.groupby(case.lines, lambda line: line.session):
        memory.add(user, f"{case.name}-{session}", [line.message() for line in lines], background=True)
    assert not memory.wait(user).failed
    return time.perf_counter() - started
