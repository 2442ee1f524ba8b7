"""Carries out requests to forget: reads new messages for them, hides what each is about, and shows or undoes one."""

import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from sqlalchemy import Connection, Row

from longthread.errors import NotFoundError
from longthread.ingest.invalidating import invalidate
from longthread.jobs import queue
from longthread.jobs.queue import Work
from longthread.jobs.worker import Commit
from longthread.memory.reading import Reading, is_personal, read_turns
from longthread.memory.subjects import REPLY_REACH, Finder, Found, Passage, Text, search, subject_of, texts_of
from longthread.records.hidden import Hidden, Subject, Words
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

        near = {each.turn.pk for each in recent}
        finders = {request.id: _finder(request, details[request.id], recent) for request in requests}
        # The whole history is searched if these messages are a request or its replies, or give a new detail.
        thorough = [
            (each, finders[each.id])
            for each in requests
            if not session or finders[each.id].details != details[each.id] or each.message_pk in near
        ]
        with self.database.read() as connection:
            around = [(finder, _around(connection, request, finder)) for request, finder in thorough]
            held = memories.every_value(connection, user_pk) if thorough else []
        search(self.database, user_pk, [finder for _, finder in thorough])
        for finder, passages in around:
            _read_replies(finder, passages)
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


def shown(connection: Connection, user_pk: int | None, request: Request) -> Hidden:
    """A request as a caller sees it, with what it hides."""

    def words(message_pk: int | None, start: int, end: int) -> Words | None:
        turn = history.text_by_pk(connection, message_pk or 0)
        if turn is None or (session := sessions.session_by_pk(connection, turn.session_pk)) is None:
            return None
        return Words(session_id=session.id, message_id=turn.id, start=start, end=end, text=turn.text[start:end])

    return Hidden(
        id=request.id,
        asked_at=request.asked_at,
        request=words(request.message_pk, request.start, request.end),
        passages=[found for _, *span in hidden.places(connection, user_pk or 0, request.id) if (found := words(*span))],
        memories=[each.memory for each in memories.every_value(connection, user_pk, hidden_by=request.id)],
    )


def undo(connection: Connection, user_pk: int | None, request_id: str) -> Hidden:
    request = next((each for each in hidden.requests(connection, user_pk) if each.id == request_id), None)
    if user_pk is None or request is None:
        raise NotFoundError(f"request_id: this user has made no request {request_id!r} to forget", field="request_id")
    was = shown(connection, user_pk, request)
    withdraw(connection, user_pk, request_id)
    return was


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
        # An LLM's wording cannot be traced exactly.
        if start - len(text) < at < end if at >= 0 else Text(whole[start:end]).long_words & Text(text).words:
            return str(request_id)
    return None


def _read(
    connection: Connection, session: Row[Any], work: Work, known: Sequence[Request]
) -> tuple[list[Request], set[str]]:
    """The new requests among a job's messages, and the ids of the stored ones that these messages take back."""
    new: list[Request] = []
    taken_back: set[int] = set()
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


def _requests(turn: StoredMessage, reading: Reading, project: str) -> Iterator[Request]:
    for found in reading.forgets:
        subject = Subject(about=found.about)
        if found.about == "subject":
            subject = subject_of(turn.text[slice(*found.subject)].removesuffix("'s name"))
        # The id is the same each time that the turn is read.
        name = uuid.uuid5(uuid.NAMESPACE_OID, f"{turn.id} {turn.created_at.timestamp()} {found.start}").hex[:16]
        place = (turn.pk, found.start, found.end, turn.session_pk, turn.seq)
        yield Request(name, turn.created_at, project, subject.model_dump(), *place)


def _finder(request: Request, details: set[int], passages: Iterable[Passage]) -> Finder:
    def is_earlier(turn: StoredMessage) -> bool:
        if turn.session_pk == request.session_pk:
            return turn.seq < request.seq
        return (turn.created_at, turn.pk) < (request.asked_at, request.message_pk or turn.pk + 1)

    finder = Finder(request.subject(), set(details), is_earlier, request.project)
    for passage in passages:
        finder.read(passage)
    return finder


def _around(connection: Connection, request: Request, finder: Finder) -> list[Passage]:
    """Find what the request's own message gives away, and what "forget that" means. Returns it with its replies."""
    if request.session_pk is None:
        return []
    last = history.user_texts_before(connection, request.session_pk, request.seq, 1)
    first = last[0].seq if last else request.seq
    spans = ((first, min(first + REPLY_REACH, request.seq - 1)), (request.seq, request.seq + REPLY_REACH))
    before, (own, *after) = (
        [Passage(turn, request.project) for turn in history.texts_between(connection, request.session_pk, *span)]
        for span in spans
    )
    leading = [
        (p._replace(end=min(p.end, request.start)), each) for p, each in own.sentences if p.start < request.start
    ]
    words = Text(own.turn.text[request.start : request.end])
    if finder.subject.about != "last":
        finder.take(own.turn, [(place, each) for place, each in leading if finder.is_on(each)])
        if span := words.span_of(finder.subject):
            finder.take(own.turn, [(own.place(request.start + span[0], request.start + span[1]), words)])
    elif before and not any(each.values or len(each.long_words) > 2 for _, each in leading):
        finder.take(before[0].turn, before[0].sentences)
        for reply in before[1:]:
            finder.read(reply)
    else:
        finder.take(own.turn, leading)
    return [own, *takewhile(lambda each: not each.by_user, after)]


def _read_replies(finder: Finder, turns: Sequence[Passage]) -> None:
    """An assistant that confirms a request often repeats what it was to forget."""
    said = [each.sentence for each in finder.found.values() if each.sentence.by_user]
    for passage in turns:
        finder.read_details(passage)
    for place, sentence in (each for reply in turns[1:] for each in reply.sentences):
        if finder.is_echo(sentence, said):
            finder.found.setdefault(place, Found(sentence, set()))


def _named(request: Request, finder: Finder, held: Iterable[Stored], texts: Mapping[int, list[Text]]) -> Iterator[int]:
    """The memories that the request plainly names, with the other values of their keys."""
    asked = request.asked_at, request.message_pk or float("inf")
    earlier = [each for each in held if (each.memory.valid_from, each.message_pk or 0) < asked]
    of_all = finder.subject.about == "everything"  # It covers all that the project sees.
    timelines = {
        each.timeline
        for each in earlier
        for project in [each.memory.project or (finder.project if of_all else None)]
        if finder.names(texts[each.pk]) and (finder.is_inside(project) or is_personal(each.searched, loosely=True))
    }
    return (each.pk for each in earlier if each.timeline in timelines)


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
