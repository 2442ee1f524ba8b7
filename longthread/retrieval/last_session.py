"""Pick up an earlier conversation: which one it is, and how it ended."""

from collections import Counter
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from sqlalchemy import Row

from longthread.index.vectors import Scope
from longthread.retrieval import cues
from longthread.retrieval.rank import Ranking
from longthread.retrieval.table import Table
from longthread.store import chunks, history, sessions
from longthread.store.catalogue import ChunkReader
from longthread.store.chunks import Chunk

_SESSIONS_TRIED, _MESSAGES, _MOST_TOKENS = 8, 12, 3000
_MIDDLE_DELAY = 4
_ON_SUBJECT = 0.2


@dataclass(frozen=True)
class Ending:
    session: Row[Any]
    chunks: list[Chunk]
    """The most needed first."""


def last_ending(
    reader: ChunkReader, scope: Scope, new_pk: int | None, about: Ranking, room: int, project: str | None
) -> Ending | None:
    """The end of the latest session with more than greetings in it; of the latest on a subject, if one was found.

    A project's own sessions go before those of none.
    """
    among = [pk for pk in ({scope.session_pk} - {None} or _on_subject(about)) if pk and pk != new_pk]
    connection, room = reader.connection, min(room, _MOST_TOKENS)
    for session in sessions.latest(connection, scope.user_pk, among or scope.sessions, _SESSIONS_TRIED, project):
        first = session.last_seq - _MESSAGES + 1
        found = chunks.shown_between(connection, session.pk, first, session.last_seq)
        # A run of tool calls makes no sense without the request that set it off.
        asked = history.last_user_seq(connection, session.pk) or first
        request = chunks.shown_between(connection, session.pk, asked, asked) if asked < first else []
        table = Table.of(reader, {chunk.pk for chunk in found + request})
        admitted = set(table.only(table.within(scope)).pks)
        found, request = ([chunk for chunk in part if chunk.pk in admitted] for part in (found, request))
        said = found if session.messages > _MESSAGES else [chunk for chunk in found if chunk.from_user] or found
        if session.pk != new_pk and not all(cues.is_pleasantry(chunk.text) for chunk in said):
            request = _within(request, room // 4)
            return Ending(session, request + _within(found, room))
    return None


def _on_subject(ranking: Ranking) -> set[int]:
    by_session: Counter[int] = Counter()
    for pk, chance in zip(
        ranking.table["session_pk"].tolist(), ranking.shares() if ranking.needed else (), strict=False
    ):
        by_session[pk] += chance
    most = max(by_session.values(), default=0)
    return {pk for pk, chance in by_session.items() if chance >= _ON_SUBJECT * most}


def _within(found: list[Chunk], room: int) -> list[Chunk]:
    """Newest first. The middle of a long message waits, so that one reply does not push out the request before it."""
    ranked = []
    for age, (_, group) in enumerate(groupby(reversed(found), lambda chunk: chunk.message_pk)):
        parts = list(group)
        ranked += [(age + _MIDDLE_DELAY * (0 < at < len(parts) - 1), chunk) for at, chunk in enumerate(parts)]
    taken: list[Chunk] = []
    for _, chunk in sorted(ranked, key=lambda pair: pair[0]):
        if (room := room - chunk.tokens) < 0 and taken:
            break
        taken.append(chunk)
    return taken
