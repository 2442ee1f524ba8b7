"""Token counts by tiktoken, from bundled vocabularies, so that no network is needed."""

import base64
import binascii
import functools
import gzip
import hashlib
import re
import threading
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from importlib.resources import files
from typing import Any

import tiktoken
from cachetools import LRUCache, cached

from longthread.errors import ConfigurationError
from longthread.records.context import Encoding
from longthread.records.messages import call_arguments
from longthread.records.native import prose

MESSAGE_TOKENS = 4
"""The markers around a message, and its role."""
REPLY_TOKENS = 3
"""The markers that open the model's reply."""
CALL_TOKENS = 8
IMAGE_TOKENS = {"low": 85, "high": 1445}
"""What OpenAI bills for a low-detail image, and the most for any other: eight tiles of 170, plus 85."""
PDF_PAGE_TOKENS = 2250
"""Anthropic reckons 1,500 to 3,000 for a page, which it reads as text and as an image."""

_COUNTED = ("role", "content", "name", "tool_calls", "tool_call_id")
_SUFFIX = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
# Each vocabulary's SHA-256 and splitting pattern. A test holds both against tiktoken's own definitions.
_VOCABULARIES = {
    "o200k_base": (
        "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d",
        rf"{_LEAD}{_UPPER}*{_LOWER}+{_SUFFIX}|{_LEAD}{_UPPER}+{_LOWER}*{_SUFFIX}"
        r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
    ),
    "cl100k_base": (
        "223921b76ee99bde995b7ff738513eef100fb51d18c93597a113bcffe865b2a7",
        rf"'(?i:[sdmt]|ll|ve|re)|{_LEAD}+\p{{L}}++"
        r"|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+|\s++$|\s*[\r\n]|\s+(?!\S)|\s",
    ),
}
# tiktoken's regex engine panics on a run of about a million like characters, so longer texts are counted in slices.
_SLICE_CHARS = 400_000
_SEAM_TOKENS = 3  # the most by which a joined text can exceed the sum of its parts
_INLINE_PDF = re.compile("(?:data:[^,]{0,100};base64,)?(?=JVBERi)")  # The last is "%PDF-" in base64.
_PAGE = re.compile(rb"/Type\s*/Page(?![A-Za-z])")
_OBJECT_STREAM = re.compile(rb"/Type\s*/ObjStm.{0,400}?stream\r?\n", re.DOTALL)
_MOST_INFLATED = 50_000_000


def vocabulary(name: Encoding) -> dict[bytes, int]:
    """The rank of each token. Common ones come first."""
    table = gzip.decompress((files(__package__) / "vocabularies" / f"{name}.tiktoken.gz").read_bytes())
    if hashlib.sha256(table).hexdigest() != _VOCABULARIES[name][0]:
        raise ConfigurationError(f"The bundled {name} vocabulary is damaged. Reinstall Longthread.")
    fields = table.split()
    return dict(zip(map(binascii.a2b_base64, fields[::2]), map(int, fields[1::2]), strict=True))


class TokenCounter:
    """Counts text, and chat messages with their framing. Control strings such as <|endoftext|> are plain text."""

    def __init__(self, name: Encoding) -> None:
        self.name, pattern = name, _VOCABULARIES[name][1]
        self._encoding = tiktoken.Encoding(name, pat_str=pattern, mergeable_ranks=vocabulary(name), special_tokens={})

    def count(self, text: str) -> int:
        if len(text) <= _SLICE_CHARS:
            return len(self._encoding.encode_ordinary(text))
        starts = range(0, len(text), _SLICE_CHARS)
        return sum(self.count(text[start : start + _SLICE_CHARS]) + _SEAM_TOKENS for start in starts)

    @cached(LRUCache(20_000), key=lambda self, text: (self.name, len(text), hash(text)), lock=threading.Lock())
    def count_recurring(self, text: str) -> int:
        """For a text that request after request holds, such as a recent turn. Only its hash is remembered."""
        return self.count(text)

    def head(self, text: str, tokens: int) -> str:
        """A beginning of `text` that takes at most `tokens`."""
        text = text[: min(max(tokens, 0) * 8, _SLICE_CHARS)]
        while text and (found := self.count_recurring(text)) > tokens:
            text = text[: min(len(text) - 1, len(text) * tokens // found)]
        return text

    def message(self, message: Mapping[str, Any], *, recurring: bool = False) -> int:
        content, count = message.get("content") or "", self.count_recurring if recurring else self.count
        total = MESSAGE_TOKENS + (count(content) if isinstance(content, str) else sum(map(self._part, content)))
        for key in ("name", "tool_call_id"):
            if message.get(key):
                total += 1 + self.count(message[key])
        for call in message.get("tool_calls") or ():
            target = call.get("function") or call["custom"]
            total += CALL_TOKENS + sum(map(self.count, (call["id"], target["name"], call_arguments(target))))
        if others := {key: value for key, value in message.items() if value and key not in _COUNTED}:
            total += self._prose(others)
        return total

    def messages(self, messages: Iterable[Mapping[str, Any]]) -> int:
        return REPLY_TOKENS + sum(map(self.message, messages))

    def _part(self, part: Mapping[str, Any]) -> int:
        if part["type"] == "text":
            return self.count(part["text"]) + _SEAM_TOKENS
        if part["type"] == "image_url":
            image = part.get("image_url")
            return IMAGE_TOKENS["low" if isinstance(image, dict) and image.get("detail") == "low" else "high"]
        pages = sum(map(_pdf_pages, _inline_pdfs(part)))
        return pages * PDF_PAGE_TOKENS or self._prose(part)

    def _prose(self, value: object) -> int:
        """Reasoning, documents and unknown fields. A file or a sound counts as an image does, not as its base64."""
        return sum(IMAGE_TOKENS["high"] if text is None else self.count(text) + 1 for text in prose(value))


def _inline_pdfs(value: object) -> Iterator[str]:
    """Yield the base64 of each PDF in a part, whichever protocol it is written in."""
    if isinstance(value, str) and (start := _INLINE_PDF.match(value)):
        yield value[start.end() :]
    elif isinstance(value, dict) and value.get("type") != "text":
        for each in value.values():
            yield from _inline_pdfs(each)


_loaded = functools.cache(TokenCounter)


def token_counter(name: Encoding = "o200k_base") -> TokenCounter:
    """One for each vocabulary, whether or not the caller names it."""
    return _loaded(name)


@cached(LRUCache(256), key=hash, lock=threading.Lock())  # A prompt is counted several times for each request.
def _pdf_pages(encoded: str) -> int:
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
