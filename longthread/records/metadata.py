"""Metadata: the caller's flat keys and values, and the filters on them."""

import math
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator

from longthread.records.base import storable, to_json

MAX_KEYS, MAX_KEY_CHARS, MAX_VALUE_CHARS, MAX_CHOICES = 32, 64, 512, 256

Value = str | bool | int | float
Flat = dict[str, Value]
Choices = dict[str, Value | list[Value]]


def _fault(key: object, value: object) -> str | None:
    if not isinstance(key, str) or not 0 < len(key) <= MAX_KEY_CHARS:
        return f"the key {str(key)[:MAX_KEY_CHARS]!r} must be text of 1 to {MAX_KEY_CHARS} characters"
    if key != storable(key):
        return f"the key {key!r} must not contain NUL or lone surrogates"
    if isinstance(value, str):
        if len(value) > MAX_VALUE_CHARS:
            return f"the value of {key!r} is over {MAX_VALUE_CHARS} characters"
        return None if value == storable(value) else f"the value of {key!r} must not contain NUL or lone surrogates"
    if isinstance(value, int):
        return None if -(2**63) <= value < 2**63 else f"the value of {key!r} is a number of over 64 bits"
    if isinstance(value, float) and math.isfinite(value):
        return None
    return f"the value of {key!r} must be text, a finite number, true or false"


def _bounded(given: object) -> Mapping[Any, Any]:
    if not isinstance(given, Mapping):
        raise ValueError('must be an object such as {"topic": "billing"}')
    if len(given) > MAX_KEYS:
        raise ValueError(f"has {len(given):,} keys, and may have {MAX_KEYS}")
    return given


def _flat(given: object) -> object:
    for key, value in _bounded(given).items():
        if fault := _fault(key, value):
            raise ValueError(fault)
    return given


def _choices(given: object) -> object:
    for key, wanted in _bounded(given).items():
        if not 0 < len(listed := wanted if isinstance(wanted, list | tuple) else [wanted]) <= MAX_CHOICES:
            raise ValueError(f"the list for {str(key)[:MAX_KEY_CHARS]!r} must have 1 to {MAX_CHOICES} values")
        for value in listed:
            _flat({key: value})
    return given


Metadata = Annotated[Flat, BeforeValidator(_flat)]
MetadataFilter = Annotated[Choices, BeforeValidator(_choices)]


def of_body(body: Mapping[str, Any]) -> tuple[Flat, str | None]:
    """The entries of a message's `metadata` that are within the limits, and what is wrong with the first that is not.

    A message keeps any key as it was sent, so the others are stored too. They cannot be filtered by.
    """
    if (given := body.get("metadata")) is None:
        return {}, None
    if not isinstance(given, dict):
        return {}, "it is no object"
    faults = {key: _fault(key, value) for key, value in given.items()}
    fitting = [key for key, fault in faults.items() if fault is None]
    excess = f"it has over {MAX_KEYS} keys" if len(fitting) > MAX_KEYS else None
    return {key: given[key] for key in fitting[:MAX_KEYS]}, next(filter(None, faults.values()), excess)


def spelling(value: Value) -> str:
    """The same for equal values: 1 and 1.0, but not 1 and true."""
    return to_json(int(value) if isinstance(value, float) and value.is_integer() else value)


def spellings(wanted: Choices) -> dict[str, set[str]]:
    return {key: set(map(spelling, each if isinstance(each, list) else [each])) for key, each in wanted.items()}


def matching_keys(metadata: Flat, wanted: Mapping[str, set[str]]) -> set[str]:
    """`wanted` holds spellings."""
    return {key for key in wanted.keys() & metadata.keys() if spelling(metadata[key]) in wanted[key]}
