"""Erasure by subject: finds the messages and memories that name one, and erases them as a deletion does.

It reads the history itself and not the index, which can lag and lacks the branches that the proxy set aside.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from sqlalchemy import Connection

from longthread.errors import InvalidInputError
from longthread.facade.core import Core
from longthread.ingest import erasing
from longthread.language.sentences import sentences
from longthread.language.subjects import Naming, Subject, details, subject_of
from longthread.language.terms import terms
from longthread.models.embedding import Vectors
from longthread.records.base import storable, to_json
from longthread.records.forgetting import ForgetRequest, Forgotten, ForgottenMessage
from longthread.records.messages import StoredMessage
from longthread.store import archives, history, memories, sessions, states, users
from longthread.store.database import in_batches
from longthread.store.memories import Stored

# How far a sentence's likeness to the subject must stand above that of unrelated ones, in standard deviations.
# Likeness alone never erases: in benchmarks/labels/forgetting.toml, wrong lines reach 3 and most right ones do not.
_LEAST_LIKENESS = {Naming.LIKELY: 1.0, Naming.WORDS: 2.0}
_PAGE, _SENTENCE_CHARS, _SHOWN_CHARS = 256, 1000, 300


@dataclass(frozen=True)
class _Found:
    session_id: str
    turn: StoredMessage
    words: str


class _Judge:
    def __init__(self, core: Core, subject: Subject) -> None:
        self._core = core
        self.subject = subject
        self._likeness = lru_cache(maxsize=4096)(self._measure)

    def naming(self, text: str, *, of_user: bool = False) -> list[str]:
        """The sentences of a text that are about the subject."""
        if not self.subject.words.issubset(terms(text)):
            return []
        named = ((each, self.subject.named_in(each, of_user=of_user)) for each in sentences(text))
        return [
            each
            for each, how in named
            if how is Naming.EXACT or (how is not Naming.NONE and self._likeness(each) >= _LEAST_LIKENESS[how])
        ]

    @cached_property
    def _vector(self) -> Vectors:
        vector: Vectors = self._core.embedder.embed([self.subject.text], query=True)[0]
        return vector

    def _measure(self, sentence: str) -> float:
        mean, spread = self._core.probes.get(len(self._vector)).chance(self._vector)
        return (float(self._core.embedder.embed([sentence[:_SENTENCE_CHARS]])[0] @ self._vector) - mean) / spread


def forget(core: Core, user_id: str, request: ForgetRequest) -> Forgotten:
    judge = _Judge(core, subject_of(storable(request.about)))
    if not judge.subject.words:
        raise InvalidInputError('about: must name a subject, such as "my address" or a person', field="about")
    with core.read_user(user_id) as (connection, user_pk):
        if user_pk is None:
            return Forgotten(dry_run=request.dry_run)
        held = memories.every_value(connection, user_pk)
        kept = list(_titles_and_states(connection, user_pk))
    named = [each for each in held if _is_about(judge, each)]
    found = {each.turn.pk: each for each in _naming(judge, _turns(core, user_pk))}
    said = [*(each.words for each in found.values() if each.turn.from_user), *(each.searched for each in named)]
    if telling := {detail for words in said for detail in details(words)}:
        pattern = re.compile(rf"(?<![A-Za-z\d])(?:{'|'.join(map(re.escape, telling))})(?![A-Za-z\d])")
        found = {each.turn.pk: each for each in _repeating(pattern, _turns(core, user_pk))} | found
        named += [each for each in held if pattern.search(each.searched)]
    # A key goes with all its values, or an earlier one would hold again.
    keys = set(map(_timeline, named))
    doomed = [each for each in held if _timeline(each) in keys or each.message_pk in found]
    staying = dict.fromkeys(place for place, text in kept if judge.naming(text, of_user=True))
    if not request.dry_run and (found or doomed):
        _erase(core, user_pk, list(found.values()), doomed)
    return Forgotten(
        dry_run=request.dry_run,
        messages=[_listed(found[pk]) for pk in sorted(found)],
        memories=[each.memory for each in doomed if not each.is_unsure],
        notices=[f"The subject stays in {place}. Deleting that session erases it." for place in staying],
    )


def _timeline(stored: Stored) -> tuple[str | None, ...]:
    return stored.memory.key, stored.memory.agent_id, stored.memory.project


def _is_about(judge: _Judge, stored: Stored) -> bool:
    """A caller's key says what its value is about."""
    by_key = stored.message_pk is None and subject_of(re.sub("[_/.-]", " ", stored.memory.key)).words
    return by_key == judge.subject.words or bool(judge.naming(stored.searched, of_user=True))


