"""The messages: the source of truth."""

import json
import math
import uuid
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone
from itertools import islice, takewhile
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Select, bindparam, func, or_, select

from longthread.errors import ConflictError, refusal
from longthread.records.base import Page, to_json
from longthread.records.context import Filters
from longthread.records.memories import Source
from longthread.records.messages import (
    MAX_MESSAGE_CHARS,
    Message,
    StoredMessage,
    call_arguments,
    calls_of,
    digest_of,
    speaker_of,
    text_of,
    without_media,
)
from longthread.records.metadata import Flat, of_body
from longthread.records.native import PART_OF, prose
from longthread.records.state import PendingCall
from longthread.store import metadata
from longthread.store.database import in_batches, insert_new
from longthread.store.fairness import paced
from longthread.store.paging import PAGE_CHARS, check_page, leading_rows, page, streamed
from longthread.store.prepared import Prepared
from longthread.store.schema import messages, sessions, speakers

PENDING_REACH = 100  # A call still unanswered after this many messages was given up.
_FIRST_TURNS = 8
_SMALL_CHARS, _ERROR_BYTES = 20_000, 600
_BETWEEN = (
    select(messages)
    .where(messages.c.session_pk == bindparam("session"), messages.c.seq.between(bindparam("first"), bindparam("last")))
    .order_by(messages.c.seq)
)
_BACKWARDS = (
    select(messages)
    .where(messages.c.session_pk == bindparam("session"), messages.c.seq <= bindparam("last"))
    .order_by(messages.c.seq.desc())
    .limit(bindparam("most"))
)
_BY_USER = (messages.c.role == "user", ~messages.c.machine_written)
_USER_TURNS = _BETWEEN.where(*_BY_USER)
_TOOL_TURNS = _BETWEEN.where(messages.c.tool_exchange)
_NEWEST_FIRST = _BETWEEN.order_by(None).order_by(messages.c.seq.desc())
_CALLS_BACKWARDS = _NEWEST_FIRST.where((messages.c.role == "assistant") | (messages.c.seq == bindparam("last")))
_SPEAKERS = Prepared(
    select(speakers.c.name)
    .where(speakers.c.user_pk == bindparam("user"))
    .distinct()
    .order_by(speakers.c.name)
    .limit(200)
)


@dataclass(frozen=True)
class NewMessage:
    """A message made ready for storage, outside the transaction."""

    id: str
    digest: str
    columns: dict[str, Any]
    metadata: Flat

    def chars(self) -> int:
        return len(self.columns["body"])


def draft(sent: Iterable[Message]) -> list[NewMessage]:
    """New ids count up from a random one, since a system call for each would keep other threads from running."""
    now, first_id, drafts = datetime.now(UTC), uuid.uuid4().int, []
    for number, message in enumerate(paced(sent)):
        body = message.body()
        if len(encoded := to_json(body)) > MAX_MESSAGE_CHARS:
            raise refusal(f"messages[{number}]", f"is over {MAX_MESSAGE_CHARS:,} characters; split it")
        said = message.created_at or now
        columns = {
            "role": message.role,
            "speaker": speaker_of(body),
            "created_at": said,
            "utc_offset": int((said.utcoffset() or timedelta()).total_seconds()),
            "stored_at": now,
            "time_inferred": message.time_inferred or message.created_at is None,
            "machine_written": message.machine_written,
            "tool_exchange": bool(message.tool_calls or message.tool_call_id),
            "bytes": len(text_of(body).encode()),
            "body": encoded,
        }
        drafts.append(NewMessage(message.id or f"{first_id + number:032x}", digest_of(body), columns, of_body(body)[0]))
    return drafts


