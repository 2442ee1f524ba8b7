"""Paths, request bodies, and the reading of answers."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar
from urllib.parse import quote

from pydantic import BaseModel

from longthread.records.base import Page, check_id, parse

M = TypeVar("M", bound=BaseModel)


def segment(value: str, field: str) -> str:
    """Dots too, or the id ".." would climb the path."""
    return quote(check_id(value, field), safe="").replace(".", "%2E")


def user_path(user_id: str) -> str:
    return f"/v1/users/{segment(user_id, 'user_id')}"


def session_path(user_id: str, session_id: str) -> str:
    return f"{user_path(user_id)}/sessions/{segment(session_id, 'session_id')}"


def body_of(request: type[BaseModel], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """A method's arguments, checked as the library checks them. Defaults are left out, for older servers' sake."""
    given = {name: arguments[name] for name in request.model_fields if name in arguments}
    return parse(request, given).model_dump(exclude_defaults=True)


def one(record: type[M]) -> Callable[[Any], M]:
    """Fields that a newer server adds are kept, not refused."""
    return lambda answer: record.model_validate(answer, extra="allow")


def several(record: type[M], key: str) -> Callable[[Any], list[M]]:
    return lambda answer: [one(record)(each) for each in answer[key]]


def page_of(record: type[M], key: str) -> Callable[[Any], Page[M]]:
    return lambda answer: Page(items=several(record, key)(answer), next_cursor=answer["next_cursor"])
