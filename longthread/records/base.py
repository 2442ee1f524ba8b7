"""Field types and the validation that all records share."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Any, Generic, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError, WithJsonSchema

from longthread.errors import InvalidInputError, refusal

MAX_ID_CHARS = 256
MAX_NESTING = 64

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_NOT_IN_IDS = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")
_BARE_DATE = re.compile("[0-9]{4}-[0-9]{2}-[0-9]{2}")
_DATE_IN_DIGITS = re.compile("[12][0-9]{3}([0-9]{2}){0,2}")

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)


def storable(text: str) -> str:
    """Replace NUL and lone surrogates, which databases and tokenizers refuse. Offsets do not move."""
    with suppress(UnicodeEncodeError):  # quicker than the pattern
        if b"\0" not in text.encode():
            return text
    return _UNSTORABLE.sub("\ufffd", text)


def to_json(value: Any, *, sort_keys: bool = False) -> str:
    """Compact JSON that is valid UTF-8 and reads back exactly, lone surrogates included."""
    text = json.dumps(
        value, ensure_ascii=False, allow_nan=False, separators=(",", ":"), sort_keys=sort_keys, default=_plain
    )
    return text.encode("utf-8", "backslashreplace").decode()


def _plain(value: object) -> Any:
    if isinstance(value, datetime):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, BaseModel):
        return value.model_dump()
    if isinstance(value, frozenset):
        return sorted(value)
    raise TypeError(f"{type(value).__name__} is not a JSON value")


def require_json(value: T) -> T:
    """Refuse what JSON cannot carry (NaN, objects, endless nesting) while the caller can still be told."""
    level: list[Any] = [value]
    for _ in range(MAX_NESTING):
        level = [
            child
            for node in level
            if isinstance(node, dict | list | tuple)
            for child in (node.values() if isinstance(node, dict) else node)
        ]
        if not level:
            break
    else:
        raise ValueError(f"is nested more than {MAX_NESTING} levels deep")
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"must be JSON: {error}") from None
    return value


def _identifier(value: str) -> str:
    if not 0 < len(value) <= MAX_ID_CHARS:
        raise ValueError(f"must have 1 to {MAX_ID_CHARS} characters")
    if _NOT_IN_IDS.search(value):
        raise ValueError("must not contain control characters or lone surrogates")
    return value


def _integer_as_text(value: object) -> object:
    return str(value) if type(value) is int else value


def _in_utc(moment: datetime) -> datetime:
    # The margins leave room for date arithmetic at either end.
    if not 1000 <= moment.year <= 9000:
        raise ValueError("must lie between the years 1000 and 9000")
    return moment.replace(tzinfo=UTC) if moment.tzinfo is None else moment


def _not_a_date_in_digits(value: object) -> object:
    """2025 and 20250304 would be read as seconds since 1970."""
    if isinstance(value, str | int) and _DATE_IN_DIGITS.fullmatch(str(value)):
        raise ValueError("must be a date such as 2025-03-04, or a time in ISO 8601")
    return value


def _past_its_day(value: object) -> object:
    day = date.fromisoformat(value) if isinstance(value, str) and _BARE_DATE.fullmatch(value) else value
    if isinstance(day, date) and not isinstance(day, datetime):
        return _in_utc(datetime.combine(day, time())) + timedelta(days=1)
    return value


def check_id(value: str, field: str) -> str:
    """Validate an id that arrives as a plain argument."""
    if not isinstance(value, str):
        raise refusal(field, f"must be text, not {type(value).__name__}")
    try:
        return _identifier(value)
    except ValueError as error:
        raise refusal(field, f"{error}") from None


Identifier = Annotated[str, BeforeValidator(_integer_as_text), AfterValidator(_identifier)]
ProjectName = Annotated[str, BeforeValidator(_integer_as_text), AfterValidator(lambda name: name and _identifier(name))]
"""The empty text stands for no project, where leaving the name out means something else."""
Moment = Annotated[datetime, AfterValidator(_in_utc)]
"""A time with its UTC offset, which decides what "yesterday" means. Without one it is taken as UTC."""
Since = Annotated[
    Moment,
    BeforeValidator(_not_a_date_in_digits),
    WithJsonSchema({"anyOf": [{"type": "string", "format": "date-time"}, {"type": "string", "format": "date"}]}),
]
Until = Annotated[Since, BeforeValidator(_past_its_day)]
"""The end of a period, itself left out. A bare date stands for the end of its day."""


class Record(BaseModel):
    """An immutable value. An unknown field is an error, so a misspelt option is not silently ignored."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", use_attribute_docstrings=True, json_schema_serialization_defaults_required=True
    )


class Page(Record, Generic[T]):
    """One page of a listing. Pass `next_cursor` back for the next; it is None on the last."""

    model_config = ConfigDict(use_attribute_docstrings=False)  # pydantic cannot find a generic model's source

    items: list[T]
    next_cursor: str | None = None


def every_item(read_page: Callable[..., Page[T]]) -> Iterator[T]:
    cursor = None
    while True:
        page = read_page(limit=500, cursor=cursor)
        yield from page.items
        if (cursor := page.next_cursor) is None:
            return


def invalid(problems: Iterable[Mapping[str, Any]], prefix: str = "") -> InvalidInputError:
    """Turn pydantic's list of problems into one error that names the first few fields."""
    named = []
    for problem in problems:
        steps = (f"[{step}]" if isinstance(step, int) else f".{step[:MAX_ID_CHARS]}" for step in problem["loc"])
        named.append((storable(prefix + "".join(steps)).lstrip("."), problem["msg"].removeprefix("Value error, ")))
    text = "; ".join(f"{field}: {cause}" if field else cause for field, cause in named[:3])
    more = f" (and {len(named) - 3} more)" if len(named) > 3 else ""
    return InvalidInputError(text + more, field=named[0][0] or None)


def parse(model: type[M], data: object, prefix: str = "") -> M:
    """Validate `data`, raising InvalidInputError. `prefix` says where it stands in the request."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise invalid(error.errors(), prefix) from None
