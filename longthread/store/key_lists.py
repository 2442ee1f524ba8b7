"""`column IN (thousands of keys)` as one parameter, where SQLAlchemy would compile a placeholder for each key."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import ColumnElement, Text, TypeDecorator, bindparam
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from longthread.store.schema import Json


class _Keys(TypeDecorator[Collection[int]]):
    """A JSON array, which is also PostgreSQL's array once the brackets are braces."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Collection[int] | None, dialect: Any) -> str:
        listed = ",".join(map(str, sorted(value or ())))
        return f"[{listed}]" if dialect.name == "sqlite" else f"{{{listed}}}"


class _Rows(FunctionElement[Any]):
    inherit_cache = True


class _TextRows(FunctionElement[Any]):
    inherit_cache = True


@compiles(_Rows, "sqlite")
@compiles(_TextRows, "sqlite")
def _from_json(rows: FunctionElement[Any], compiler: Any, **options: Any) -> str:
    return f"(SELECT value FROM json_each({compiler.process(rows.clauses, **options)}))"


@compiles(_Rows)
def _from_array(rows: _Rows, compiler: Any, **options: Any) -> str:
    return f"(SELECT unnest(CAST({compiler.process(rows.clauses, **options)} AS BIGINT[])))"


@compiles(_TextRows)
def _from_texts(rows: _TextRows, compiler: Any, **options: Any) -> str:
    return f"(SELECT json_array_elements_text(CAST({compiler.process(rows.clauses, **options)} AS JSON)))"


def among_texts(column: ColumnElement[str], parameter: str) -> ColumnElement[bool]:
    """The parameter takes a list."""
    return column.bool_op("IN")(_TextRows(bindparam(parameter, type_=Json)))


def among(column: ColumnElement[int], parameter: str) -> ColumnElement[bool]:
    return column.bool_op("IN")(_Rows(bindparam(parameter, type_=_Keys)))