def unseen(connection: Connection, session_pk: int | None, drafts: Sequence[NewMessage]) -> list[NewMessage]:
    """Return the drafts whose ids are new. Raises ConflictError if an id is known with other content."""
    known: dict[str, str] = {}
    for batch in in_batches([each.id for each in drafts]):
        query = select(messages.c.id, messages.c.digest).where(messages.c.session_pk == session_pk)
        known.update((row.id, row.digest) for row in connection.execute(query.where(messages.c.id.in_(batch))))
    fresh, clashes = [], []
    for each in drafts:
        if each.id not in known:
            known[each.id] = each.digest
            fresh.append(each)
        elif known[each.id] != each.digest and not _is_edited_to(connection, session_pk, each):
            clashes.append(each.id)
    if clashes:
        raise ConflictError(
            f"id: {clashes[0]!r} already names a message with other content in this session. "
            "Send the new content under a new id. Nothing was stored.",
            field="id",
            ids=clashes,
        )
    return fresh


def _is_edited_to(connection: Connection, session_pk: int | None, sent: NewMessage) -> bool:
    """An edited message keeps the digest of its first version."""
    turn = None if session_pk is None else find_turn(connection, session_pk, sent.id)
    return turn is not None and digest_of(turn.body) == sent.digest


def append(connection: Connection, session: Row[Any], fresh: Sequence[NewMessage]) -> list[tuple[int, int]]:
    """Store new messages at the end of a locked session. Returns each one's (seq, bytes)."""
    placed = dict(enumerate(fresh, session.last_seq + 1))
    _insert(connection, session, placed, last_seq=max(placed), last_message_at=fresh[-1].columns["created_at"])
    return [(seq, each.columns["bytes"]) for seq, each in placed.items()]


def put_back(connection: Connection, session: Row[Any], seq: int, draft: NewMessage) -> None:
    """Store a message where one was removed."""
    later = select(messages.c.pk).where(messages.c.session_pk == session.pk, messages.c.seq > seq).limit(1)
    ending = {} if connection.scalar(later) else {"last_message_at": draft.columns["created_at"]}
    _insert(connection, session, {seq: draft}, **ending)


def _insert(connection: Connection, session: Row[Any], placed: dict[int, NewMessage], **totals: Any) -> None:
    rows = [
        {"session_pk": session.pk, "seq": seq, "id": each.id, "digest": each.digest, **each.columns}
        for seq, each in placed.items()
    ]
    connection.execute(messages.insert(), rows)
    metadata.put(connection, session, {seq: each.metadata for seq, each in placed.items() if each.metadata})
    names = sorted({row["speaker"] for row in rows if row["role"] in ("user", "assistant")} - {"user", "assistant"})
    insert_new(connection, speakers, [{"session_pk": session.pk, "user_pk": session.user_pk, "name": n} for n in names])
    size = {f"{role}_bytes": sum(row["bytes"] for row in rows if row["role"] == role) for role in ("user", "assistant")}
    totals |= {name: sessions.c[name] + count for name, count in (size | {"messages": len(rows)}).items()}
    connection.execute(sessions.update().where(sessions.c.pk == session.pk).values(totals))


def set_body(connection: Connection, session: Row[Any], turn: StoredMessage, draft: NewMessage) -> None:
    """Store a change that leaves the text as it is."""
    connection.execute(messages.update().where(messages.c.pk == turn.pk), {"body": draft.columns["body"]})
    metadata.put(connection, session, {turn.seq: draft.metadata})


def digest(connection: Connection, message_pk: int) -> str:
    return str(connection.scalar(select(messages.c.digest).where(messages.c.pk == message_pk)))


def list_messages(connection: Connection, session_pk: int, limit: int, cursor: str | None) -> Page[StoredMessage]:
    query = select(messages).where(messages.c.session_pk == session_pk)
    return page(connection, query, messages.c.seq, _turn, limit, cursor)


