"""Counts the pages of a PDF that a message holds inline, by which providers bill it."""

import base64
import re
import zlib
from contextlib import suppress

_PAGE = re.compile(rb"/Type\s*/Page(?![A-Za-z])")
_OBJECT_STREAM = re.compile(rb"/Type\s*/ObjStm.{0,400}?stream\r?\n", re.DOTALL)
_MOST_INFLATED = 50_000_000


def pages(encoded: str) -> int:
    """Return at least 1. The pages' objects stand in the file itself, or in its compressed streams of objects."""
    try:
        data = base64.b64decode(encoded)
    except ValueError:
        return 1
    found, left = len(_PAGE.findall(data)), _MOST_INFLATED
    starts = [stream.end() for stream in _OBJECT_STREAM.finditer(data)]
    for start, end in zip(starts, [*starts[1:], len(data)], strict=False):
        with suppress(zlib.error):
            objects = zlib.decompressobj().decompress(data[start:end], max(left, 1))
            found, left = found + len(_PAGE.findall(objects)), left - len(objects)
    return max(found, 1)
