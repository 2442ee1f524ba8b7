"""Keyset pagination: a cursor is the last key of the page before."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

from sqlalchemy import BigInteger, Column, Connection, Row, Select, literal

from longthread.errors import InvalidInputError
from longthread.records.base import Page

MAX_PAGE = 10_000

T = TypeVar("T")


def check_page(limit: int, cursor: str | None) -> None:
    if not 1 <= limit <= MAX_PAGE:
        raise InvalidInputError(f"limit: must be between 1 and {MAX_PAGE}", field="limit")
    if cursor and not re.fullmatch("[0-9]{1,18}", cursor):
        raise InvalidInputError("cursor: must be the next_cursor of an earlier page", field="cursor")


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
    rows = connection.execute(query.where(key > after).order_by(key).limit(limit + 1)).all()
    more = str(rows[limit - 1]._mapping[key]) if len(rows) > limit else None
    return Page(items=[make(row) for row in rows[:limit]], next_cursor=more)