def cursor_before(connection: Connection, turn: StoredMessage, limit: int) -> str | None:
    """Return the cursor of the page that has this turn in its middle, or later if large messages stand before it."""
    check_page(limit, None)
    earlier = select(messages.c.seq, func.length(messages.c.body)).where(messages.c.session_pk == turn.session_pk)
    earlier = earlier.where(messages.c.seq < turn.seq).order_by(messages.c.seq.desc()).limit(limit // 2)
    first, room = turn.seq, PAGE_CHARS // 2
    for seq, chars in connection.execute(earlier):
        first = seq if (room := room - chars) >= 0 else first
    return str(first - 1)


def resembling(
    connection: Connection, user_pk: int, only: Filters, pattern: str, folded: str
) -> Iterator[StoredMessage]:
    """Yield the turns whose JSON has a LIKE pattern and a case-folded text, and tool traffic with escaped letters."""
    like = messages.c.body.like if connection.dialect.name == "sqlite" else messages.c.body.ilike
    of_tool = messages.c.tool_exchange | messages.c.role.in_(["tool", "function"])
    alike = like(f"%{pattern}%", escape="/") | (of_tool & like("%\\u%", escape="/"))
    query = select(messages).join(sessions).where(*_admitted(user_pk, only), alike)
    with streamed(connection, query) as rows:
        likely = (row for row in rows if not folded or "\\u" in row.body or folded in row.body.casefold())
        yield from (_turn(row, media=False) for row in likely)


def sessions_in(connection: Connection, user_pk: int, only: Filters) -> Sequence[Row[Any]]:
    """Return the sessions that have such messages, oldest first, each with their `size` and their ends."""
    said, seq = messages.c.created_at, messages.c.seq
    ends = {"first": func.min(said), "last": func.max(said), "from_seq": func.min(seq), "to_seq": func.max(seq)}
    query = select(sessions, func.count().label("size"), *(each.label(name) for name, each in ends.items()))
    query = query.join(messages).where(*_admitted(user_pk, only), ~sessions.c.stub).group_by(sessions.c.pk)
    return connection.execute(query.order_by("first", sessions.c.pk)).all()


def _admitted(user_pk: int, only: Filters) -> Iterator[ColumnElement[bool]]:
    yield from (sessions.c.user_pk == user_pk, sessions.c.abandoned_from.is_(None))
    yield from [sessions.c.id == only.session_id] if only.session_id else []
    yield from [messages.c.role == only.role] if only.role else []
    yield from [messages.c.created_at >= only.since] if only.since else []
    yield from [messages.c.created_at < only.until] if only.until else []


def find_turn(connection: Connection, session_pk: int, message_id: str) -> StoredMessage | None:
    query = select(messages).where(messages.c.session_pk == session_pk, messages.c.id == message_id)
    row = connection.execute(query).first()
    return None if row is None else _turn(row)


def message_pk(connection: Connection, user_pk: int, source: Source) -> int | None:
    place = (sessions.c.user_pk == user_pk, sessions.c.id == source.session_id, messages.c.id == source.message_id)
    pk: int | None = connection.scalar(select(messages.c.pk).join(sessions).where(*place))
    return pk


def seqs_of_whole(connection: Connection, turn: StoredMessage) -> list[int]:
    """Return the positions of a turn and of the pieces that were cut from it, which directly follow it."""
    with streamed(connection, _BETWEEN, {"session": turn.session_pk, "first": turn.seq + 1, "last": 2**31 - 1}) as rows:
        pieces = takewhile(lambda row: json.loads(row.body).get(PART_OF) == turn.id, rows)
        return [turn.seq, *(row.seq for row in pieces)]


def turns_between(connection: Connection, session_pk: int, first_seq: int, last_seq: int) -> list[StoredMessage]:
    place = {"session": session_pk, "first": first_seq, "last": last_seq}
    return [_turn(row) for row in connection.execute(_BETWEEN, place).all()]


def texts_between(connection: Connection, session_pk: int, first_seq: int, last_seq: int) -> list[StoredMessage]:
    """Return turns for a reader of their text. They may lack their media, so they must not be stored again."""
    return _texts(connection, _BETWEEN, session_pk, first_seq, last_seq)


def texts_with_fields(
    connection: Connection, session_pk: int, first_seq: int, last_seq: int, fields: Sequence[str]
) -> Iterator[tuple[StoredMessage, str]]:
    """Yield the turns of `texts_between`, each with the text in these fields of an assistant's message."""
    with streamed(connection, _BETWEEN, {"session": session_pk, "first": first_seq, "last": last_seq}) as rows:
        for row in rows:
            body = json.loads(row.body) if fields and row.role == "assistant" else {}
            yield _turn(row, media=False), "\n".join(filter(None, prose([body.get(key) for key in fields])))


def user_texts(connection: Connection, session_pk: int, first_seq: int, last_seq: int) -> list[StoredMessage]:
    """Return those of `texts_between` that the user wrote."""
    return _texts(connection, _USER_TURNS, session_pk, first_seq, last_seq)


def turns_at(connection: Connection, session_pk: int, seqs: Sequence[int]) -> list[StoredMessage]:
    """`seqs` are in order. Those that were erased are left out."""
    query = select(messages).where(messages.c.session_pk == session_pk).order_by(messages.c.seq)
    found = (connection.execute(query.where(messages.c.seq.in_(batch))).all() for batch in in_batches(seqs))
    return [_turn(row) for rows in found for row in rows]


def text_by_pk(connection: Connection, pk: int) -> StoredMessage | None:
    row = connection.execute(select(messages).where(messages.c.pk == pk)).first()
    return None if row is None else _turn(row, media=False)


def keys_after(connection: Connection, session_pk: int, moment: datetime | None) -> Sequence[int]:
    """Return the keys of the session's messages that were said after a moment, or of all."""
    query = select(messages.c.pk).where(messages.c.session_pk == session_pk)
    return connection.scalars(query.where(messages.c.created_at > moment) if moment else query).all()


def user_texts_before(connection: Connection, session_pk: int, seq: int, most: int) -> list[StoredMessage]:
    """Return the latest turns that the user wrote before `seq`, oldest first, as in `texts_between`."""
    return _texts(connection, _NEWEST_FIRST.where(*_BY_USER).limit(most), session_pk, 1, seq - 1)[::-1]


def user_turns_before(connection: Connection, session_pk: int, seq: int, most: int) -> list[StoredMessage]:
    """Return the user's first few turns, and the `most` latest ones before `seq`."""
    query = select(messages.c.seq).where(messages.c.session_pk == session_pk, messages.c.role == "user")
    seqs = list(connection.scalars(query.where(messages.c.seq < seq).order_by(messages.c.seq)))
    return turns_at(connection, session_pk, sorted({*seqs[:_FIRST_TURNS], *seqs[-most:]}))


def turns_backwards(
    connection: Connection, session_pk: int, last_seq: int, media_chars: float = math.inf
) -> Iterator[StoredMessage]:
    """Yield the newest first, read in growing pages, so that a reader who stops early has paid for little.

    Once `media_chars` have been read, the turns are as those of `texts_between`.
    """
    size = 16
    while rows := leading_rows(connection, _BACKWARDS, {"session": session_pk, "last": last_seq, "most": size}):
        for row in rows:
            yield _turn(row, media=media_chars > 0)
            media_chars -= len(row.body)
        if (last_seq := rows[-1].seq - 1) == 0:
            return
        size = min(size * 2, 256)


def sizes(connection: Connection, session_pk: int) -> list[tuple[int, int]]:
    """Return the (seq, bytes) of every message in a session."""
    query = select(messages.c.seq, messages.c.bytes).where(messages.c.session_pk == session_pk)
    return [(row.seq, row.bytes) for row in connection.execute(query.order_by(messages.c.seq))]


def positions(connection: Connection, session_pk: int) -> dict[str, int]:
    """Return each message's seq, by id, in order."""
    query = select(messages.c.id, messages.c.seq).where(messages.c.session_pk == session_pk)
    return {row.id: row.seq for row in connection.execute(query.order_by(messages.c.seq))}


def pending_calls(connection: Connection, session: Row[Any], hidden: Collection[int] = ()) -> list[PendingCall]:
    """Return the latest calls without a result, oldest first. Those in `hidden` messages lack their arguments."""
    pending: dict[str, PendingCall] = {}
    for turn in _texts(connection, _TOOL_TURNS, session.pk, session.last_seq - PENDING_REACH + 1, session.last_seq):
        pending.pop(turn.body.get("tool_call_id") or "", None)
        for call_id, target in ((call_id, target) for call_id, target in calls_of(turn.body) if call_id is not None):
            arguments = "…" if turn.pk in hidden else call_arguments(target)
            pending[call_id] = PendingCall(id=call_id, name=target["name"], arguments=arguments, message_id=turn.id)
    return list(pending.values())


def call_before(connection: Connection, session_pk: int, seq: int, hidden: Collection[int] = ()) -> str | None:
    """Return the call that the result at `seq` answers, as `name(arguments)`, or `name(…)` if it is `hidden`."""
    place = {"session": session_pk, "first": seq - PENDING_REACH, "last": seq}
    with streamed(connection, _CALLS_BACKWARDS, place) as rows:
        result, *_ = [json.loads(row.body) for row in islice(rows, 1)] or [{}]
        for pk, body in ((row.pk, json.loads(row.body)) for row in rows):
            calls = [call for call in body.get("tool_calls") or () if call["id"] == result.get("tool_call_id")]
            legacy = body.get("function_call") if result.get("role") == "function" else None
            if calls or legacy:
                text = text_of({"tool_calls": calls[:1], "function_call": legacy})
                return text.partition("(")[0] + "(…)" if pk in hidden else text
    return None


def user_seqs(connection: Connection, session_pk: int, first: int, last: int, most: int | None = None) -> list[int]:
    query = _USER_TURNS.with_only_columns(messages.c.seq).limit(most)
    return list(connection.scalars(query, {"session": session_pk, "first": first, "last": last}))


def replies(connection: Connection, session_pk: int, first: int, last: int, most: int) -> list[StoredMessage]:
    """Return the assistant's latest messages, newest first, as in `texts_between`."""
    query = _NEWEST_FIRST.where(messages.c.role == "assistant", ~messages.c.machine_written)
    return _texts(connection, query.limit(most), session_pk, first, last)


def tool_turns(
    connection: Connection, session_pk: int, first: int, last: int, most: int, naming: Collection[str] = ()
) -> list[StoredMessage]:
    """Return the latest calls and short results, such as errors. `naming` keeps those with one of these words."""
    wanted = (messages.c.role == "assistant") | (messages.c.bytes < _ERROR_BYTES)
    named = [or_(*map(messages.c.body.contains, naming))] if naming else []
    query = _NEWEST_FIRST.where(messages.c.tool_exchange, wanted, *named).limit(most)
    return _texts(connection, query, session_pk, first, last)[::-1]


def speaker_names(connection: Connection, user_pk: int) -> list[str]:
    return _SPEAKERS.scalars(connection, user=user_pk)


def _texts(connection: Connection, query: Select[Any], session_pk: int, first: int, last: int) -> list[StoredMessage]:
    with streamed(connection, query, {"session": session_pk, "first": first, "last": last}) as rows:
        return [_turn(row, media=False) for row in rows]


def _turn(row: Row[Any], *, media: bool = True) -> StoredMessage:
    said = row.created_at.astimezone(timezone(timedelta(seconds=row.utc_offset)))
    body = json.loads(row.body)
    if not media and len(row.body) > _SMALL_CHARS:
        body = without_media(body)
    return StoredMessage(row.pk, row.session_pk, row.seq, row.id, body, said, row.time_inferred, row.machine_written)
