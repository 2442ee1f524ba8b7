"""Carries out requests to forget: reads new messages for them, and hides what each is about."""

import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row

from longthread.ingest.invalidating import invalidate
from longthread.jobs import queue
from longthread.jobs.queue import Work
from longthread.jobs.worker import Commit
from longthread.memory.quotations import read_turns
from longthread.memory.reading import Reading
from longthread.memory.requests import ForgetRequest
from longthread.memory.statements import is_personal
from longthread.memory.subjects import (
    REPLY_REACH,
    Finder,
    Found,
    Passage,
    Text,
    search,
    subject_of,
    texts_of,
    whole_history,
)
from longthread.records.hidden import Subject
from longthread.records.messages import StoredMessage
from longthread.store import hidden, history, memories, sessions
from longthread.store.database import Database
from longthread.store.hidden import Request
from longthread.store.memories import Stored


@dataclass(frozen=True)
class Hider:
    database: Database

    def hide(self, work: Work) -> Commit:
        """Apply every request to some new messages, and those among them to the whole history.

        Without a session, every request is applied to the whole history, and old ones are judged again.
        """
        user_pk = work.user_pk
        with self.database.read() as connection:
            known = hidden.requests(connection, user_pk)
            session = sessions.session_by_pk(connection, work.session_pk) if work.session_pk else None
            if work.session_pk is None:
                new, dropped = _judged_again(connection, user_pk, known)
            else:
                new, dropped = _read(connection, session, work, known) if session else ([], set())
            requests = [each for each in known if each.stored_subject and each.id not in dropped] + new
            if not requests and not dropped:
                return lambda connection: None
            details, recent = hidden.details(connection, user_pk), []
            if session:
                turns = history.texts_between(connection, session.pk, work.first_seq - REPLY_REACH, work.last_seq)
                recent = [Passage(turn, session.project) for turn in turns]

        finders, thorough = {}, []
        for request in requests:
            finders[request.id] = finder = _finder(request, details[request.id])
            for passage in recent:
                finder.read(passage)
            if not session or _is_near(request, work) or finder.details != details[request.id]:
                thorough.append((request, finder))
        self._search(user_pk, thorough)
        with self.database.read() as connection:
            held = memories.every_value(connection, user_pk) if thorough else []
        analysed = {each.pk: texts_of(each) for each in held}
        named = {request.id: list(_named(request, finder, held, analysed)) for request, finder in thorough}

        def commit(connection: Connection) -> None:
            # An earlier release's true request keeps what it hid, unless its subject is now found.
            kept = {each.id for each in new if len(finders[each.id].found) < 2 and not named[each.id]}
            for request_id in dropped - kept:
                withdraw(connection, user_pk, request_id)
            for request in new:
                hidden.put(connection, user_pk, request)
            for request in requests:
                if finders[request.id].found or request.id in named:
                    _hide(connection, user_pk, request, finders[request.id], named.get(request.id, []))

        return commit

    def _search(self, user_pk: int, requests: Sequence[tuple[Request, Finder]]) -> None:
        with self.database.read() as connection:
            around = [_around(connection, request) for request, _ in requests]
        for (request, finder), turns in zip(requests, around, strict=True):
            if turns:
                _read_request(request, finder, *turns)
        search(
            [finder for _, finder in requests],
            lambda: (Passage(turn, session.project) for session, turn in whole_history(self.database, user_pk)),
        )
        for (_, finder), turns in zip(requests, around, strict=True):
            if turns:
                _read_replies(finder, turns[1], turns[2])


def withdraw(connection: Connection, user_pk: int, request_id: str) -> None:
    """Delete a request, and bring back what no other one hides."""
    message_pks = {place.message_pk for place in hidden.places(connection, user_pk, request_id)}
    memory_pks = [each.pk for each in memories.every_value(connection, user_pk, hidden_by=request_id)]
    hidden.delete(connection, user_pk, request_id)
    invalidate(connection, user_pk, message_pks, memory_pks)
    if memory_pks and hidden.last_asked(connection, user_pk):
        queue.enqueue_once(connection, "hide", Work(user_pk))


def hider_of(connection: Connection, turn: StoredMessage, text: str) -> str | None:
    """The id of a request that hides the words from which a memory with this text was drawn."""
    whole, at = turn.text, turn.text.find(text)
    for request_id, start, end in hidden.hiders(connection, turn.pk):
        if at >= 0:
            if start < at + len(text) and at < end:
                return request_id
        elif Text(whole[start:end]).long_words & Text(text).words:  # An LLM's wording cannot be traced exactly.
            return request_id
    return None


def _read(
    connection: Connection, session: Row[Any], work: Work, known: Sequence[Request]
) -> tuple[list[Request], set[str]]:
    """The new requests among a job's messages, and the ids of the stored ones that these messages take back."""
    new, taken_back = [], set()
    for turn, reading in read_turns(connection, work, lambda each: each.forgets or each.takes_back):
        if reading.takes_back:
            taken_back.update(each.pk for each in history.user_texts_before(connection, session.pk, turn.seq, 1))
        new += _requests(turn, reading, session.project)
    stored = {(each.message_pk, each.start) for each in known}
    return (
        [each for each in new if each.message_pk not in taken_back and (each.message_pk, each.start) not in stored],
        {each.id for each in known if each.message_pk in taken_back},
    )


