"""What is measured: a history, questions whose evidence is known, and how much of it a context holds."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from statistics import fmean
from typing import Any

import numpy as np

from longthread.evals.results import Cause
from longthread.records.context import Candidate, Outcome
from longthread.records.messages import text_of


@dataclass(frozen=True, slots=True)
class Line:
    """One message of a history. Its id is unique within the case."""

    id: str
    session: str
    role: str
    text: str
    created_at: datetime
    name: str | None = None
    body: dict[str, Any] | None = None
    """The message as it was read, where it is more than text: tool calls, content parts, flags."""

    def message(self) -> dict[str, Any]:
        """Return the message as `Longthread.add` takes it."""
        body = self.body or {"role": self.role, "content": self.text, **({"name": self.name} if self.name else {})}
        return {**body, "id": self.id, "created_at": self.created_at.isoformat()}


@dataclass(frozen=True, slots=True)
class Question:
    text: str
    evidence: tuple[str, ...]
    """The ids of the messages that a context must hold. Empty if the input needs nothing."""
    category: str = "general"
    answer: str | None = None
    now: datetime | None = None
    outdated: tuple[str, ...] = ()
    """The ids of messages that state a value since replaced."""
    forbidden: tuple[str, ...] = ()
    """Texts that a context must not hold."""
    session: str | None = None
    """The live session in which it is asked."""
    after: int | None = None
    """It is asked when only so many messages have been said. Default: all of them."""

    @property
    def corrections(self) -> tuple[str, ...]:
        """This is the evidence that replaces the outdated messages."""
        return tuple(one for one in self.evidence if one not in self.outdated) if self.outdated else ()


@dataclass(frozen=True, slots=True)
class Case:
    name: str
    lines: tuple[Line, ...]
    questions: tuple[Question, ...] = ()

    @property
    def now(self) -> datetime:
        """A question with no time of its own is asked a day after the last message."""
        return max(line.created_at for line in self.lines) + timedelta(days=1)

    def seen_by(self, question: Question) -> int:
        """Return how many messages, from the first, are in the history when the question is asked."""
        return len(self.lines) if question.after is None else question.after


def answerable(name: str, lines: Iterable[Line], questions: Iterable[Question]) -> Case:
    """Return a case without empty messages, labels that point nowhere, or questions that are left with no evidence."""
    present: dict[str, Line] = {}
    for line in lines:
        present.setdefault(line.id, line)
    present = {key: line for key, line in present.items() if line.text.strip()}

    def existing(ids: Iterable[str]) -> tuple[str, ...]:
        return tuple(filter(present.__contains__, dict.fromkeys(ids)))

    cleaned = (replace(one, evidence=existing(one.evidence), outdated=existing(one.outdated)) for one in questions)
    return Case(name, tuple(present.values()), tuple(one for one in cleaned if one.evidence))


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
    """Judges how much of each labelled message a context's text holds.

    A message is known by its phrases of six words (or Chinese and Japanese characters) that no other message has, so a
    citation, a paraphrase or shared boilerplate earns nothing, and half a message earns about half. A message without a
    phrase of its own is known by all its phrases, and a shorter one by its whole wording.
    """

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
