"""Keyset pagination: a cursor is the last key of the page before."""

import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from sqlalchemy import BigInteger, Column, Connection, CursorResult, Row, Select, literal

from longthread.errors import refusal
from longthread.records.base import Page

MAX_PAGE = 10_000
PAGE_CHARS = 4 << 20
"""A page ends with the item that takes it past this size."""

_A_FEW_AT_A_TIME = {"stream_results": True, "max_row_buffer": 32}  # PostgreSQL's driver would fetch them all

T = TypeVar("T")


def check_page(limit: int, cursor: str | None) -> None:
    if not 1 <= limit <= MAX_PAGE:
        raise refusal("limit", f"must be between 1 and {MAX_PAGE}")
    if cursor and not re.fullmatch("[0-9]{1,18}", cursor):
        raise refusal("cursor", "must be the next_cursor of an earlier page")


def page(
    connection: Connection,
    query: Select[Any],
    key: Column[int],
    make: Callable[[Row[Any]], T],
    limit: int,
    cursor: str | None,
) -> Page[T]:
    """One page of `query` in the order of `key`, which it must select."""
    check_page(limit, cursor)
    after = literal(int(cursor or 0), BigInteger)
    rows = leading_rows(connection, query.where(key > after).order_by(key).limit(limit))
    last = rows[-1]._mapping[key] if rows else None
    keys = query.with_only_columns(key, maintain_column_froms=True)
    more = last is not None and connection.scalar(keys.where(key > last).limit(1)) is not None
    return Page(items=[make(row) for row in rows], next_cursor=str(last) if more else None)


def leading_rows(connection: Connection, query: Select[Any], values: Mapping[str, Any] | None = None) -> list[Row[Any]]:
    """Return as many of a query's first rows as make a page."""
    rows, chars = [], 0
    with streamed(connection, query, values) as found:
        for row in found:
            rows.append(row)
            if (chars := chars + sum(len(cell) for cell in row if isinstance(cell, str))) > PAGE_CHARS:
                break
    return rows


def streamed(connection: Connection, query: Select[Any], values: Mapping[str, Any] | None = None) -> CursorResult[Any]:
    """Run a query whose rows may be too large to hold together. Close the result with `with`."""
    return connection.execute(query, values, execution_options=_A_FEW_AT_A_TIME)
