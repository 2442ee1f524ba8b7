"""The entity graph's edges: which chunk mentions which entity, and which names mean the same."""

from collections import Counter
from collections.abc import Collection, Iterable

from sqlalchemy import Connection, bindparam, exists, func, or_, select

from longthread.store.database import insert_new
from longthread.store.key_lists import among, among_texts
from longthread.store.prepared import Prepared
from longthread.store.schema import aliases, chunks, mentions, messages, speakers

# Nicknames share the aliases' table: an entity's key is case-folded, so none begins like these. It takes two votes,
# because "Ever been to Cancun, Mexico?" looks like a form of address too.
_NICKNAME_VOTES = {"Called": 1, "Claims": 2}

_IN_CHUNKS = Prepared(select(mentions.c.chunk_pk, mentions.c.entity).where(among(mentions.c.chunk_pk, "pks")))
_latest = (
    select(mentions.c.chunk_pk)
    .where(mentions.c.user_pk == bindparam("user"), mentions.c.entity == bindparam("entity"))
    .order_by(mentions.c.chunk_pk.desc())
    .limit(bindparam("most"))
)
_other_names = select(aliases.c.entity, aliases.c.other).where(
    aliases.c.user_pk == bindparam("user"), among_texts(aliases.c.entity, "names")
)
_in_sessions = exists().where(chunks.c.message_pk == messages.c.pk, among(messages.c.session_pk + 0, "sessions"))
_LATEST, _OTHER_NAMES = Prepared(_latest), Prepared(_other_names)
_LATEST_IN_SESSIONS = Prepared(_latest.where(_in_sessions.where(chunks.c.pk == mentions.c.chunk_pk)))
_OTHER_NAMES_IN_SESSIONS = Prepared(_other_names.where(_in_sessions.where(chunks.c.pk == aliases.c.chunk_pk)))


def add_mentions(connection: Connection, user_pk: int, found: Iterable[tuple[int, str]]) -> None:
    insert_new(connection, mentions, [{"user_pk": user_pk, "chunk_pk": pk, "entity": entity} for pk, entity in found])


def add_aliases(connection: Connection, user_pk: int, found: Iterable[tuple[int, str, str]]) -> None:
    rows = [
        {"user_pk": user_pk, "chunk_pk": pk, "entity": entity, "other": other}
        for pk, one, two in found
        for entity, other in ((one, two), (two, one))
    ]
    insert_new(connection, aliases, rows)


def add_nicknames(connection: Connection, user_pk: int, found: Iterable[tuple[int, str, str, bool]]) -> None:
    """Note, as (chunk, name, speaker, claimed), that a speaker was addressed by a name or gave it as their own."""
    rows = [
        {"user_pk": user_pk, "chunk_pk": pk, "entity": f"{'Claims' if claimed else 'Called'} {name}", "other": speaker}
        for pk, name, speaker, claimed in found
    ]
    insert_new(connection, aliases, rows)


def drop_nicknames_of_the_absent(connection: Connection, session_pk: int) -> None:
    """Of speakers with no message left in the session. They hang on others' chunks, so no foreign key takes them."""
    # LIKE would ignore case on SQLite, and take the entity "called home" too.
    is_nickname = or_(*(func.substr(aliases.c.entity, 1, len(way)) == way for way in _NICKNAME_VOTES))
    speaks = select(speakers.c.name).select_from(
        chunks.join(messages).join(speakers, speakers.c.session_pk == messages.c.session_pk)
    )
    speaks = speaks.where(chunks.c.pk == aliases.c.chunk_pk, speakers.c.name == aliases.c.other).correlate(aliases)
    doomed = aliases.delete().where(is_nickname, aliases.c.other.not_in(["user", "assistant"]), ~speaks.exists())
    in_session = select(chunks.c.pk).join(messages).where(messages.c.session_pk == session_pk)
    connection.execute(doomed.where(aliases.c.chunk_pk.in_(in_session)))


def speakers_called(connection: Connection, user_pk: int, names: Collection[str]) -> dict[str, str]:
    """For each name that is a nickname, the speaker who most often answers to it."""
    keys = [f"{way} {name}" for way in _NICKNAME_VOTES for name in names]
    votes: Counter[tuple[str, str]] = Counter()
    for key, speaker in _OTHER_NAMES.rows(connection, user=user_pk, names=keys):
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


def other_names(
    connection: Connection, user_pk: int, names: Collection[str], sessions: Collection[int] | None = None
) -> list[tuple[str, str]]:
    query = _OTHER_NAMES if sessions is None else _OTHER_NAMES_IN_SESSIONS
    rows = query.rows(connection, user=user_pk, names=list(names), sessions=sessions)
    return sorted({(entity, other) for entity, other in rows})
