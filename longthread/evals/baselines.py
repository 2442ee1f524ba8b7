"""Plain retrieval to measure against: the same chunks, analyser and vectors, and the whole budget spent on text."""

import bisect
import functools
import math
from collections import Counter, defaultdict
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from longthread.evals.cases import Case
from longthread.evals.results import Baseline
from longthread.language.sentences import chunk_spans
from longthread.language.terms import terms
from longthread.language.tokens import MESSAGE_TOKENS, TokenCounter
from longthread.models.embedding import Embedder, Vectors
from longthread.records.base import storable

Ranking = NDArray[np.intp]

# The textbook constants of BM25 and of reciprocal rank fusion.
_K1, _B, _FUSION_OFFSET = 1.2, 0.75, 60


class _Chunk(NamedTuple):
    line: int
    text: str
    indexed: str
    """This is what the product embeds for this span, so that its cached vector is found."""
    tokens: int


class Baselines:
    """The four baselines over one history."""

    def __init__(self, case: Case, embedder: Embedder, counter: TokenCounter) -> None:
        self._embedder = embedder
        self._counter = counter
        self._chunks = []
        for number, line in enumerate(case.lines):
            text, speaker = storable(line.text), storable(f"{line.name}: ") if line.name else ""
            for piece in (text[start:end] for start, end in chunk_spans(text)):
                if piece.strip():
                    self._chunks.append(_Chunk(number, piece, speaker + piece.strip(), counter.count(piece)))

    def rank(self, name: Baseline, query: str, seen: float = math.inf) -> Ranking:
        """Return chunk numbers, best first, from the first `seen` messages."""
        count = bisect.bisect_left(self._chunks, seen, key=lambda chunk: chunk.line)
        if name == "recent" or not count:
            return np.arange(count)[::-1]
        if name == "bm25":
            scores = self._bm25(query)[:count]
            return _best_first(scores)[: np.count_nonzero(scores)]
        if name == "dense":
            return _best_first(self._vectors[:count] @ self._embedder.embed([query], query=True)[0])
        fused = np.zeros(count)
        for ranking in (self.rank("bm25", query, seen), self.rank("dense", query, seen)):
            fused[ranking] += 1 / (_FUSION_OFFSET + 1 + np.arange(len(ranking)))
        return _best_first(fused)

    def context(self, ranking: Ranking, query: str, budget: int) -> list[dict[str, Any]]:
        """Return the best chunks up to the first that does not fit, in history order, and then the query."""
        asked = {"role": "user", "content": query}
        room = budget - self._counter.messages([asked]) - MESSAGE_TOKENS
        costs = np.cumsum([self._chunks[number].tokens + 1 for number in ranking[: max(room, 0)]])
        # Joined text can cost more than its parts, so the result is counted.
        for count in range(int(np.searchsorted(costs, room, side="right")), 0, -1):
            text = "\n".join(self._chunks[number].text for number in sorted(ranking[:count]))
            if self._counter.messages(messages := [{"role": "user", "content": text}, asked]) <= budget:
                return messages
        return [asked]

    def _bm25(self, query: str) -> NDArray[np.float64]:
        scores = np.zeros(len(self._chunks))
        for term in dict.fromkeys(terms(query)):
            if postings := self._postings.get(term):
                rarity = math.log(1 + (len(scores) - len(postings) + 0.5) / (len(postings) + 0.5))
                scores[list(postings)] += rarity * np.fromiter(postings.values(), float)
        return scores

    @functools.cached_property
    def _postings(self) -> dict[str, dict[int, float]]:
        """Each term has its saturated frequency in each chunk that has it."""
        counts = [Counter(terms(chunk.indexed)) for chunk in self._chunks]
        typical = max(sum(count.total() for count in counts) / len(counts), 1)
        postings: dict[str, dict[int, float]] = defaultdict(dict)
        for number, count in enumerate(counts):
            damping = _K1 * (1 - _B + _B * count.total() / typical)
            for term, times in count.items():
                postings[term][number] = times * (_K1 + 1) / (times + damping)
        return postings

    @functools.cached_property
    def _vectors(self) -> Vectors:
        return self._embedder.embed([chunk.indexed for chunk in self._chunks])


def _best_first(scores: NDArray[Any]) -> Ranking:
    return np.argsort(-scores, kind="stable")
