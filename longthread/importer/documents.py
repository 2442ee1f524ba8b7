"""Turns a file's bytes into text, and a text in JSON, JSON Lines, JSON5 or YAML into entries, one at a time.

The standard library parses JSON, over a window that slides along the file. Neither ijson 3.6 nor json-stream can take
its place: both give up on a message that ends in half an emoji (a lone surrogate), and neither names a fault's line.
"""

import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import IO, Any, TextIO

import chardet
import pyjson5
import yaml

from longthread.importer import limits
from longthread.importer.entries import TOO_DEEP, Entry
from longthread.importer.limits import UnknownShapeError, UnreadableError
from longthread.importer.readers import FileImport
from longthread.records.base import MAX_NESTING

WRAPPERS = ("conversations", "sessions", "chats", "threads", "data", "items", "results")
"""The keys under which an object may hold a whole file's list of records."""

_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gb18030", "big5", "cp932"]
_ENCODINGS += ["euc-jp", "cp949", "koi8-r", "cp874", *(f"cp{page}" for page in range(1250, 1257))]
# JSON opens with a bracket, a comment or a code fence. JSON Lines may have up to three broken lines first.
_JSON = re.compile(r'[\s\ufeff\x1e]*+(?:\{|\[\s*+(?:[\[\]{"/]|null|\Z)|/[/*]|```\w*\s++[\[{]|(?:.*+\n++){1,3}\{")')
_YAML = re.compile(r"^(?:full_context:|messages:|- (?:role|content): )", re.MULTILINE)
_WINDOW = 1 << 20
# Comments count as blank, and so does the fence around JSON that was copied from a chat.
_BLANK = re.compile(r"(?:[ \t\n\r\ufeff\x00\x1a\x1e]++|(?:```|//|#).*+)*+")
_DECODER = json.JSONDecoder(strict=False, parse_constant=lambda _: None)


def detect_encoding(start: bytes) -> str:
    found = chardet.detect(start, max_bytes=_WINDOW, include_encodings=_ENCODINGS, compat_names=False)
    if not found["encoding"] and (kind := found["mime_type"]) and kind != "application/octet-stream":
        raise UnknownShapeError(f"is not a chat export but a file of the type {kind}")
    return (found["encoding"] or "ascii").replace("ascii", "utf-8")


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


def read_entries(text: TextIO, file: FileImport) -> Iterator[Entry]:
    text.seek(0)
    head = text.read(limits.MAX_RELAXED_CHARS)
    whole = len(head) < limits.MAX_RELAXED_CHARS
    text.seek(0)
    if _JSON.match(head[:65536]):
        relaxed = _from_json5(head) if whole else None
        return _read_json(text if relaxed is None else io.StringIO(relaxed), file)
    if not _YAML.search(head[:65536]):
        raise UnknownShapeError("is neither JSON nor a table with a heading row such as role,text")
    if not whole:
        raise UnknownShapeError(f"YAML is read up to {limits.MAX_RELAXED_CHARS:,} characters; save it as JSON", 1)
    return _read_json(io.StringIO(_from_yaml(head)), file)


def _from_json5(text: str) -> str | None:
    """Return strict JSON for a file with comments, bare keys or trailing commas, and None for any other."""
    with suppress(ValueError, RecursionError):
        json.JSONDecoder(strict=False).raw_decode(text.lstrip())
        return None
    with suppress(pyjson5.Json5Exception, ValueError):
        return json.dumps(pyjson5.decode(text, MAX_NESTING))
    return None


