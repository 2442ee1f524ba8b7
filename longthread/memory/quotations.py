"""Reads the user's stored turns, and makes memories that quote them word for word."""

import hashlib
from collections.abc import Callable

from sqlalchemy import Connection

from longthread.jobs.queue import Work
from longthread.memory.reading import SCENE_TURNS, Reading, Statement, acting_after, readings
from longthread.records.messages import StoredMessage
from longthread.store import groups, history
from longthread.store.memories import Entry

Read = list[tuple[StoredMessage, Reading]]


def read_turns(
    connection: Connection, work: Work, matters: Callable[[Reading], object] = lambda each: each.own
) -> Read:
    """The user's own turns among a job's messages, each with what it says.

    The turns before them are searched for a role-play only if one of these readings `matters`.
    """
    assert work.session_pk is not None
    turns = history.user_texts(connection, work.session_pk, work.first_seq, work.last_seq)
    others = groups.others(connection, work.session_pk) if turns else set()
    turns = [turn for turn in turns if turn.speaker not in others]
    texts = [turn.text for turn in turns]
    read = list(readings(texts))
    if any(map(matters, read)):
        before = history.user_texts_before(connection, work.session_pk, work.first_seq, SCENE_TURNS)
        if acting := acting_after([turn.text for turn in before]):
            read = list(readings(texts, acting))
    return list(zip(turns, read, strict=True))


def key_of(text: str, prefix: str = "said") -> str:
    """The same words get the same key, so saying a thing again does not multiply it."""
    words = " ".join(text.casefold().split()).rstrip(".!。！")
    return f"{prefix}-{hashlib.blake2b(words.encode(), digest_size=8).hexdigest()}"


def quotation(turn: StoredMessage, said: Statement) -> Entry:
    return Entry(
        key_of(said.text, "said" if said.sure else "unsure"),
        said.text,
        said.kind,
        "quoted",
        turn.created_at,
        message_pk=turn.pk,
        applies_when=said.condition,
        status="current" if said.sure else "unsure",
    )


def quoted(turn: StoredMessage, reading: Reading) -> list[Entry]:
    return list({entry.key: entry for entry in (quotation(turn, each) for each in reading.statements)}.values())
