"""The entity graph's edges: which chunk mentions which entity, and which names mean the same."""

from collections.abc import Collection, Iterable

from sqlalchemy import Connection, bindparam, select

from longthread.store.database import insert_new
from longthread.store.schema import aliases, mentions

_IN_CHUNKS = select(mentions.c.chunk_pk, mentions.c.entity).where(
    mentions.c.chunk_pk.in_(bindparam("pks", expanding=True))
)
_LATEST = (
    select(mentions.c.chunk_pk)
    .where(mentions.c.user_pk == bindparam("user"), mentions.c.entity == bindparam("entity"))
    .order_by(mentions.c.chunk_pk.desc())
    .limit(bindparam("most"))
)
_OTHER_NAMES = select(aliases.c.entity, aliases.c.other).where(
    aliases.c.user_pk == bindparam("user"), aliases.c.entity.in_(bindparam("names", expanding=True))
)


def add_mentions(connection: Connection, user_pk: int, found: Iterable[tuple[int, str]]) -> None:
    insert_new(connection, mentions, [{"user_pk": user_pk, "chunk_pk": pk, "entity": entity} for pk, entity in found])


def add_aliases(connection: Connection, user_pk: int, found: Iterable[tuple[int, str, str]]) -> None:
    rows = [
        {"user_pk": user_pk, "chunk_pk": pk, "entity": entity, "other": other}
        for pk, one, two in found
        for entity, other in ((one, two), (two, one))
    ]
    insert_new(connection, aliases, rows)


def entities_in(connection: Connection, chunk_pks: Collection[int]) -> list[tuple[int, str]]:
    return sorted((pk, entity) for pk, entity in connection.execute(_IN_CHUNKS, {"pks": list(chunk_pks)}))


def chunks_with(connection: Connection, user_pk: int, entity: str, most: int) -> list[int]:
    """The latest chunks that mention an entity."""
    return list(connection.scalars(_LATEST, {"user": user_pk, "entity": entity, "most": most}))


def other_names(connection: Connection, user_pk: int, names: Collection[str]) -> list[tuple[str, str]]:
    rows = connection.execute(_OTHER_NAMES, {"user": user_pk, "names": list(names)})
    return sorted({(entity, other) for entity, other in rows})
