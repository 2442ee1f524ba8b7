"""What users have asked in chat to be forgotten, as a caller sees it."""

from sqlalchemy import Connection

from longthread.errors import NotFoundError
from longthread.memory.hiding import withdraw
from longthread.records.hidden import Hidden, Words
from longthread.store import hidden, history, memories, sessions
from longthread.store.hidden import Request


def listing(connection: Connection, user_pk: int | None) -> list[Hidden]:
    return [shown(connection, user_pk, each) for each in hidden.requests(connection, user_pk)]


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
