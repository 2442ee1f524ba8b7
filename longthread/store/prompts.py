"""Drops what is stored of proxied prompts, when a record that they hold is erased or edited."""

from bisect import bisect_left
from collections.abc import Collection, Mapping

from sqlalchemy import Connection, select

from longthread.store.schema import (
    compactions,
    recollection_sources,
    recollections,
    sessions,
    users,
)


def drop_compactions(connection: Connection, session_pk: int) -> None:
    connection.execute(compactions.delete().where(compactions.c.session_pk == session_pk))


def drop(connection: Connection, user_pk: int, keys: Mapping[str, Collection[int]] | None) -> None:
    """Drop each recollection that may hold these messages or memories, and the later ones that relied on it.

    With None, all the user's recollections go.
    """
    # This comes first, so that a prompt that is being built from these records is either refused or seen below.
    connection.execute(users.update().where(users.c.pk == user_pk).values(cache_epoch=users.c.cache_epoch + 1))
    sources, own = recollection_sources.c, recollections.c
    if keys is None:
        theirs = select(sessions.c.pk).where(sessions.c.user_pk == user_pk)
        connection.execute(recollections.delete().where(own.session_pk.in_(theirs)))
    near = select(own.session_pk, own.compaction_pk, own.pk, sources.first, sources.last)
    near = near.join_from(recollection_sources, recollections).where(sources.user_pk == user_pk).order_by(own.pk)
    for kind, gone in ((kind, sorted(pks)) for kind, pks in (keys or {}).items() if pks):
        earliest: dict[tuple[int, int | None], int] = {}
        for row in connection.execute(
            near.where(sources.kind == kind, sources.last >= gone[0], sources.first <= gone[-1])
        ):
            if gone[bisect_left(gone, row.first)] <= row.last:
                earliest.setdefault((row.session_pk, row.compaction_pk), row.pk)
        for (session_pk, compaction_pk), pk in earliest.items():
            later = (own.session_pk == session_pk, own.compaction_pk == compaction_pk, own.pk >= pk)
            connection.execute(recollections.delete().where(*later))