def _turns(core: Core, user_pk: int) -> Iterator[tuple[str, StoredMessage]]:
    """All of a user's messages with their sessions' ids. No connection is held while they are judged."""
    with core.database.read() as connection:
        found = [sessions.session_by_pk(connection, pk) for pk in archives.session_pks(connection, user_pk)]
    for session in filter(None, found):
        for first in range(1, session.last_seq + 1, _PAGE):
            with core.database.read() as connection:
                turns = history.texts_between(connection, session.pk, first, first + _PAGE - 1)
            yield from ((session.id, turn) for turn in turns)


def _naming(judge: _Judge, turns: Iterator[tuple[str, StoredMessage]]) -> Iterator[_Found]:
    """The messages that name the subject, and the replies that repeat what the user said of it."""
    asked: _Found | None = None
    for session_id, turn in turns:
        if turn.from_user or (asked and asked.session_id != session_id):
            asked = None
        words = judge.naming(turn.text) or (_echoes(asked.words, turn.text, judge.subject) if asked else [])
        if words:
            yield (found := _Found(session_id, turn, " ".join(words)))
            asked = found if turn.from_user else asked


def _echoes(said: str, reply: str, subject: Subject) -> list[str]:
    own = {term for term in terms(said) if len(term) > 1} | subject.words
    shared = ((each, own.intersection(terms(each))) for each in sentences(reply))
    return [each for each, words in shared if subject.words <= words or len(words) >= 2]


def _repeating(pattern: re.Pattern[str], turns: Iterator[tuple[str, StoredMessage]]) -> Iterator[_Found]:
    for session_id, turn in turns:
        if match := pattern.search(text := turn.text):
            yield _Found(session_id, turn, text[max(match.start() - _SHOWN_CHARS // 2, 0) :][:_SHOWN_CHARS])


def _titles_and_states(connection: Connection, user_pk: int) -> Iterator[tuple[str, str]]:
    for pk in archives.session_pks(connection, user_pk):
        if session := sessions.session_by_pk(connection, pk):
            yield f"the title of the session {session.id!r}", session.title or ""
            for state in states.of_all_agents(connection, pk):
                yield f"the task state of the session {session.id!r}", to_json([value for _, value in state])


def _erase(core: Core, user_pk: int, found: Sequence[_Found], doomed: Sequence[Stored]) -> None:
    with core.write() as connection:
        if not users.lock_user(connection, user_pk, exclusive=True):
            return
        seqs = defaultdict(list)
        for each in found:  # another request may have erased it since it was read
            if turn := history.find_turn(connection, each.turn.session_pk, each.turn.id):
                seqs[turn.session_pk].append(turn.seq)
        notes = erasing.remove_memories(connection, user_pk, doomed)
        for session_pk, all_seqs in seqs.items():
            for batch in in_batches(all_seqs):
                notes += erasing.remove_messages(connection, user_pk, session_pk, batch)
    core.sweeper.sweep_now(notes)


def _listed(found: _Found) -> ForgottenMessage:
    turn = found.turn
    return ForgottenMessage(
        session_id=found.session_id,
        message_id=turn.id,
        speaker=turn.speaker,
        created_at=turn.created_at,
        text=found.words[:_SHOWN_CHARS],
    )
