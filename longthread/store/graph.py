"""The entity graph's edges: which chunk mentions which entity, and which nickname means which speaker."""

from collections import Counter
from collections.abc import Collection, Iterable

from sqlalchemy import Connection, bindparam, exists, select

from longthread.store.database import insert_new
from longthread.store.prepared import Prepared, among
from longthread.store.schema import aliases, chunks, mentions, messages, speakers

# A nickname is stored after the way in which it came up. It takes two votes,
# because "Ever been to Cancun, Mexico?" looks like a form of address too.
_NICKNAME_VOTES = {"Called": 1, "Claims": 2}

_IN_CHUNKS = Prepared(select(mentions.c.chunk_pk, mentions.c.entity).where(among(mentions.c.chunk_pk, "pks")))
_latest = (
    select(mentions.c.chunk_pk)
    .where(mentions.c.user_pk == bindparam("user"), mentions.c.entity == bindparam("entity"))
    .order_by(mentions.c.chunk_pk.desc())
    .limit(bindparam("most"))
)
_in_sessions = exists().where(
    chunks.c.pk == mentions.c.chunk_pk,
    chunks.c.message_pk == messages.c.pk,
    among(messages.c.session_pk + 0, "sessions"),
)
_LATEST, _LATEST_IN_SESSIONS = Prepared(_latest), Prepared(_latest.where(_in_sessions))
_VOTES = Prepared(
    select(aliases.c.entity, aliases.c.other).where(
        aliases.c.user_pk == bindparam("user"), among(aliases.c.entity, "names")
    )
)


def add_mentions(connection: Connection, user_pk: int, found: Iterable[tuple[int, str]]) -> None:
    insert_new(connection, mentions, [{"user_pk": user_pk, "chunk_pk": pk, "entity": entity} for pk, entity in found])


def add_nicknames(connection: Connection, user_pk: int, found: Iterable[tuple[int, str, str, bool]]) -> None:
    """Note, as (chunk, name, speaker, claimed), that a speaker was addressed by a name or gave it as their own."""
    rows = [
        {"user_pk": user_pk, "chunk_pk": pk, "entity": f"{'Claims' if claimed else 'Called'} {name}", "other": speaker}
        for pk, name, speaker, claimed in found
    ]
    insert_new(connection, aliases, rows)


def drop_nicknames_of_the_absent(connection: Connection, session_pk: int) -> None:
    """The nicknames of speakers who have no message left hang on others' chunks, so no foreign key takes them."""
    speaks = select(speakers.c.name).select_from(
        chunks.join(messages).join(speakers, speakers.c.session_pk == messages.c.session_pk)
    )
    speaks = speaks.where(chunks.c.pk == aliases.c.chunk_pk, speakers.c.name == aliases.c.other).correlate(aliases)
    doomed = aliases.delete().where(aliases.c.other.not_in(["user", "assistant"]), ~speaks.exists())
    in_session = select(chunks.c.pk).join(messages).where(messages.c.session_pk == session_pk)
    connection.execute(doomed.where(aliases.c.chunk_pk.in_(in_session)))


def speakers_called(connection: Connection, user_pk: int, names: Collection[str]) -> dict[str, str]:
    """For each name that is a nickname, the speaker who most often answers to it."""
    keys = [f"{way} {name}" for way in _NICKNAME_VOTES for name in names]
    votes: Counter[tuple[str, str]] = Counter()
    for key, speaker in _VOTES.tuples(connection, user=user_pk, names=keys):
        way, _, name = key.partition(" ")
        votes[name, speaker] += _NICKNAME_VOTES[way]
    return dict(sorted((pair for pair in votes if votes[pair] >= 2), key=lambda pair: (votes[pair], pair)))


def entities_in(connection: Connection, chunk_pks: Collection[int]) -> list[tuple[int, str]]:
    return sorted((pk, entity) for pk, entity in _IN_CHUNKS.tuples(connection, pks=chunk_pks))


def chunks_with(
    connection: Connection, user_pk: int, entity: str, most: int, sessions: Collection[int] | None = None
) -> list[int]:
    """The latest chunks that mention an entity."""
    query = _LATEST if sessions is None else _LATEST_IN_SESSIONS
    return query.scalars(connection, user=user_pk, entity=entity, most=most, sessions=sessions)
