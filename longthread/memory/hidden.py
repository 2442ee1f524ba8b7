"""What users have asked in chat to be forgotten, as a caller sees it and as an archive carries it."""

from collections.abc import Sequence

from sqlalchemy import Connection

from longthread.errors import NotFoundError
from longthread.jobs import queue
from longthread.jobs.queue import Work
from longthread.memory.hiding import withdraw
from longthread.records.hidden import ArchivedRequest, Hidden, Span, Words
from longthread.store import archives, hidden, history, memories, sessions
from longthread.store.hidden import Place, Request


def listing(connection: Connection, user_pk: int | None) -> list[Hidden]:
    return (
        [] if user_pk is None else [_shown(connection, user_pk, each) for each in hidden.requests(connection, user_pk)]
    )


def undo(connection: Connection, user_pk: int | None, request_id: str) -> Hidden:
    request = next((each for each in hidden.requests(connection, user_pk) if each.id == request_id), None)
    if user_pk is None or request is None:
        raise NotFoundError(f"request_id: this user has made no request {request_id!r} to forget", field="request_id")
    was = _shown(connection, user_pk, request)
    withdraw(connection, user_pk, request_id)
    return was


def archived(connection: Connection, user_pk: int) -> list[ArchivedRequest]:
    def span(words: Words) -> Span:
        return Span(**words.model_dump(exclude={"text"}))

    return [
        ArchivedRequest(
            id=request.id,
            asked_at=request.asked_at,
            request=span(shown.request) if shown.request else None,
            subject=request.subject() if request.stored_subject else None,
            project=request.project or None,
            passages=list(map(span, shown.passages)),
            memory_keys=sorted({each.key for each in shown.memories}),
        )
        for request in hidden.requests(connection, user_pk)
        for shown in [_shown(connection, user_pk, request)]
    ]


def restore(connection: Connection, user_pk: int, found: Sequence[ArchivedRequest]) -> None:
    def place(span: Span | None) -> Place | None:
        pk = span and archives.message_pk(connection, user_pk, span)
        turn = history.text_by_pk(connection, pk) if pk else None
        return Place(turn.session_pk, turn.pk, span.start, span.end) if span and turn else None

    known = {each.id for each in hidden.requests(connection, user_pk)}
    for each in found:
        if each.id not in known:
            _, *own = place(each.request) or (None, None, 0, 0)
            subject = each.subject.model_dump() if each.subject else {}
            hidden.put(
                connection, user_pk, Request._make((each.id, each.asked_at, each.project or "", subject, *own, None, 0))
            )
        hidden.add_places(connection, user_pk, each.id, dict.fromkeys(filter(None, map(place, each.passages)), ()))
        values = (one for key in each.memory_keys for one in memories.every_value(connection, user_pk, key=key))
        scope = (e for e in values if not each.project or e.memory.project in (None, each.project))
        hidden.add_memories(connection, each.id, [e.pk for e in scope if e.memory.valid_from <= each.asked_at])
    if found or known:
        queue.enqueue_once(connection, "hide", Work(user_pk))


def _shown(connection: Connection, user_pk: int, request: Request) -> Hidden:
    places = hidden.places(connection, user_pk, request.id)
    return Hidden(
        id=request.id,
        asked_at=request.asked_at,
        request=_words(connection, request.message_pk, request.start, request.end),
        passages=[words for each in places if (words := _words(connection, each.message_pk, each.start, each.end))],
        memories=[each.memory for each in memories.every_value(connection, user_pk, hidden_by=request.id)],
    )


def _words(connection: Connection, message_pk: int | None, start: int, end: int) -> Words | None:
    turn = history.text_by_pk(connection, message_pk) if message_pk else None
    session = sessions.session_by_pk(connection, turn.session_pk) if turn else None
    if turn is None or session is None:
        return None
    return Words(session_id=session.id, message_id=turn.id, start=start, end=end, text=turn.text[start:end])
