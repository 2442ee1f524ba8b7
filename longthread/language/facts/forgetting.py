"""Which statements a request to forget means, and which other sentences would give them away."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from longthread.language.entities import entities
from longthread.language.facts.pairs import Said, chances
from longthread.language.subjects import details, gives_address
from longthread.language.terms import CJK, terms
from longthread.language.traits import Trait, traits

_LEAST_FOR_BEST, _LEAST = 0.1, 0.5  # the user means something, so the best match needs less
_NEAR_BEST, _NEAR_BEST_IF_ALIKE, _ALIKE = 0.6, 0.2, 0.5
_WORD = re.compile(rf"[{CJK}]|[^\W{CJK}]+")


def meant(request: Said, candidates: Sequence[Said]) -> list[Said]:
    """The best match, with those that have all the request's own words, or whose odds come near its odds."""
    candidates = [each for each in candidates if each.relatives & request.relatives] or candidates
    found = chances("forgets", [(each, request) for each in candidates])[:, 1].tolist()
    found = [
        max(*found, _LEAST) if gives_address(request.text, e.text) else p
        for e, p in zip(candidates, found, strict=True)
    ]
    if (most := max(found, default=0)) < _LEAST_FOR_BEST:
        return []
    best = candidates[found.index(most)]
    named = request.topic
    alike = chances("revises", [(best, each) for each in candidates])[:, 0] >= _ALIKE
    near = [_NEAR_BEST_IF_ALIKE if each else _NEAR_BEST for each in alike]
    return [
        each
        for each, chance, share in zip(candidates, found, near, strict=True)
        if chance >= min(most, _LEAST)
        and (chance * (1 - most) >= share * most * (1 - chance) or (named and named <= each.topic))
    ]


def subject_span(request: str) -> tuple[int, int]:
    """From the first word of its subject to the last, as "address" in "Please forget my address"."""
    topic = Said(request, None).topic
    words = [word.span() for word in _WORD.finditer(request) if topic.intersection(terms(word[0]))]
    return (words[0][0], words[-1][1]) if words else (0, len(request))


@dataclass(frozen=True)
class Secret:
    texts: Sequence[str]
    """What the user said of the subject."""
    request: str

    @cached_property
    def details(self) -> set[str]:
        return {detail for text in (*self.texts, self.request) for detail in details(text)}

    @cached_property
    def telling(self) -> set[str]:
        return set().union(*self._topics, *self._named)

    def is_echoed(self, reply: str) -> bool:
        """By a sentence in a direct reply, where one shared word is enough."""
        return not self.telling.isdisjoint(terms(reply)) or any(detail in reply for detail in self.details)

    def is_repeated(self, sentence: str, by_user: bool) -> bool:
        """Anywhere: by a detail or a name that the request gave, or by telling words that are said of the user."""
        words = set(terms(sentence))
        if any(detail in sentence for detail in self.details) or any(name <= words for name in self._named):
            return True
        of_user = traits(sentence) & (Trait.FIRST_PERSON if by_user else Trait.SECOND_PERSON)
        return bool(of_user) and any(each <= words for each in (*self._topics, *self._names) if each)

    @cached_property
    def _topics(self) -> list[set[str]]:
        """Single Chinese characters occur everywhere."""
        found = (Said(text, None).topic for text in self.texts)
        return [{term for term in topic if len(term) > 1} or topic for topic in found]

    @cached_property
    def _names(self) -> list[set[str]]:
        return [name for text in self.texts for name in _names(text)]

    @cached_property
    def _named(self) -> list[set[str]]:
        return _names(self.request)


def _names(text: str) -> list[set[str]]:
    return [words for name in entities(text) if (words := set(terms(name)))]
