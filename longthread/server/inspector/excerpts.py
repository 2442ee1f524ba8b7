"""Finds in a text the words of a query, and the sentence to open it at."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from longthread.errors import UnavailableError
from longthread.language.matching import Span, Wording, unescaped
from longthread.language.sentences import sentence_spans
from longthread.models.embedding import Embedder
from longthread.records.context import Passage
from longthread.records.inspection import Excerpt

_MOST_EMBEDDED, _SENTENCE_CHARS = 48, 300
_MEANING_WEIGHT = 2.0
_CALL = re.compile(r"^[\w.:-]+\([{\[\"]", re.M)


def readable(passage: Passage) -> str:
    """Programs often escape the JSON of calls and results. What people write stays as it is."""
    if passage.role in ("tool", "function"):
        return unescaped(passage.text)
    call = _CALL.search(passage.text) if passage.role == "assistant" else None
    return passage.text[: call.start()] + unescaped(passage.text[call.start() :]) if call else passage.text


def excerpts(texts: Sequence[str], query: str, embedder: Embedder | None = None) -> list[Excerpt]:
    """A rare word counts for more than a common one. In the first texts, a sentence's meaning counts too."""
    wording = Wording(query)
    sentences = [{span: wording.terms_in(text[slice(*span)]) for span in sentence_spans(text)} for text in texts]
    counts = Counter(term for each in sentences for found in each.values() for term in found)
    weights = {term: count**-0.5 for term, count in counts.items()}
    total = sum(weights.values())
    scores = [{span: sum(weights[t] / total for t in found) for span, found in each.items()} for each in sentences]
    if embedder:
        _add_meaning(scores, texts, query, embedder)
    return [
        Excerpt(
            text=text,
            marks=wording.marks(text),
            focus=max(scored, key=scored.__getitem__) if any(scored.values()) else None,
            lacks=wording.lacking(wording.terms_in(text)),
        )
        for text, scored in zip(texts, scores, strict=True)
    ]


def _add_meaning(scores: Sequence[dict[Span, float]], texts: Sequence[str], query: str, embedder: Embedder) -> None:
    chosen: list[tuple[int, Span]] = []
    for at, scored in enumerate(scores):
        if len(scored) > 1:
            chosen += [(at, span) for span in sorted(scored, key=lambda span: -scored[span])]
    if not (chosen := chosen[:_MOST_EMBEDDED]):
        return
    with suppress(UnavailableError):
        said = embedder.embed([texts[at][slice(*span)][:_SENTENCE_CHARS] for at, span in chosen])
        likeness = np.maximum(said @ embedder.embed([query], query=True)[0], 0)
        for (at, span), like in zip(chosen, likeness.tolist(), strict=True):
            scores[at][span] += _MEANING_WEIGHT * like
