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
_LATIN = ["cp1250", "cp1252", "cp1254"]
_OTHER_ALPHABETS = ["koi8-r", "cp866", "cp874", "cp1251", "cp1253", "cp1255", "cp1256"]
_DOUBLE_BYTE = ["gb18030", "big5", "cp932", "euc-jp", "cp949"]
# A word or two scores alike in several encodings. The commonest get a head start, and a close race is refused.
_WEIGHTS = {"cp1252": 2, "gb18030": 1.5, "big5hkscs": 2}
_CLOSE = 0.75
_LEAST_CONFIDENCE = 0.005
# Nearly any bytes are letters in the other alphabets, so those need more evidence.
_LEAST_ALPHABET_CONFIDENCE, _FEWEST_LETTERS = 0.02, 5
# In Latin script, accents and signs stand singly or in pairs within words. A pair may open with a quotation mark.
_NON_LATIN_WORD = re.compile(
    rb"[\x80-\xff]{4,}|(?<![A-Za-z\x80-\xff])(?![\x91-\x97\xa0\xab])[\x80-\xff]{2,}(?![A-Za-z])"
)
_COMMON_UTF8 = re.compile(rb"(?<![\x80-\xff])(?:\xc3[\xa0-\xbf]|[\xe2-\xe9][\x80-\xbf]{2})+")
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


_DAMAGED_UTF8 = Encoding("utf-8", "bytes that are not UTF-8 became U+FFFD; if it has another encoding, pass --encoding")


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
        return _DAMAGED_UTF8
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
    mostly_valid = len(text) - len(text.encode("ascii", "ignore")) > 3 * faults
    return not faults or mostly_valid or _mostly(_COMMON_UTF8, sample)


def _non_ascii(sample: bytes) -> int:
    return len(sample.translate(None, bytes(range(128))))


def _mostly(pattern: re.Pattern[bytes], sample: bytes) -> bool:
    return 2 * sum(map(len, pattern.findall(sample))) > _non_ascii(sample)


def _guess(sample: bytes) -> Encoding:
    # The English around a word of another script would count in favour of the Latin encodings.
    candidates = _DOUBLE_BYTE + (_OTHER_ALPHABETS if _mostly(_NON_LATIN_WORD, sample) else _LATIN)
    # One stray byte rules the right encoding out, so a long sample is judged in parts, of which it spoils only one.
    parts = _PART.findall(sample)[:_MOST_PARTS]
    scores: defaultdict[str, float] = defaultdict(float)
    for part in parts:
        for found in chardet.detect_all(
            part, ignore_threshold=True, compat_names=False, include_encodings=candidates, no_match_encoding=None
        ):
            if name := found["encoding"]:
                scores[name] += found["confidence"] * _WEIGHTS.get(name, 1) * len(part) / sum(map(len, parts))
    if max(scores.values(), default=0) < _LEAST_CONFIDENCE:
        unknown = Encoding("cp1252", doubt=f"is not text in a known encoding; {_REMEDY}")
        return _DAMAGED_UTF8 if _non_ascii(sample) == 1 else unknown
    best = max(scores, key=scores.__getitem__)
    close = [name for name in scores if scores[name] >= _CLOSE * scores[best]]
    if len({sample.decode(name, "replace") for name in close}) > 1:
        return Encoding(best, doubt=f"could be {' or '.join(close)} text; {_REMEDY}")
    if best in _OTHER_ALPHABETS and (scores[best] < _LEAST_ALPHABET_CONFIDENCE or _non_ascii(sample) < _FEWEST_LETTERS):
        return Encoding(best, doubt=f"has too little text to tell {best} from other encodings; {_REMEDY}")
    # Big5 files come from Windows, whose table differs from the one for Hong Kong in some punctuation.
    best = best.replace("big5hkscs", "cp950")
    return Encoding(best, f"is not UTF-8 and was read as {best}; if that is wrong, pass --encoding")
