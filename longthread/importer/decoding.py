"""Turns a file's bytes into text."""

import codecs
import io
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, TextIO

import chardet

from longthread.importer.limits import UnreadableError

_CHUNK = 1 << 16
_WITH_BYTE_ORDER_MARK = ("utf-8-sig", "utf-16", "utf-32")
_WIDE = ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
_LEGACY = ["gb18030", "big5", "cp932", "euc-jp", "cp949", "koi8-r", "cp866", "cp874", *(f"cp125{n}" for n in range(7))]
# A word or two scores alike in several encodings. The commonest two get a head start, and a close race is refused.
_WEIGHTS = {"cp1252": 2, "gb18030": 3}
_CLOSE = 0.75
_LEAST_CONFIDENCE = 0.005
# Bytes below "0" are no part of a longer character in any of these encodings.
_PART = re.compile(rb"(?s).{1,120}[0-\xff]*")
_MOST_PARTS = 100
_REMEDY = "save it as UTF-8, or pass --encoding (utf-8 if it only has some damaged bytes)"
_ASCII_RUN = re.compile(rb"([\0-\x7f]{4})[\0-\x7f]+([\0-\x7f]{4})")
_CUT_CHARACTER = re.compile(rb"[\xe2-\xef][\x80-\xbf](?=\r?\n)|[\xc2-\xf4][\x80-\xbf]{0,3}\Z")


@dataclass(frozen=True)
class Encoding:
    name: str
    note: str | None = None
    """What the user should be told, if it is a guess."""
    doubt: str | None = None
    """Why it is only good enough to see whether the file is a chat, and not to store its text."""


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


def encoding_of(stream: IO[bytes], given: str | None) -> Encoding:
    """A byte order mark decides, then the encoding that the user gave, then the bytes."""
    head = stream.read(4096)
    # chardet's models take 25 MB, which a file that opens in plain ASCII has no need of yet.
    opening = "" if head[:2].isascii() and 0 not in head else chardet.detect(head, compat_names=False)["encoding"] or ""
    if opening in _WITH_BYTE_ORDER_MARK or (opening in _WIDE and not given):
        return Encoding(opening)
    if given or not (sample := _around_first_utf8_fault(stream)):
        return Encoding(given or "utf-8")
    if _is_damaged_utf8(sample):
        return Encoding("utf-8", "bytes that are not UTF-8 became U+FFFD; if it has another encoding, pass --encoding")
    # chardet's table for Big5 lacks the euro sign.
    sample = sample.replace("€".encode("cp950"), b"")
    # Long runs of keys, times and English would drown the few words that tell encodings apart.
    return _guess(_ASCII_RUN.sub(rb"\1 \2", sample))


def _around_first_utf8_fault(stream: IO[bytes]) -> bytes:
    """The whole file is checked, since the first Chinese word may come after a megabyte of English."""
    stream.seek(0)
    try:
        for _ in codecs.iterdecode(iter(lambda: stream.read(_CHUNK), b""), "utf-8"):
            pass
    except UnicodeDecodeError:
        stream.seek(max(0, stream.tell() - 2 * _CHUNK))
        return stream.read(3 * _CHUNK)
    return b""


def _is_damaged_utf8(sample: bytes) -> bool:
    """Detectors rule UTF-8 out at the first bad byte, so one half-written line would garble a whole transcript."""
    text = _CUT_CHARACTER.sub(b"", sample).decode(errors="replace")
    faults = text.count("\ufffd")
    return not faults or len(text) - len(text.encode("ascii", "ignore")) > 3 * faults


def _guess(sample: bytes) -> Encoding:
    # One stray byte rules the right encoding out, so a long sample is judged in parts, of which it spoils only one.
    parts = _PART.findall(sample)[:_MOST_PARTS]
    scores: defaultdict[str, float] = defaultdict(float)
    for part in parts:
        for found in chardet.detect_all(
            part, ignore_threshold=True, compat_names=False, include_encodings=_LEGACY, no_match_encoding=None
        ):
            if name := found["encoding"]:
                scores[name] += found["confidence"] * _WEIGHTS.get(name, 1) * len(part) / sum(map(len, parts))
    if max(scores.values(), default=0) < _LEAST_CONFIDENCE:
        return Encoding("cp1252", doubt=f"is not text in a known encoding; {_REMEDY}")
    best = max(scores, key=scores.__getitem__)
    close = [name for name in scores if scores[name] >= _CLOSE * scores[best]]
    if len({sample.decode(name, "replace") for name in close}) > 1:
        return Encoding(best, doubt=f"could be {' or '.join(close)} text; {_REMEDY}")
    # Big5 files come from Windows, whose table differs from the one for Hong Kong in some punctuation.
    best = best.replace("big5hkscs", "cp950")
    return Encoding(best, f"is not UTF-8 and was read as {best}; if that is wrong, pass --encoding")