def _from_yaml(text: str) -> str:
    strict = io.StringIO()
    try:
        for piece in json.JSONEncoder(default=str, ensure_ascii=False).iterencode(yaml.safe_load(text)):
            if strict.write(piece) + strict.tell() > 10 * len(text) + 10_000:
                raise ValueError("its aliases expand it more than tenfold; save it as JSON")
    except (yaml.YAMLError, ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or error
        raise UnknownShapeError(f"malformed YAML: {cause}", mark.line + 1 if mark else None) from None
    return strict.getvalue()


def _read_json(text: TextIO, file: FileImport) -> Iterator[Entry]:
    """Yield the file's top-level values, with arrays taken apart into their items.

    In JSON Lines a bad line is an entry with a fault. Any other file ends at its first fault, with UnreadableError.
    """
    by_line = _is_json_lines(text)
    text.seek(0)
    if not by_line:
        yield from _Scanner(text, file, 1).values()
        return
    for number, line in enumerate(_lines(text, limits.MAX_RECORD_CHARS + 1), 1):
        try:
            if len(line) > limits.MAX_RECORD_CHARS:
                raise UnreadableError(limits.record_too_large())
            yield from list(_Scanner(io.StringIO(line.rstrip("\n")), file, number).values())
        except UnreadableError as error:
            yield Entry(None, number, fault=str(error))


def _parses(line: str) -> bool:
    with suppress(ValueError, RecursionError):
        return _DECODER.decode(line) is not None
    return False


def _lines(text: TextIO, most: int) -> Iterator[str]:
    """Yield the first `most` characters of each line."""
    while line := text.readline(most):
        yield line
        while line and not line.endswith("\n"):
            line = text.readline(_WINDOW)


def _is_json_lines(text: TextIO) -> bool:
    lines = (line.rstrip() for line in _lines(text, limits.MAX_RELAXED_CHARS) if not line.isspace())
    if _parses(first := next(lines, "")):
        return next(lines, None) is not None
    opens_document = first.lstrip().startswith(("[", "```")) or first.endswith(("{", "["))
    return not opens_document and any(line[:1] == "{" and _parses(line) for line in islice(lines, 3))


class _TooLongError(UnreadableError):
    """The value that starts here is longer than a record may be."""


class _Scanner:
    def __init__(self, stream: TextIO, file: FileImport, line: int) -> None:
        self._stream = stream
        self._file = file
        self._line = line
        self._text = ""
        self._at = self._passed = 0

    def values(self) -> Iterator[Entry]:
        while first := self._peek():
            if first not in "[{":
                raise self._malformed("expected an object or an array", self._at)
            yield from self._array() if first == "[" else self._object()
            self._takes(",")

    def _array(self) -> Iterator[Entry]:
        array = next(self._file.scratch.numbers)
        for _ in self._members("]"):
            yield Entry(line=self._line, value=self._value(), array=array)

    def _object(self) -> Iterator[Entry]:
        """An object that is too long to be one record may still wrap a list of records."""
        try:
            yield Entry(line=self._line, value=self._value())
        except _TooLongError:
            for _ in self._members("}"):
                key = self._value()
                if self._takes(":") and self._peek() == "[" and key in WRAPPERS:
                    self._file.notice(f"is too long to be read in one piece, so only its {key!r} were imported")
                    yield from self._array()
                else:
                    self._value()

    def _members(self, closing: str) -> Iterator[None]:
        """Stop in front of each member of the array or object that opens here."""
        self._move(self._at + 1)
        while not self._takes(closing):
            yield
            if self._peek() != closing and not self._takes(","):
                raise self._malformed("expected ','", self._at)

    def _value(self) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                at = len(self._text) if error.msg.startswith("Unterminated") else error.pos
                if at > len(self._text) - 12 and self._widen():
                    continue
                raise self._malformed(error.msg.removesuffix(" at").removesuffix(" starting").lower(), at) from None
            except RecursionError:
                raise UnreadableError(f"this record {TOO_DEEP}", self._line) from None
            except ValueError:
                raise self._malformed("a number has too many digits", self._at) from None
            # A number that touches the window's edge may go on beyond it.
            if not (isinstance(value, int | float) and end > len(self._text) - 3 and self._widen()):
                self._move(end)
                return value

    def _peek(self) -> str:
        while True:
            blank = _BLANK.match(self._text, self._at)
            self._move(blank.end() if blank else self._at)
            if self._at < len(self._text) or not self._widen():
                return self._text[self._at : self._at + 1]

    def _takes(self, mark: str) -> bool:
        if found := self._peek() == mark:
            self._move(self._at + 1)
        return found

    def _move(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _widen(self) -> bool:
        """Drop what is behind and at least double what is ahead, so that parsing again stays linear."""
        if (ahead := len(self._text) - self._at) >= limits.MAX_RECORD_CHARS:
            raise _TooLongError(limits.record_too_large(), self._line)
        if more := self._stream.read(min(max(_WINDOW, ahead), limits.MAX_RECORD_CHARS - ahead)):
            self._passed += self._at
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def _malformed(self, cause: str, at: int) -> UnreadableError:
        line = self._line + self._text.count("\n", self._at, at)
        if not (near := self._text[at : at + 20].split("\n")[0]) and at >= len(self._text):
            line -= self._text.endswith("\n")
            return UnreadableError(f"the JSON ends too early ({cause}); import it again once it is complete", line)
        place = f"{near!r} (character {self._passed + at + 1:,})"
        return UnreadableError(f"malformed JSON: {cause} at {place}; correct it and import again", line)