def _judged_again(connection: Connection, user_pk: int, known: Sequence[Request]) -> tuple[list[Request], set[str]]:
    """Of the requests whose subjects are unknown, the true ones as they are read now, and the ids of all."""
    doubtful = [each for each in known if not each.stored_subject and each.session_pk]
    true = []
    for old in doubtful:
        session = sessions.session_by_pk(connection, old.session_pk or 0)
        for turn, reading in read_turns(connection, Work(user_pk, old.session_pk, old.seq, old.seq)):
            found = _requests(turn, reading, session.project if session else "")
            true += [each._replace(id=old.id) for each in found if each.start < old.end and old.start < each.end][:1]
    return true, {each.id for each in doubtful}


def _requests(turn: StoredMessage, reading: Reading, project: str) -> list[Request]:
    def request(found: ForgetRequest) -> Request:
        subject = Subject(about=found.about)
        if found.about == "subject":
            subject = subject_of(turn.text[slice(*found.subject)])
        # The id is the same each time that the turn is read.
        name = uuid.uuid5(uuid.NAMESPACE_OID, f"{turn.id} {turn.created_at.timestamp()} {found.start}").hex[:16]
        place = (turn.pk, found.start, found.end, turn.session_pk, turn.seq)
        return Request(name, turn.created_at, project, subject.model_dump(), *place)

    return list(map(request, reading.forgets))


def _is_near(request: Request, work: Work) -> bool:
    """True if the job's messages hold the request, or a reply to it."""
    return request.session_pk == work.session_pk and work.first_seq - REPLY_REACH <= request.seq <= work.last_seq


def _finder(request: Request, details: set[int]) -> Finder:
    def is_earlier(turn: StoredMessage) -> bool:
        if turn.session_pk == request.session_pk:
            return turn.seq < request.seq
        return (turn.created_at, turn.pk) < (request.asked_at, request.message_pk or turn.pk + 1)

    return Finder(request.subject(), set(details), is_earlier, request.project)


def _around(connection: Connection, request: Request) -> tuple[list[Passage], Passage, list[Passage]] | None:
    """The user's previous turn with its replies, the request's own message, and the replies to that."""
    if request.session_pk is None:
        return None
    last = history.user_texts_before(connection, request.session_pk, request.seq, 1)
    first = last[0].seq if last else request.seq
    spans = ((first, min(first + REPLY_REACH, request.seq - 1)), (request.seq, request.seq + REPLY_REACH))
    before, (own, *after) = (
        [Passage(turn, request.project) for turn in history.texts_between(connection, request.session_pk, *span)]
        for span in spans
    )
    return before, own, after[: next((at for at, each in enumerate(after) if each.by_user), None)]


def _read_request(request: Request, finder: Finder, before: list[Passage], own: Passage, _: list[Passage]) -> None:
    """Find what the request's own message gives away, and what "forget that" means."""
    words = own.turn.text[request.start : request.end]
    leading = [
        (p._replace(end=min(p.end, request.start)), each) for p, each in own.sentences if p.start < request.start
    ]
    if finder.subject.about == "last":
        says_something = any(each.values or len(each.long_words) > 2 for _, each in leading)
        if before and not says_something:
            finder.take(before[0].turn, before[0].sentences)
            for reply in before[1:]:
                finder.read(reply)
        else:
            finder.take(own.turn, leading)
        return
    finder.take(own.turn, [(place, each) for place, each in leading if finder.is_on(each)])
    if span := Text(words).span_of(finder.subject):
        finder.take(own.turn, [(own.place(request.start + span[0], request.start + span[1]), Text(words))])


def _read_replies(finder: Finder, own: Passage, replies: Sequence[Passage]) -> None:
    """An assistant that confirms a request often repeats what it was to forget."""
    said = [each.sentence for each in finder.found.values() if each.sentence.by_user]
    for passage in (own, *replies):
        finder.read_details(passage)
    for place, sentence in (each for reply in replies for each in reply.sentences):
        if finder.is_echo(sentence, said):
            finder.found.setdefault(place, Found(sentence, set()))


def _named(request: Request, finder: Finder, held: Iterable[Stored], texts: Mapping[int, list[Text]]) -> Iterator[int]:
    """The memories that the request plainly names, with the other values of their keys."""
    earlier = [each for each in held if _is_before(each, request)]
    timelines = {
        each.timeline
        for each in earlier
        if finder.names(texts[each.pk]) and (finder.is_inside(each.memory.project) or is_personal(each.searched))
    }
    return (each.pk for each in earlier if each.timeline in timelines)


def _is_before(stored: Stored, request: Request) -> bool:
    return (stored.memory.valid_from, stored.message_pk or 0) < (request.asked_at, request.message_pk or float("inf"))


def _hide(connection: Connection, user_pk: int, request: Request, finder: Finder, named: Sequence[int]) -> None:
    found = {place: each.details for place, each in finder.found.items()}
    if (new := hidden.add_places(connection, user_pk, request.id, found)) is None:
        return
    # These are read in the transaction, since they may have been distilled while the subject was looked for.
    drawn = memories.from_messages(connection, user_pk, {place.message_pk for place in found})
    amended = {each.timeline for each in drawn if not each.is_distillers}
    pks = [
        each.pk
        for each in drawn
        if each.timeline not in amended
        and (turn := history.text_by_pk(connection, each.message_pk or 0))
        and hider_of(connection, turn, each.text)
    ]
    hid = hidden.add_memories(connection, request.id, [*named, *pks])
    invalidate(connection, user_pk, {place.message_pk for place in new}, hid)
