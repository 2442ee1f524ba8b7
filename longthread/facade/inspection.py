"""Views of a user's data that only the inspector needs."""

import unicodedata

from sqlalchemy import Connection

from longthread.errors import InvalidInputError, NotFoundError
from longthread.facade.core import Core
from longthread.records.base import check_id, storable
from longthread.records.inspection import (
    LINE_CHARS,
    Browse,
    Entity,
    Line,
    Mention,
    Neighbourhood,
    Place,
    Previews,
    Task,
    Transcript,
)
from longthread.records.messages import Turn
from longthread.retrieval.quoting import time_of
from longthread.store import chunks, graph, history, inspection
from longthread.store.chunks import Chunk

_PREVIEWS = 50
_MOST_LISTED = 200
_MOST_NEIGHBOURS = 16
_SAMPLED_MENTIONS = 200
_QUOTED_MENTIONS = 30


class Inspection:
    def __init__(self, core: Core) -> None:
        self._core = core

    def previews(self, user_id: str, browse: Browse) -> Previews:
        with self._core.database.read() as connection:
            user_pk = self._core.find_user(connection, user_id)
            if user_pk is None:
                return Previews(sessions=[], total=0)
            return inspection.previews(connection, user_pk, storable(browse.containing), browse.offset, _PREVIEWS)

    def transcript(self, user_id: str, session_id: str, place: Place) -> Transcript:
        if sum(anchor is not None for anchor in (place.around, place.before, place.after)) > 1:
            raise InvalidInputError("around: give only one of around, before and after", field="around")
        with self._core.database.read() as connection:
            session = self._core.require_session(connection, user_id, session_id)
            seqs = _seqs(connection, session.pk, session.last_seq, place)
            if not seqs:
                return Transcript(lines=[], earlier=0, later=0)
            turns = history.turns_between(connection, session.pk, seqs[0], seqs[-1])
            earlier, later = inspection.count_outside(connection, session.pk, seqs[0], seqs[-1])
        lines = [_line(turn, place.offset if turn.id == place.around else 0) for turn in turns]
        return Transcript(lines=lines, earlier=earlier, later=later)

    def entities(self, user_id: str, containing: str = "") -> list[Entity]:
        """The most mentioned first."""
        with self._core.database.read() as connection:
            user_pk = self._core.find_user(connection, user_id)
            if user_pk is None:
                return []
            return inspection.commonest_entities(connection, user_pk, _key(storable(containing)), _MOST_LISTED)

    def neighbourhood(self, user_id: str, name: str) -> Neighbourhood:
        entity = _key(check_id(name, "name"))
        with self._core.database.read() as connection:
            user_pk = self._core.find_user(connection, user_id)
            pks = [] if user_pk is None else graph.chunks_with(connection, user_pk, entity, _SAMPLED_MENTIONS)
            if user_pk is None or not pks:
                raise NotFoundError(f"name: this user's history does not mention {name!r}", field="name")
            quoted = chunks.load(connection, user_pk, pks[:_QUOTED_MENTIONS])
            return Neighbourhood(
                name=entity,
                mentions=inspection.count_mentions(connection, user_pk, entity),
                aliases=[other for _, other in graph.other_names(connection, user_pk, [entity])[:_MOST_NEIGHBOURS]],
                neighbours=inspection.entities_beside(connection, entity, pks, _MOST_NEIGHBOURS),
                sampled=len(pks),
                latest=[_mention(chunk) for chunk in sorted(quoted, key=lambda chunk: (-chunk.said, -chunk.pk))],
            )

    def tasks(self, user_id: str) -> list[Task]:
        """The most recently changed first."""
        with self._core.database.read() as connection:
            user_pk = self._core.find_user(connection, user_id)
            return [] if user_pk is None else inspection.latest_tasks(connection, user_pk, _MOST_LISTED)

    def agents(self, user_id: str) -> list[str]:
        """Those that have a private memory or state."""
        with self._core.database.read() as connection:
            user_pk = self._core.find_user(connection, user_id)
            return [] if user_pk is None else inspection.agent_ids(connection, user_pk, _MOST_LISTED)


def _key(name: str) -> str:
    """A typed name in the form that the graph stores."""
    return unicodedata.normalize("NFKC", name.casefold()).strip()


def _seqs(connection: Connection, session_pk: int, last_seq: int, place: Place) -> list[int]:
    if place.after is not None:
        return inspection.seqs_after(connection, session_pk, place.after, place.limit)
    if place.around is None:
        before = last_seq + 1 if place.before is None else place.before
        return inspection.seqs_before(connection, session_pk, before, place.limit)
    middle = inspection.seq_of(connection, session_pk, place.around)
    if middle is None:
        raise NotFoundError(f"around: this session has no message {place.around!r}", field="around")
    earlier = inspection.seqs_before(connection, session_pk, middle, place.limit // 2)
    return earlier + inspection.seqs_after(connection, session_pk, middle - 1, place.limit - len(earlier))


def _line(turn: Turn, offset: int) -> Line:
    text = turn.text
    offset = min(offset, len(text)) if len(text) > LINE_CHARS else 0
    plain = ("seq", "id", "role", "speaker", "created_at", "time_inferred", "machine_written")
    return Line(
        **{name: getattr(turn, name) for name in plain},
        text=text[offset : offset + LINE_CHARS],
        offset=offset,
        length=len(text),
    )


def _mention(chunk: Chunk) -> Mention:
    plain = ("text", "session_id", "message_id", "role", "speaker", "start", "end")
    return Mention(**{name: getattr(chunk, name) for name in plain}, created_at=time_of(chunk))
