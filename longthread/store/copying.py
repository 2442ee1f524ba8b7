"""Copies one database into another, of either kind, keys and all."""

from collections.abc import Collection

from sqlalchemy import Connection, func, select, text

from longthread.store.schema import api_keys, meta, metadata, users

DERIVED = ("chunks", "mentions", "aliases")
"""The tables that indexing makes again."""

_ROWS, _BYTES = 500, 8 << 20


def claim_empty(connection: Connection) -> bool:
    """Keep other writers out until the commit. False if there are users or keys already."""
    if connection.dialect.name != "sqlite":
        connection.execute(text("LOCK TABLE users, api_keys IN EXCLUSIVE MODE"))
    return all(connection.scalar(select(table.c.pk).limit(1)) is None for table in (users, api_keys))


def copy_tables(source: Connection, target: Connection, without: Collection[str] = ()) -> dict[str, int]:
    """All but `meta`, which is about one installation. Returns the rows copied, by table."""
    counts = {}
    for table in metadata.sorted_tables:
        if table is meta or table.name in without:
            continue
        counts[table.name], batch, size = 0, [], 0
        for row in source.execute(select(table).execution_options(yield_per=50)).mappings():
            batch.append(dict(row))
            size += sum(len(value) for value in row.values() if isinstance(value, str))
            counts[table.name] += 1
            if len(batch) >= _ROWS or size >= _BYTES:
                target.execute(table.insert(), batch)
                batch, size = [], 0
        if batch:
            target.execute(table.insert(), batch)
        if target.dialect.name != "sqlite" and counts[table.name] and table.autoincrement_column is not None:
            sequence = func.pg_get_serial_sequence(table.name, "pk")
            target.execute(select(func.setval(sequence, func.max(table.c.pk))))
    return counts
