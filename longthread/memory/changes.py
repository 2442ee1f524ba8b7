"""The one detector of change, and the job that applies it to each new memory.

The two must be about the same thing, by their words. Likeness of meaning alone links far more remarks than changes.
"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import Connection

from longthread.index.vectors import Scope, Search, VectorIndex
from longthread.jobs import queue
from longthread.jobs.queue import Work
from longthread.jobs.worker import Commit
from longthread.language.terms import query_vector, terms
from longthread.memory.grammar import captured, has, is_chinese, matches, opens, pattern, plain
from longthread.memory.reading import condition_of, gist
from longthread.store import memories, revisions
from longthread.store.chunks import ORDINAL_BITS
from longthread.store.database import Database
from longthread.store.memories import Stored
from longthread.store.revisions import Revision

Words = frozenset[str]


@dataclass(frozen=True)
class _Claim:
    """What is compared of a statement."""

    marks: set[str]
    """The patterns of the table "mark" that it has, such as "past" and "negative"."""
    owner: Words
    """The relative or other person whom it is about. Empty for the user."""
    condition: Words
    names: Words
    items: list[Words]
    """The words of each thing that it says or lists, without those of liking, negation and change."""
    slots: dict[str, Words]
    """Its values for the things of which there is one at a time: a home, an age, a favourite colour."""
    states: set[str]
    ended_states: set[str]
    ended: list[Words]
    """What it says has been given up, lost or replaced."""


def change(earlier: str, later: str) -> Literal["whole", "part"] | None:
    """How much of the earlier statement no longer holds. "part" means that it also says something that stands."""
    old, new = _claim(earlier), _claim(later)
    if "past" in old.marks or "doubtful" in new.marks or (new.condition and old.condition != new.condition):
        return None
    is_rival = old.owner == new.owner and old.condition == new.condition and "past" not in new.marks
    if _ends(old, new) or (is_rival and (_reverses(old, new) or _replaces(old, new))):
        return "part" if "says_more" in old.marks else "whole"
    return None


def changes_among(sentences: Sequence[str]) -> Iterator[tuple[int, int]]:
    """The positions of each sentence that a later one makes untrue, and of that later one."""
    words = [set(terms(each)) for each in sentences]
    for later in (at for at, each in enumerate(sentences) if has("news", plain(each))):
        for earlier in range(later):
            if words[earlier] & words[later] and change(sentences[earlier], sentences[later]) == "whole":
                yield earlier, later


def topics(text: str) -> set[str]:
    """The private matters that a text touches: both "I make 48k a year" and "my salary" give {"pay"}."""
    return set(matches("topic", gist(text)))


def topic_named(subject: str) -> str | None:
    """The matter of which the subject is the general name: "health" for "my health", and None for "my asthma"."""
    words = pattern("subject_frame", subject).sub("", plain(subject))
    return next((name for name in topics(subject) if pattern(f"topic_name.{name}", subject).fullmatch(words)), None)


def _ends(old: _Claim, new: _Claim) -> bool:
    """True where "I sold the Skoda" follows "I drive a Skoda", or "I resigned" follows any job."""
    if "negative" in old.marks:
        return False
    if old.owner == new.owner and old.states & new.ended_states:
        return True
    if "taste" in old.marks:  # whoever sells a boat may still love boats
        return "taste" in new.marks and old.owner == new.owner and any(each in old.items for each in new.ended)
    held: Words = frozenset().union(*old.items)
    # The statement must have most of the thing's words, and not merely in passing. A name is enough for a short one.
    about = [each for each in new.ended if 2 * len(held & each) > len(each) and 5 * len(held & each) >= len(held)]
    named = about + [each for each in new.ended if len(each) < 3 and each & held & old.names]
    return new.owner <= held and any(old.owner <= each | new.owner for each in named)


def _reverses(old: _Claim, new: _Claim) -> bool:
    """True where "I hate jazz" follows "I love jazz"."""
    differences = old.marks ^ new.marks
    if "negative" not in differences or "taste" in differences or not new.items:
        return False
    if old.marks & {"taste", "negative"}:
        return new.items[0] in old.items
    return any(new.items[0] <= each for each in old.items)


def _replaces(old: _Claim, new: _Claim) -> bool:
    """True where "I live in Ghent" follows "I live in Tartu"."""
    if "negative" in old.marks or new.marks & {"negative", "as_well"}:
        return False
    return any(
        not (old.slots[name] <= new.slots[name] or new.slots[name] <= old.slots[name])
        and ("announced" in new.marks or not name.startswith("several"))
        for name in old.slots.keys() & new.slots.keys()
    )


@functools.lru_cache(maxsize=4096)
def _claim(statement: str) -> _Claim:
    condition = condition_of(statement) or "" if opens("instruction", gist(statement)) else ""
    text = gist(statement.replace(condition, "") if condition else statement)
    kept = pattern("given_up", text).sub("", text)
    ended = (each for found in pattern("rejected", text).finditer(text) for each in captured(found))
    return _Claim(
        marks=set(matches("mark", text)) | ({"announced"} if opens("correcting", statement) else set()),
        owner=_words(" ".join(captured(pattern("owner", text).match(text)))),
        condition=_words(condition),
        names=_words(" ".join(each[0] for each in pattern("proper", text).finditer(text, 1))),
        items=list(filter(None, map(_words, pattern("list_joint", text).split(kept)))),
        slots=_slots(kept),
        states=set(matches("state", text)),
        ended_states=set(matches("end", text)),
        ended=list(filter(None, map(_words, ended))),
    )


def _slots(text: str) -> dict[str, Words]:
    """A slot's pattern captures a value, after the thing that has it if there can be several such things."""
    slots = {}
    for table in ("one", "several"):
        for name, found in matches(table, text).items():
            *thing, value = captured(found)
            slots[f"{table} {name} {sorted(_words(' '.join(thing)))}"] = _value(value)
    for name, found in matches("choice", text).items() if opens("chooses", text) or opens("instruction", text) else ():
        if len(set(found.re.findall(text))) == 1:
            purpose = _words(pattern("reason", text).sub("", found.re.sub(" ", text)))
            slots[f"choice {name} {sorted(purpose)}"] = _value(found[0])
    return slots


