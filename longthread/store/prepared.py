"""Queries that every context makes.

SQLite answers one in a few microseconds, and SQLAlchemy takes several times as long to ask. So each is compiled once,
and then goes straight to the driver. On PostgreSQL the round trip is the greater cost, and they go the usual way.
"""

import sqlite3
from collections import namedtuple
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from sqlalchemy import Connection, Select, exc
from sqlalchemy.dialects import sqlite

_DIALECT = sqlite.dialect(paramstyle="named")

_Convert = Callable[[Any], Any]


class _Compiled(NamedTuple):
    sql: str
    constants: dict[str, Any]
    made: dict[str, Callable[[], Any]]
    to_driver: dict[str, _Convert]
    from_driver: dict[int, _Convert]
    make_row: _Convert


class Prepared:
    """A list that differs from call to call must go through `among`, or it would change the query's text."""

    def __init__(self, query: Select[*tuple[Any, ...]]) -> None:
        self._query = query

    def rows(self, connection: Connection, **values: Any) -> Sequence[Any]:
        """Named tuples."""
        found = self.tuples(connection, **values)
        return list(map(self._compiled.make_row, found)) if connection.dialect.name == "sqlite" else found

    def tuples(self, connection: Connection, **values: Any) -> Sequence[Any]:
        if connection.dialect.name != "sqlite":
            return connection.execute(self._query, values).all()
        sql, constants, made, to_driver, from_driver, _ = self._compiled
        values = constants | {name: make() for name, make in made.items()} | values
        for name, convert in to_driver.items():
            values[name] = convert(values[name])
        try:
            rows: list[Any] = connection.connection.cursor().execute(sql, values).fetchall()
        except sqlite3.Error as error:
            raise exc.DBAPIError.instance(sql, None, error, sqlite3.Error) from error
        if from_driver and rows:
            columns: list[Any] = list(zip(*rows, strict=True))
            for at, convert in from_driver.items():
                columns[at] = map(convert, columns[at])
            return list(zip(*columns, strict=True))
        return rows

    def first(self, connection: Connection, **values: Any) -> Any:
        return next(iter(self.rows(connection, **values)), None)

    def scalars(self, connection: Connection, **values: Any) -> list[Any]:
        return [row[0] for row in self.tuples(connection, **values)]

    def scalar(self, connection: Connection, **values: Any) -> Any:
        return next(iter(self.scalars(connection, **values)), None)

    @cached_property
    def _compiled(self) -> _Compiled:
        compiled, columns = self._query.compile(dialect=_DIALECT), self._query.selected_columns
        binds = {name: each for each, name in compiled.bind_names.items()}
        to_driver = {name: each.type.dialect_impl(_DIALECT).bind_processor(_DIALECT) for name, each in binds.items()}
        from_driver = [each.type.dialect_impl(_DIALECT).result_processor(_DIALECT, None) for each in columns]
        return _Compiled(
            compiled.string,
            {name: each.value for name, each in binds.items() if not each.required},
            {name: each.callable for name, each in binds.items() if each.callable},
            {name: convert for name, convert in to_driver.items() if convert},
            {at: convert for at, convert in enumerate(from_driver) if convert},
            namedtuple("Row", columns.keys(), rename=True)._make,  # type: ignore[attr-defined]
        )
