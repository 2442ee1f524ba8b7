"""Masks API keys, tokens and passwords, by Kingfisher's rules and a few broader ones. Scanning uses no network."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from kingfisher_sdk import Rules, Scanner

from longthread.records.base import storable, to_json
from longthread.settings import load_settings

MASK = "[secret]"
# A finding that is not `visible` is one part of a credential: it can be a host's name as well as a key.
_RANDOM_BITS = 4.0
_DISTINCT_CHARS = 8
_ASCII_ONLY = bytes(range(128)) + b" " * 128


@cache
def scanner() -> Scanner:
    """The rules take some seconds to compile, once for each version of them."""
    return Scanner(Rules([Path(__file__).with_name("secrets.yml")], cache_dir=load_settings().cache_dir / "rules"))


def masked_message(body: Mapping[str, Any]) -> dict[str, Any]:
    return {key: _masked_value(value) if key in ("content", "tool_calls") else value for key, value in body.items()}


def masked(text: str) -> str:
    if text.startswith(("{", "[")):  # in JSON, a line break puts the letter n before a key
        try:
            value = json.loads(text)
            text = text if (hidden := _masked_value(value)) == value else to_json(hidden)
        except (ValueError, RecursionError):
            pass
    data = storable(text).encode()
    # A rule cannot ask for the end of the text, and sees no boundary between Chinese and a key.
    versions = {data + b"\n", data.translate(_ASCII_ONLY) + b"\n"}
    found = [each for one in versions for each in scanner().scan(one) if each.visible or each.entropy >= _RANDOM_BITS]
    secrets = set()
    for each in found:
        if each.is_base64_encoded:
            secrets.add(data[each.location["start_offset"] : each.location["end_offset"]])
        elif len(each.secret) >= _DISTINCT_CHARS:
            secrets.add(each.secret.encode())
        else:  # a short password may be an ordinary word elsewhere in the text
            data = data.replace(f":{each.secret}@".encode(), f":{MASK}@".encode())
    for secret in sorted(secrets, key=len, reverse=True):
        data = data.replace(secret, MASK.encode())
    return data.decode(errors="replace") if found else text


def _masked_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _masked_value(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_masked_value(item) for item in value]
    return masked(value) if isinstance(value, str) else value
