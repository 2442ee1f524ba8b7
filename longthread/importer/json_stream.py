"""Reads JSON and JSON Lines one record at a time.

The standard library's decoder does the parsing, over a window that slides along the file. ijson cannot take its
place: its fast backend garbles or refuses lone surrogates, and every backend stops for good at a bad record, a NaN
or a raw tab, without naming the line.
"""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, TextIO

from longthread.importer import limits
from longthread.importer.entries import TOO_DEEP, Entry, LongList
from longthread.importer.limits import UnreadableError
from longthread.importer.scratch import Scratch

LIST_KEYS = frozenset(
    "messages conversations conversation chat_history history chat_messages full_context context_window "  # noqa: SIM905
    "sessions chats threads data items results".split()
)
"""Members of a top-level object that may be longer than a record, since they are read item by item."""

_WINDOW = 1 << 20
_BLANK = re.compile(r"[ \t\n\r\ufeff\x00\x1a\x1e]*")
_STRUCTURE = re.compile(r'"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"|["\[\]{}]')
_DOCUMENT = re.compile(r"\n[\[{]")
_DECODER = json.JSONDecoder(strict=False, parse_constant=lambda _: None)


def read_json(text: TextIO, scratch: Scratch) -> Iterator[Entry]:
    """The file's top-level values, with arrays taken apart into their items."""
    by_line = _is_json_lines(text)
    text.seek(0)
    if not by_line:
        yield from _Scanner(text, scratch).documents()
        return
    for number, line in enumerate(iter(lambda: text.readline(limits.IN_MEMORY_CHARS), ""), 1):
        if len(line) < limits.IN_MEMORY_CHARS and line[0] == "{" and (value := _whole(line)) is not None:
            yield Entry(value, number)
        else:
            yield from _Scanner(text, scratch, number, line).documents()


def _whole(line: str) -> Any:
    try:
        return _DECODER.decode(line)
    except (ValueError, RecursionError):
        return None


def _is_json_lines(text: TextIO) -> bool:
    chunks = iter(lambda: text.readline(limits.IN_MEMORY_CHARS), "")
    lines = (line.rstrip() for line in chunks if not line.isspace())
    first = next(lines, "")
    if _whole(first) is not None:
        return next(lines, None) is not None
    if len(first) > limits.IN_MEMORY_CHARS / 2 or first.lstrip().startswith(("[", "```")) or first.endswith(("{", "[")):
        return False
    return any(line[:1] == "{" and _whole(line) is not None for line in islice(lines, 3))


