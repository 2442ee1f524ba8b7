"""Turns a file's bytes into text."""

import codecs
import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, TextIO

import charset_normalizer

from longthread.importer.limits import UnknownShapeError, UnreadableError

_CHUNK = 1 << 20
_SAMPLE = 1 << 16
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)


@contextmanager
def as_text(stream: IO[bytes], encoding: str | None, notice: Callable[[str], None]) -> Iterator[TextIO]:
    """Decode a stream. Every kind of line end becomes a line feed; U+2028 and its like stay as they are."""
    encoding = _marked(stream) or encoding or _detect(stream, notice)
    stream.seek(0)
    # A character cut in half, as at the end of a file that is being written, must not cost the rest.
    text = io.TextIOWrapper(stream, "utf-8-sig" if encoding == "utf-8" else encoding, errors="replace")
    try:
        yield text
    except UnicodeError:
        raise UnreadableError(f"cannot be read as {encoding}; pass another --encoding, or none") from None
    finally:
        text.detach()


def _marked(stream: IO[bytes]) -> str | None:
    head = stream.read(4)
    stream.seek(0)
    return next((encoding for mark, encoding in _MARKS if head.startswith(mark)), None)


def _detect(stream: IO[bytes], notice: Callable[[str], None]) -> str:
    head = stream.read(_SAMPLE)
    stream.seek(0)
    even, odd = head[:4096:2].count(0), head[1:4096:2].count(0)
    if max(even, odd) > max(2, len(head[:4096]) / 50, 4 * min(even, odd)) and b"\0\0\0" not in head[:4096]:
        return "utf-16-be" if even > odd else "utf-16-le"
    if len(head) - len(head.translate(None, bytes(range(1, 9)))) > max(4, len(head) / 200):
        raise UnknownShapeError("is not text")
    sample = _around_first_fault(stream)
    if sample is None:
        return "utf-8"
    as_utf8 = sample.decode("utf-8", "replace")
    faults = as_utf8.count("\ufffd")
    if len(as_utf8) - len(as_utf8.encode("ascii", "ignore")) - faults > 2 * faults or _only_cut(sample):
        notice(
            "some bytes are not valid UTF-8 and were replaced by U+FFFD; if it has another encoding, pass --encoding"
        )
        return "utf-8"
    encoding = _legacy(b"\n".join(line for line in sample.split(b"\n") if not line.isascii()))
    notice(f"is not UTF-8 and was read as {encoding}; if that is wrong, pass --encoding")
    return encoding


def _around_first_fault(stream: IO[bytes]) -> bytes | None:
    """The whole file is checked, since the first Chinese word may come after a megabyte of English."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    before = b""
    while chunk := stream.read(_CHUNK):
        try:
            decoder.decode(chunk)
        except UnicodeDecodeError as error:
            window = before + chunk + stream.read(_SAMPLE)
            fault = len(before) + error.start
            start = max(0, fault - _SAMPLE)
            sample = window[start : fault + _SAMPLE]
            # Bytes below "0" are no part of a longer character in any of these encodings.
            return re.sub(rb"\A[\x30-\xff]{1,200}", b"", sample) if start else sample
        before = chunk[-_SAMPLE:]
    return None


def _only_cut(sample: bytes) -> bool:
    """The only faults are three-byte characters that lost their end to a line break."""
    try:
        re.sub(rb"[\xe2-\xef][\x80-\xbf](?=\r?\n)", b"", sample).decode()
    except UnicodeDecodeError:
        return False
    return True


def _legacy(sample: bytes) -> str:
    # charset-normalizer often takes a few words of GBK for Korean or Big5, so common GBK is tried first.
    text = codecs.getincrementaldecoder("gb2312")("replace").decode(sample)
    if text.count("\ufffd") * 10 <= len(text) - len(text.encode("ascii", "ignore")):
        return "gb18030"
    match = charset_normalizer.from_bytes(
        sample.rstrip(bytes(range(0x30, 0x100))) or sample,
        cp_isolation=["gb18030", "cp950", "cp1252"],
    ).best()
    return match.encoding if match else "gb18030"
