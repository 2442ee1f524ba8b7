"""`column IN (thousands of keys)` as one parameter, where SQLAlchemy would compile a placeholder for each key."""

import json
from collections.abc import Collection
from typing import Any

from sqlalchemy import ColumnElement, Text, TypeDecorator, bindparam, cast, literal_column
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement


class _Keys(TypeDecorator[Collection[Any]]):
    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Collection[Any] | None, dialect: object) -> str:
        return json.dumps(sorted(value or ()), default=int)


class _Rows(FunctionElement[Any]):
    inherit_cache = True


@compiles(_Rows)
def _from_json(rows: _Rows, compiler: Any, **options: Any) -> str:
    value, keys = (compiler.process(clause, **options) for clause in rows.clauses)
    is_sqlite = compiler.dialect.name == "sqlite"
    source = f"json_each({keys})" if is_sqlite else f"json_array_elements_text(CAST({keys} AS JSON))"
    return f"(SELECT {value} FROM {source})"


def among(column: ColumnElement[Any], parameter: str) -> ColumnElement[bool]:
    return column.bool_op("IN")(_Rows(cast(literal_column("value"), column.type), bindparam(parameter, type_=_Keys)))
