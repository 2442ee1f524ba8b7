"""The one detector of change: whether a later statement makes an earlier one untrue.

The two must be about the same thing, by their words. Likeness of meaning alone links far more remarks than changes.
"""

import functools
from dataclasses import dataclass
from typing import Literal

from longthread.language.terms import terms
from longthread.memory.grammar import captured, has, is_chinese, names, opens, pattern, plain
from longthread.memory.statements import condition_of, profile_fields

Words = frozenset[str]


@dataclass(frozen=True)
class _Claim:
    """What is compared of a statement."""

    text: str
    owner: Words
    """The relative or other person whom it is about. Empty for the user."""
    condition: Words
    is_taste: bool
    is_negative: bool
    items: list[Words]
    """The words of each thing that it says or lists, without those of liking, negation and change."""
    slots: dict[str, Words]
    """Its values for the things of which there is one at a time: a home, an age, a favourite colour."""
    ended: list[Words]
    """What it says has been given up, lost or replaced."""


def change(earlier: str, later: str) -> Literal["whole", "part"] | None:
    """How much of the earlier statement no longer holds. "part" means that it also says something that stands."""
    old, new = _claim(earlier), _claim(later)
    if old.condition != new.condition or has("doubtful", new.text):
        return None
    if _ends(old, new) or (old.owner == new.owner and (_reverses(old, new) or _replaces(old, new))):
        return "part" if has("says_more", old.text) else "whole"
    return None


def topics(text: str) -> set[str]:
    """The private matters that a text touches: both "I make 48k a year" and "my salary" give {"pay"}."""
    words = plain(text)
    return {name.partition(".")[2] for name in names("topic") if has(name, words)}


def topic_named(subject: str) -> str | None:
    """The matter of which the subject is the general name: "health" for "my health", and None for "my asthma"."""
    words = pattern("subject_frame", subject).sub("", plain(subject))
    return next(
        (name.partition(".")[2] for name in names("topic_name") if pattern(name, subject).fullmatch(words)), None
    )


def _ends(old: _Claim, new: _Claim) -> bool:
    """As "I sold the Skoda" ends "I drive a Skoda", and "I resigned" ends any job."""
    if old.is_negative or has("past", old.text):
        return False
    if old.owner == new.owner and any(
        has(name, new.text) and has(name.replace("end.", "state."), old.text) for name in names("end")
    ):
        return True
    held = _words(pattern("given_up", old.text).sub("", old.text))
    if old.is_taste:  # whoever sells a boat may still love boats
        return new.is_taste and old.owner == new.owner and any(each in old.items for each in new.ended)
    return any(each <= held and (old.owner == new.owner or old.owner <= each | new.owner) for each in new.ended) and (
        new.owner <= held
    )


def _reverses(old: _Claim, new: _Claim) -> bool:
    """As "I hate jazz" reverses "I love jazz"."""
    if old.is_negative == new.is_negative or old.is_taste != new.is_taste or has("past", new.text) or not new.items:
        return False
    if old.is_taste or old.is_negative:
        return new.items[0] in old.items
    return any(new.items[0] <= each for each in old.items) and not has("past", old.text)


def _replaces(old: _Claim, new: _Claim) -> bool:
    """As "I live in Ghent" replaces "I live in Tartu"."""
    if old.is_negative or new.is_negative or has("past", new.text) or has("as_well", new.text):
        return False
    is_announced = has("announces_change", new.text)
    return any(
        not (old.slots[name] <= new.slots[name] or new.slots[name] <= old.slots[name])
        and (is_announced or not name.startswith("several."))
        for name in old.slots.keys() & new.slots.keys()
    )


@functools.lru_cache(maxsize=4096)
def _claim(statement: str) -> _Claim:
    text, condition = plain(statement), condition_of(statement) or ""
    said = plain(statement.replace(condition, "")) if condition else text
    owner = captured(pattern("owner", text).match(text))
    items = (_words(each) for each in pattern("list_joint", said).split(said))
    ended = (_words(each) for found in pattern("ending", text).finditer(text) for each in captured(found))
    return _Claim(
        f"{text} (now)" if opens("correcting", statement) else text,
        _words(" ".join(owner)),
        _words(condition),
        has("taste", said),
        opens("negative", said),
        [each for each in items if each],
        _slots(said),
        [each for each in ended if each],
    )


def _slots(text: str) -> dict[str, Words]:
    """A slot's pattern captures a value, or else the thing that has it and then the value."""
    text = pattern("given_up", text).sub("", text)
    found = {name: captured(pattern(name, text).search(text)) for name in (*names("one"), *names("several"))}
    fields = profile_fields(text)
    found["one.name"] = found["one.name"] or list(filter(None, [fields.get("name")]))
    slots = {f"{name} {sorted(_words(' '.join(each[:-1])))}": _values(each[-1]) for name, each in found.items() if each}
    for name in names("choice") if opens("chooses", text) else ():
        if len(chosen := {each[0] for each in pattern(name, text).finditer(text)}) == 1:
            purpose = _words(pattern(name, text).sub(" ", text.partition(", ")[0] if "," in text else text))
            slots[f"{name} {sorted(purpose)}"] = _values(chosen.pop())
    return slots


def _values(text: str) -> Words:
    return frozenset([text] if any(map(str.isdigit, text)) else terms(text) or [text.casefold()])


def _words(text: str) -> Words:
    """The terms that say what a text is about. Chinese is compared by its characters, since word order varies."""
    found = terms(pattern("empty_word", text).sub(" ", text))
    return frozenset(term for term in found if not is_chinese(term) or len(term) == 1)
