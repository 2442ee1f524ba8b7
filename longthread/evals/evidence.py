"""Judges how much of each labelled message a context's text holds, and names the stage that lost the rest.

A message is known by its phrases of six words (or Chinese and Japanese characters) that no other message has, so a
citation, a paraphrase or shared boilerplate earns nothing, and half a message earns about half. A message without a
phrase of its own is known by all its phrases, and a shorter one by its whole wording.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from longthread.evals.cases import Case, Line, Question
from longthread.evals.results import Cause
from longthread.records.context import Candidate, Outcome
from longthread.records.messages import text_of

PHRASE_WORDS = 6

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORDS = re.compile(rf"[^\W{_UNSPACED}]+|[{_UNSPACED}]")

# In the order of the pipeline: where candidates overlap, the one that came furthest counts.
_CAUSES: list[Cause] = ["never_a_candidate", "ranked_too_low", "deduplicated", "out_of_budget"]
_REACHED: dict[Outcome, int] = {"ranked_too_low": 1, "duplicate": 2, "out_of_budget": 3, "kept": 4, "in_window": 4}

Phrase = tuple[str, ...]


def context_text(messages: Iterable[Mapping[str, Any]]) -> str:
    """Return all that a model would read in these chat messages."""
    return "\n".join(map(text_of, messages))


def forbidden_shown(question: Question, messages: Sequence[Mapping[str, Any]]) -> tuple[str, ...]:
    """Return the forbidden texts that a context holds. Its last message, the input itself, does not count."""
    shown = [_squeezed(text_of(message)) for message in messages[:-1]]
    return tuple(text for text in question.forbidden if any(_squeezed(text) in one for one in shown))


def _squeezed(text: str) -> str:
    """Drop case, white space, and the difference between full-width and ordinary letters and digits."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())


def _split(text: str) -> list[str]:
    return _WORDS.findall(text.casefold())


def _phrases(words: Sequence[str], size: int = PHRASE_WORDS) -> Iterator[Phrase]:
    return zip(*(words[offset:] for offset in range(size)), strict=False)


class EvidenceJudge:
    """Knows the messages that a case's questions point to."""

    def __init__(self, case: Case) -> None:
        labelled = {one for question in case.questions for one in (*question.evidence, *question.outdated)}
        wordings = {line.id: _split(line.text) for line in case.lines if line.id in labelled}
        phrases = {key: set(_phrases(words)) or {tuple(words)} for key, words in wordings.items()}
        wanted = set[Phrase]().union(*phrases.values())
        holders: Counter[Phrase] = Counter()
        for line in case.lines:
            holders.update(wanted.intersection(_phrases(_split(line.text))))
        self._prints = {key: {one for one in own if holders[one] == 1} or own for key, own in phrases.items()}

    def shares(self, message_ids: Iterable[str], text: str) -> dict[str, float]:
        """Return the share of each labelled message that `text` holds, from 0 to 1."""
        prints = {key: self._prints[key] for key in message_ids}
        wanted = set[Phrase]().union(*prints.values())
        words = _split(text)
        found: set[Phrase] = set()
        for size in set(map(len, wanted)):
            found |= wanted.intersection(_phrases(words, size))
        return {key: len(own & found) / len(own) for key, own in prints.items()}

    def recall(self, question: Question, text: str) -> float:
        """Return the mean share of the question's evidence that `text` holds."""
        return fmean(self.shares(question.evidence, text).values())


def cause_of_miss(line: Line, candidates: Iterable[Candidate]) -> Cause:
    """Return the stage at which most of the message's missing text stopped."""
    reached = np.zeros(len(line.text), dtype=np.int8)
    for candidate in candidates:
        if (candidate.session_id, candidate.message_id) == (line.session, line.id):
            span = reached[candidate.start : candidate.end]
            np.maximum(span, _REACHED[candidate.outcome], out=span)
    worded = np.fromiter(map(str.isalnum, line.text), dtype=bool, count=len(line.text))
    stopped = np.bincount(reached[worded], minlength=len(_CAUSES))[: len(_CAUSES)]
    if stopped.any():
        return _CAUSES[int(stopped.argmax())]
    return "cut_in_rendering" if reached.any() else "never_a_candidate"