def _value(text: str) -> Words:
    """Values with digits are compared whole, or "1,200" would pass for a part of "1,200,000"."""
    return frozenset([text] if any(map(str.isdigit, text)) else terms(text) or [text.casefold()])


def _words(text: str) -> Words:
    """The terms that say what a text is about. Chinese is compared by its characters, since word order varies."""
    found = terms(pattern("empty_word", text).sub(" ", text))
    return frozenset(term for term in found if not is_chinese(term) or len(term) == 1)


_BY_MEANING, _BY_WORDS = 24, 8
_AT_ONCE, _LONGEST = 32, 700


@dataclass(frozen=True)
class Reviewer:
    database: Database
    index: VectorIndex

    def review(self, work: Work) -> Commit:
        user_pk = work.user_pk
        with self.database.read() as connection:
            waiting = memories.every_value(connection, user_pk, _AT_ONCE, reviewed=False, indexed=2)
        pairs = self._pairs(user_pk, [each for each in waiting if _is_compared(each)])
        # A memory that the caller wrote or pinned, or of which a part still holds, stays and shows the later words.
        found = [
            Revision(earlier.pk, later.pk, extent == "whole" and earlier.is_distillers)
            for earlier, later in pairs
            if (extent := change(earlier.searched, later.searched))
        ]

        def commit(connection: Connection) -> None:
            # One of a pair may have been deleted, withdrawn or moved to another project meanwhile.
            pks = {each.pk for group in (waiting, *pairs) for each in group}
            now = {each.pk: each for each in memories.with_keys(connection, pks)}
            left = (each for each in found if each.earlier_pk in now and each.later_pk in now)
            new = [each for each in left if _may_revise(now[each.earlier_pk], now[each.later_pk])]
            revisions.add(connection, user_pk, new)
            done = [each.pk for each in waiting if now.get(each.pk, each).memory.project == each.memory.project]
            memories.change(connection, done, reviewed=True)
            if any(each.retires for each in new):
                queue.enqueue_once(connection, "profile", work)
            if waiting:
                queue.enqueue_once(connection, "review", work)

        return commit

    def _pairs(self, user_pk: int, new: Sequence[Stored]) -> list[tuple[Stored, Stored]]:
        """Each with those most like it, the earlier first, whichever was stored first."""
        vectors = self.index.get_dense([each.point for each in new]) if new else {}
        scope, near = Scope(user_pk, author="memory"), {}
        for each in new:
            searches = [Search(vectors[each.point], scope, _BY_MEANING)] if each.point in vectors else []
            searches += [Search(words, scope, _BY_WORDS)] if (words := query_vector(terms(each.searched))) else []
            near[each.pk] = {point for hits in self.index.search(searches) for point in hits} if searches else set()
        with self.database.read() as connection:
            pks = {point >> ORDINAL_BITS for points in near.values() for point in points}
            others = {each.point: each for each in memories.with_keys(connection, pks)}
        alike = ((each, others[point]) for each in new for point in near[each.pk] & others.keys())
        pairs = (sorted(both, key=lambda e: (e.memory.valid_from, e.message_pk or 0, e.pk)) for both in alike)
        return list({(one.pk, two.pk): (one, two) for one, two in pairs if _may_revise(one, two)}.values())


def _is_compared(stored: Stored) -> bool:
    is_statement = isinstance(stored.memory.value, str) and len(stored.searched) <= _LONGEST
    return is_statement and not stored.is_withdrawn and stored.memory.agent_id is None


def _may_revise(earlier: Stored, later: Stored) -> bool:
    """Only the user's own words revise anything, and what they say in a project holds only there."""
    return (
        _is_compared(earlier)
        and _is_compared(later)
        and later.memory.origin != "written"
        and later.message_pk != earlier.message_pk
        and later.searched.casefold().rstrip(".!。！") != earlier.searched.casefold().rstrip(".!。！")
        and later.memory.project in (None, earlier.memory.project)
        and len({earlier.speaker, later.speaker} - {None, "user"}) < 2
    )