class _Scanner:
    """Reads the rest of a file; or, given the start of a line, only the rest of that line."""

    def __init__(self, file: TextIO, scratch: Scratch, line: int = 1, line_start: str = "") -> None:
        self._one_line = bool(line_start)
        self._read = file.readline if line_start else file.read
        self._scratch = scratch
        self._text = line_start.removesuffix("\n")
        self._at = self._passed = 0
        self._line = line
        self._line_ended, self._ended = line_start.endswith("\n"), False

    def documents(self) -> Iterator[Entry]:
        while first := self._peek():
            line, array = self._line, next(self._scratch.numbers) if first == "[" else 0
            try:
                if first == ",":
                    self._move(self._at + 1)
                elif first in "`/#":
                    self._pass_comment()
                elif first == "[":
                    yield from self._array(array)
                elif first == "{":
                    yield Entry(self._object(), line)
                else:
                    raise self._malformed("expected an object or an array")
            except UnreadableError as error:
                yield Entry(None, error.line or line, array, str(error), cut=True)
                if (array and not self._one_line) or not self._next_document():
                    return

    def _pass_comment(self) -> None:
        """A comment line, or the fence around JSON that was copied from a chat."""
        while (end := self._text.find("\n", self._at)) < 0 and self._widen():
            pass
        if not self._text.startswith(("```", "//", "#"), self._at):
            raise self._malformed("expected an object or an array")
        self._move(len(self._text) if end < 0 else end)

    def _array(self, array: int) -> Iterator[Entry]:
        self._move(self._at + 1)
        while self._peek() != "]":
            line = self._line
            try:
                entry = Entry(self._value(), line, array)
            except UnreadableError as error:
                if not self._step_over():
                    raise
                entry = Entry(None, error.line or line, array, str(error))
            yield entry
            if self._peek() != "]":
                self._expect(",")
        self._move(self._at + 1)

    def _object(self) -> dict[str, Any]:
        members: dict[str, Any] = {}
        start = self._passed + self._at
        self._move(self._at + 1)
        while self._peek() != "}":
            if self._peek() != '"':
                raise self._malformed("expected a key in double quotes")
            key = self._value()
            self._expect(":")
            if self._peek() == "[" and key in LIST_KEYS:
                members[key], opening = LongList(self._scratch), self._passed + self._at
                for entry in self._array(0):
                    members[key].append(entry, self._passed + self._at - opening)
                start += max(0, self._passed + self._at - opening - limits.IN_MEMORY_CHARS)
            else:
                members[key] = self._value()
            if self._passed + self._at - start > limits.MAX_RECORD_CHARS:
                raise UnreadableError(limits.record_too_large(), self._line)
            if self._peek() != "}":
                self._expect(",")
        self._move(self._at + 1)
        return members

    def _value(self) -> Any:
        self._peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                at_edge = error.msg.startswith("Unterminated") or error.pos > len(self._text) - 12
                if at_edge and self._widen():
                    continue
                cause = error.msg.removesuffix(" at").removesuffix(" starting").lower()
                raise self._malformed(cause, error.pos, early=error.msg.startswith("Unterminated")) from None
            except RecursionError:
                raise UnreadableError(f"this record {TOO_DEEP}", self._line) from None
            except ValueError:
                raise self._malformed("a number has too many digits") from None
            # A number that touches the window's edge may go on beyond it.
            if isinstance(value, int | float) and end > len(self._text) - 3 and self._widen():
                continue
            self._move(end)
            return value

    def _step_over(self) -> bool:
        """Pass a bad item by matching its brackets. False if they do not match, so that its end is unknown."""
        if self._peek() not in ("{", "["):
            return False
        depth = 0
        while True:
            for token in _STRUCTURE.finditer(self._text, self._at):
                if token[0] == '"':
                    self._move(token.start())
                    break
                depth += (token[0] in "[{") - (token[0] in "]}")
                if not depth:
                    self._move(token.end())
                    return self._peek() in (",", "]")
            else:
                self._move(len(self._text))
            full = len(self._text) - self._at >= limits.MAX_RECORD_CHARS
            if full or self._text.find("\n", self._at) >= 0 or not self._widen():
                return False

    def _next_document(self) -> bool:
        """Pass over text up to a line that opens an object or an array. Within one line, that is all the rest."""
        while not (found := _DOCUMENT.search(self._text, self._at)):
            self._move(max(self._at, len(self._text) - 1))
            if not self._widen():
                return False
        self._move(found.start() + 1)
        return True

    def _peek(self) -> str:
        while True:
            blank = _BLANK.match(self._text, self._at)
            self._move(blank.end() if blank else self._at)
            if self._at < len(self._text) or not self._widen():
                return self._text[self._at : self._at + 1]

    def _expect(self, mark: str) -> None:
        if self._peek() != mark:
            raise self._malformed(f"expected {mark!r}")
        self._move(self._at + 1)

    def _move(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _widen(self) -> bool:
        """Drop what is behind and at least double what is ahead, so that parsing again stays linear."""
        if self._ended:
            return False
        ahead = len(self._text) - self._at
        if ahead >= limits.MAX_RECORD_CHARS:
            raise UnreadableError(limits.record_too_large(), self._line)
        more = "" if self._line_ended else self._read(min(max(_WINDOW, ahead), limits.MAX_RECORD_CHARS - ahead))
        if self._one_line and more.endswith("\n"):
            more, self._line_ended = more[:-1], True
        self._ended = not more
        if more:
            self._passed += self._at
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def _malformed(self, cause: str, at: int | None = None, *, early: bool = False) -> UnreadableError:
        at = self._at if at is None else at
        line = self._line + self._text.count("\n", self._at, at)
        if early or (self._ended and at > len(self._text) - 12 and not self._text[at:].rstrip().endswith(("}", "]"))):
            line -= at == len(self._text) and self._text.endswith("\n")
            return UnreadableError(f"the JSON ends too early ({cause}); import it again once it is complete", line)
        near = self._text[at : at + 20].split("\n")[0]
        return UnreadableError(f"malformed JSON: {cause} at {near!r}; correct it and import again", line)
