"""Turns a file's bytes into text, and a text in JSON, JSON5 or YAML into entries."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import IO, TextIO

import chardet
import pyjson5
import yaml

from longthread.importer import limits
from longthread.importer.entries import TOO_DEEP, Entry
from longthread.importer.json_stream import read_json
from longthread.importer.limits import UnknownShapeError, UnreadableError
from longthread.importer.scratch import Scratch
from longthread.records.base import MAX_NESTING

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gb18030", "big5", "cp932", "euc-jp"]
_ENCODINGS += ["cp949", "koi8-r", "cp874", *(f"cp{page}" for page in range(1250, 1257))]
_ASCII_RUN = re.compile(rb"([\t-~]{8})[\t-~]+([\t-~]{8})")
# JSON opens with a bracket, a comment or a code fence. JSON Lines may have up to three broken lines first.
_JSON = re.compile(r'[\s\ufeff\x1e]*+(?:\{|\[\s*+(?:[\[\]{"/]|null|\Z)|/[/*]|```\w*\s++[\[{]|(?:.*+\n++){1,3}\{")')
_YAML = re.compile(r"^(?:full_context:|messages:|- (?:role|content): )", re.MULTILINE)
_YAML_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def detect_encoding(stream: IO[bytes]) -> str:
    """Ask chardet about the first text that is not plain ASCII, which may follow megabytes of English."""
    blocks = iter(partial(stream.read, 1024), b"")
    window = next((block for block in blocks if not block.isascii() or 0 in block), b"") + stream.read(1 << 18)
    sample = _ASCII_RUN.sub(rb"\1 \2", window)[:1024]
    found = chardet.detect(sample, include_encodings=_ENCODINGS, compat_names=False, no_match_encoding=None)
    return found["encoding"] or "utf-8"


@contextmanager
def as_text(stream: IO[bytes], encoding: str) -> Iterator[TextIO]:
    """Decode a stream. Every kind of line end becomes a line feed; U+2028 and its like stay as they are."""
    stream.seek(0)
    # A character cut in half, as at the end of a file that is being written, must not cost the rest.
    text = io.TextIOWrapper(stream, encoding, errors="replace")
    try:
        yield text
    except UnicodeError:
        raise UnreadableError(f"cannot be read as {encoding}; pass another --encoding, or none") from None
    finally:
        text.detach()


def read_entries(text: TextIO, scratch: Scratch) -> Iterator[Entry]:
    text.seek(0)
    head = text.read(limits.IN_MEMORY_CHARS)
    whole = len(head) < limits.IN_MEMORY_CHARS
    text.seek(0)
    if _JSON.match(head[:65536]):
        relaxed = _from_json5(head) if whole else None
        return read_json(text if relaxed is None else io.StringIO(relaxed), scratch)
    if _YAML.search(head[:65536]):
        if not whole:
            raise UnknownShapeError(f"YAML is read up to {limits.IN_MEMORY_CHARS:,} characters; save it as JSON", 1)
        return read_json(io.StringIO(_from_yaml(head)), scratch)
    raise UnknownShapeError("is neither JSON nor a table with a heading row such as role,text")


def _from_json5(text: str) -> str | None:
    """Return strict JSON for a file with comments, bare keys or trailing commas, and None for any other."""
    with suppress(ValueError, RecursionError):
        json.JSONDecoder(strict=False).raw_decode(text.lstrip())
        return None
    with suppress(pyjson5.Json5Exception, ValueError):
        return json.dumps(pyjson5.decode(text, MAX_NESTING))
    return None


def _from_yaml(text: str) -> str:
    try:
        depth = 0
        for event in yaml.parse(text, _YAML_LOADER):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_NESTING:
                raise UnreadableError(TOO_DEEP)
        pieces, size = [], 0
        # Aliases can make a small file stand for a vast one.
        for piece in json.JSONEncoder(default=str, ensure_ascii=False).iterencode(yaml.load(text, _YAML_LOADER)):
            pieces.append(piece)
            if (size := size + len(piece)) > 10 * len(text) + 10_000:
                raise UnreadableError("its YAML aliases expand it more than tenfold; save it as JSON")
    except UnreadableError:
        raise
    except (yaml.YAMLError, ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or error
        raise UnknownShapeError(f"malformed YAML: {cause}", mark.line + 1 if mark else None) from None
    return "".join(pieces)
