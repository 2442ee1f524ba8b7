"""Queries that every context makes.

SQLite answers one in a few microseconds, and SQLAlchemy takes several times as long to ask. So each is compiled once,
and then goes straight to the driver. On PostgreSQL the round trip is the greater cost, and they go the usual way.
"""

import json
import sqlite3
from collections import namedtuple
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, TypeDecorator, bindparam, cast, exc, literal_column, types
from sqlalchemy.dialects import sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

_DIALECT = sqlite.dialect(paramstyle="named")
_ENCODER = json.JSONEncoder(default=int)


class Prepared:
    """A list that differs from call to call must go through `among`, or it would change the query's text."""

    def __init__(self, query: Select[*tuple[Any, ...]]) -> None:
        self._query = query
        self._row: Any = namedtuple("Row", query.selected_columns.keys(), rename=True)  # type: ignore[misc]

    def rows(self, connection: Connection, **values: Any) -> Sequence[Any]:
        return list(map(self._row._make, self.tuples(connection, **values)))

    def tuples(self, connection: Connection, **values: Any) -> Sequence[Any]:
        if connection.dialect.name != "sqlite":
            return connection.execute(self._query, values).all()
        compiled, to_driver, from_driver = self._compiled
        sql, values = compiled.string, compiled.construct_params(values)
        values |= {name: convert(values[name]) for name, convert in to_driver.items() if convert}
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
    def _compiled(self) -> tuple[Any, dict[str, Any], dict[int, Any]]:
        """The statement, and the conversions of its parameters and of its columns."""
        compiled, columns = self._query.compile(dialect=_DIALECT), self._query.selected_columns
        binds = {name: each for each, name in compiled.bind_names.items()}
        to_driver = {name: each.type.dialect_impl(_DIALECT).bind_processor(_DIALECT) for name, each in binds.items()}
        from_driver = [each.type.dialect_impl(_DIALECT).result_processor(_DIALECT, None) for each in columns]
        return compiled, to_driver, {at: convert for at, convert in enumerate(from_driver) if convert}


class _Keys(TypeDecorator[Collection[Any]]):
    impl = types.Text
    cache_ok = True

    def process_bind_param(self, value: Collection[Any] | None, dialect: object) -> str:
        return _ENCODER.encode(sorted(value or ()))


class _Rows(FunctionElement[Any]):
    inherit_cache = True


@compiles(_Rows)
def _from_json(rows: _Rows, compiler: Any, **options: Any) -> str:
    value, keys = (compiler.process(clause, **options) for clause in rows.clauses)
    is_sqlite = compiler.dialect.name == "sqlite"
    source = f"json_each({keys})" if is_sqlite else f"json_array_elements_text(CAST({keys} AS JSON))"
    return f"(SELECT {value} FROM {source})"


def among(column: ColumnElement[Any], parameter: str) -> ColumnElement[bool]:
    """Make `column IN (keys)` with one parameter, where SQLAlchemy would compile a placeholder for each key."""
    kind = types.BigInteger() if isinstance(column.type, types.Integer) else column.type
    return column.bool_op("IN")(_Rows(cast(literal_column("value"), kind), bindparam(parameter, type_=_Keys)))
