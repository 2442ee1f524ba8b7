"""How one thing that a user said bears on another: it may change it, or ask for it to be forgotten."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from longthread.language.entities import entities
from longthread.language.facts.grams import grams
from longthread.language.facts.profile import profile_fields
from longthread.language.facts.verdicts import Verdict, phrases, verdicts
from longthread.language.facts.weights import Matrix, Weights, chance, linear, listed, weights
from longthread.language.terms import CJK, terms

Relation = Literal["revises", "forgets"]

# benchmarks/statements prints what each threshold lets through.
_IF_CHANGE, _IF_CHANGE_APART, _IF_SAME_THING, _IF_NEITHER = (0.15, 0.5), (0.15, 0.65), (0.3, 0.85), 0.55
_IF_MOVED, _IF_OTHER_HOME = (0.0, 0.0), (0.0, 0.4)  # the other may be a wider name for the same place
# Long statements touch on each other in passing, so more is asked of them.
_PLAIN_WORDS, _FOR_EACH_WORD, _IF_LONG, _MORE_TO_RETIRE = 4, 0.16, 0.75, 0.25
_SINGLE_FIELDS = ("name", "location", "occupation")
_WHOSE = re.compile(rf"^我们?的?(?=[{CJK}]{{0,2}}[爸妈父母哥姐弟妹爷奶婆公儿女孩友事导猫狗妻夫])")
_OPENING = re.compile(r"([A-Z]\w+) (?!is\b|and\b)(?!.*\b(?:I|my|we|our)\b)")
_SPEAKER_ACTS = re.compile(r"\b(?:i|we|me|us)\b|我", re.IGNORECASE)


@dataclass(frozen=True)
class Said:
    text: str
    vector: Matrix | None
    """By the model that the weights were fitted for."""
    verdict: Verdict | None = None
    """Fitting gives the verdict of a model that has not seen the text."""

    @cached_property
    def terms(self) -> set[str]:
        return set(terms(self.text))

    @cached_property
    def topic(self) -> set[str]:
        """Without the words of changing and forgetting, and others that any subject has."""
        return self.terms - listed("common_terms").keys()

    @cached_property
    def fields(self) -> dict[str, str]:
        return {name: value for name, value in profile_fields(self.text).items() if name in _SINGLE_FIELDS}

    @cached_property
    def relatives(self) -> set[str]:
        """The other people and the animals that it speaks of."""
        found = grams(self.text)
        return {names for names in listed("relatives") if not found.isdisjoint(names.split("|"))}

    @cached_property
    def is_about_another(self) -> bool:
        """As in "My sister moved", where the user is named only as whose sister she is."""
        return bool(self.relatives) and not _SPEAKER_ACTS.search(_WHOSE.sub("", self.text, count=1))

    @cached_property
    def opens_with_a_name(self) -> bool:
        """As "Priya moved to Lisbon" does, which says nothing of the user."""
        opening = _OPENING.match(self.text)
        return opening is not None and opening[1].casefold() in entities(self.text)

    @cached_property
    def is_chinese(self) -> bool:
        return bool(re.search(f"[{CJK}]", self.text))

    @cached_property
    def adds(self) -> bool:
        """It has a word like "also"."""
        return bool(grams(self.text) & listed("adding").keys())

    @cached_property
    def judged(self) -> Verdict:
        embed = None if self.vector is None else lambda _: np.array([self.vector])
        return self.verdict or verdicts([self.text.replace("’", "'")], [self.text], embed)[0]

    @cached_property
    def traits(self) -> list[float]:
        manner = [self.judged.changes, self.judged.preference, self.judged.instruction, self.adds]
        size = [np.log1p(len(self.topic)) / 2, min(len(list(phrases(self.text))), 4) / 4]
        return [*manner, self.is_about_another, *size]


def least_chances(earlier: Said, later: Said) -> tuple[float, float]:
    """What `chances` must reach for the later to cast doubt on the earlier, and to retire it.

    An addition retires nothing. Nor do words that neither sound like a change nor name the same thing.
    """
    conflict = {name for name, value in later.fields.items() if earlier.fields.get(name, value) != value}
    apart = not earlier.topic & later.topic
    if apart and (earlier.opens_with_a_name or later.opens_with_a_name):
        return math.inf, math.inf
    if "location" in conflict:
        doubts, retires = _IF_MOVED if later.judged.changes >= 0.3 else _IF_OTHER_HOME
    elif later.judged.changes >= 0.5 or conflict:
        doubts, retires = _IF_CHANGE_APART if apart and not conflict else _IF_CHANGE
    else:
        doubts, retires = (_IF_NEITHER, math.inf) if apart else _IF_SAME_THING
    if not conflict:
        words = max(len(each.topic) / (3 if each.is_chinese else 1) for each in (earlier, later))
        doubts = min(doubts + _FOR_EACH_WORD * max(words - _PLAIN_WORDS, 0), _IF_LONG)
        retires = max(retires, doubts + _MORE_TO_RETIRE)
    return doubts, math.inf if later.adds else retires


def chances(relation: Relation, pairs: Sequence[tuple[Said, Said]]) -> Matrix:
    """For each (earlier, later): that they share a subject, and that the relation holds between them."""
    fitted, found = weights(), np.zeros((len(pairs), 2), np.float32)
    for by in ("wording", "meaning"):
        rows = [at for at, pair in enumerate(pairs) if all(e.vector is not None for e in pair) == (by == "meaning")]
        if chosen := [pairs[at] for at in rows]:
            inputs = wording_features(chosen)
            inputs = np.hstack([inputs, meaning_features(chosen, fitted)]) if by == "meaning" else inputs
            hidden = np.maximum(linear(inputs, fitted[f"{relation}_{by}_hidden"]), 0)
            found[rows] = chance(linear(hidden, fitted[f"{relation}_{by}_out"]))
    return found


def wording_features(pairs: Sequence[tuple[Said, Said]]) -> Matrix:
    def features(earlier: Said, later: Said) -> list[float]:
        shared = len(earlier.topic & later.topic)
        same = [earlier.fields[name] == later.fields[name] for name in earlier.fields.keys() & later.fields.keys()]
        return [
            min(shared, 3) / 3,
            shared / max(len(earlier.topic), 1),
            shared / max(len(later.topic), 1),
            len(earlier.terms & later.terms) / max(len(earlier.terms | later.terms), 1),
            any(same),
            not all(same),
            bool(earlier.relatives & later.relatives),
            bool(earlier.relatives - later.relatives),
            bool(later.relatives - earlier.relatives),
            later.is_about_another and not earlier.relatives & later.relatives,
            *earlier.traits,
            *later.traits,
        ]

    return np.array([features(*pair) for pair in pairs], np.float32)


def meaning_features(pairs: Sequence[tuple[Said, Said]], fitted: Weights) -> Matrix:
    """The cosine; the same with manner of speaking evened out; and the chances of one known subject."""
    sides = [np.array([pair[side].vector for pair in pairs], np.float32) - fitted["mean"] for side in (0, 1)]
    evened = [side @ fitted["evening"] for side in sides]
    odds = [np.exp(linear(side, fitted["by_subject"])) for side in sides]
    subject = np.sqrt(np.prod([each / each.sum(axis=1, keepdims=True) for each in odds], axis=0))
    return np.column_stack(
        [_cosines(*sides), _cosines(*evened), subject.sum(axis=1), subject @ fitted["single_valued"]]
    )


def _cosines(one: Matrix, other: Matrix) -> Matrix:
    return np.asarray((one * other).sum(axis=1) / np.linalg.norm(one, axis=1) / np.linalg.norm(other, axis=1))
