"""What ranking needs to know of each chunk, kept in memory as numbers. A context ranks twenty times what it quotes.

A chunk never changes, and its key is never used again. So a user's entries hold until something of theirs is erased
or reindexed, by whatever process. What is hidden, and all text, is read afresh for each request.
"""

import re
import threading
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence, Set
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple, get_args

import numpy as np
from cachetools import FIFOCache, LRUCache
from numpy.typing import NDArray
from sqlalchemy import BigInteger, Connection, bindparam, func, select, type_coerce

from longthread.language import secrets
from longthread.language.matching import LEFT_OUT, Span, replaced
from longthread.language.tokens import token_counter
from longthread.records.messages import Role
from longthread.store import chunks
from longthread.store.chunks import CHUNK_ENCODING, ORDINAL_BITS, Chunk
from longthread.store.paging import streamed
from longthread.store.prepared import Prepared, among
from longthread.store.schema import chunks as chunk_rows
from longthread.store.schema import forget_requests, hidden_spans, messages, users

Keys = NDArray[np.int64]
Entries = NDArray[np.void]
"""An array of `ENTRY`."""

ROLES = {role: number for number, role in enumerate(get_args(Role))}
ENTRY = np.dtype(
    [
        *((name, np.int64) for name in ("pk", "fingerprint", "session_pk", "said")),
        *((name, np.int32) for name in ("end", "tokens", "message_tokens", "traits", "seq")),
        *((name, np.bool_) for name in ("dated", "tool_exchange", "machine_written")),
        ("role", np.uint8),
        ("speaker", np.uint32),
    ],
    align=True,
)
"""As in `Chunk`, but a role is its number in `ROLES`, and a speaker is their `speaker_number`."""

_MOST_ENTRIES = 400_000  # 29 MB, for some 70 million tokens
_ENTRIES_PER_USER = 10  # what it costs to know a user at all
_MANY_MESSAGES = 100
_MOST_SCANNED = 50_000
# A private key runs over several chunks, and only its first line says what it is. Other secrets cross one edge at most.
_PART_OF_KEY, _KEY_CHUNKS = re.compile(r"-----|[A-Za-z0-9+/]{60}"), 12
_WORD = re.compile(r"\w")

_ENTRIES = select(
    chunk_rows.c.pk,
    chunk_rows.c.fingerprint,
    messages.c.session_pk,
    type_coerce(messages.c.created_at, BigInteger),
    *(chunk_rows.c[name] for name in ("end", "tokens", "message_tokens", "traits")),
    messages.c.seq,
    chunk_rows.c.periods.is_not(None),
    *(messages.c[name] for name in ("tool_exchange", "machine_written", "role", "speaker")),
).join_from(chunk_rows, messages)
_OF_USER: Any = _ENTRIES.where(chunk_rows.c.user_pk == bindparam("user"))
_OF_MESSAGES = Prepared(
    _ENTRIES.where(chunk_rows.c.user_pk + 0 == bindparam("user"), among(chunk_rows.c.message_pk, "pks"))
)
_COUNT = Prepared(select(func.count()).where(chunk_rows.c.user_pk == bindparam("user")))
_TEXTS = Prepared(select(chunk_rows.c.pk, chunk_rows.c.text).where(among(chunk_rows.c.pk, "pks")))
_span, _chunk = hidden_spans.c, chunk_rows.c
_OVERLAP = (_span.message_pk == _chunk.message_pk) & (_span.start < _chunk.end) & (_span.end > _chunk.start)
_HIDDEN = Prepared(
    select(_chunk.pk, _chunk.text, _span.start - _chunk.start, _span.end - _chunk.start)
    .join_from(hidden_spans, chunk_rows, _OVERLAP)
    .where(_span.request_pk.in_(select(forget_requests.c.pk).where(forget_requests.c.user_pk == bindparam("user"))))
)
_CACHE_EPOCH = Prepared(select(users.c.cache_epoch).where(users.c.pk == bindparam("user")))


def speaker_number(name: str) -> int:
    return zlib.crc32(name.encode(errors="replace"))


class _Known(NamedTuple):
    """Some of one user's messages, each with all of its chunks, in the order of their keys."""

    cache_epoch: int | None
    pks: Keys
    entries: Entries

    def having(self, more: Entries) -> "_Known":
        more = more[np.argsort(more["pk"])]
        entries = np.insert(self.entries, np.searchsorted(self.pks, more["pk"]), more)
        return _Known(self.cache_epoch, entries["pk"].copy(), entries)

    def unknown_messages(self, pks: Keys) -> set[int]:
        wanted = pks >> ORDINAL_BITS
        if len(self.pks):
            nearest = self.pks.take(self.pks.searchsorted(wanted << ORDINAL_BITS), mode="clip")
            wanted = wanted[nearest >> ORDINAL_BITS != wanted]
        return set(wanted.tolist())


class Catalogue:
    """Each database has one in each process. The users who have been idle longest make room for the others."""

    def __init__(self, most_entries: int = _MOST_ENTRIES) -> None:
        self._lock = threading.Lock()
        self._by_user: LRUCache[int, _Known] = LRUCache(most_entries, lambda known: len(known.pks) + _ENTRIES_PER_USER)
        self._secrets: FIFOCache[tuple[int, int, int], Sequence[Span]] = FIFOCache(_MOST_SCANNED)

    def known(self, connection: Connection, user_pk: int) -> _Known:
        cache_epoch = _CACHE_EPOCH.scalar(connection, user=user_pk)  # read before any entry, which is then no older
        with self._lock:
            if (known := self._by_user.get(user_pk)) is not None and known.cache_epoch == cache_epoch:
                return known
        return self._keep(user_pk, _nothing(cache_epoch))

    def learn(self, connection: Connection, user_pk: int, known: _Known, message_pks: Collection[int]) -> _Known:
        """Reads the whole history if much of it is unknown and that pushes nobody out, or else these messages."""
        if len(message_pks) >= _MANY_MESSAGES:
            unknown = _COUNT.scalar(connection, user=user_pk) - len(known.pks)
            if len(known.pks) // 4 < unknown <= self._by_user.maxsize - self._by_user.currsize:
                with streamed(connection, _OF_USER, {"user": user_pk}) as rows:
                    return self._keep(user_pk, _nothing(known.cache_epoch).having(_entries(rows)))
        found = _OF_MESSAGES.tuples(connection, user=user_pk, pks=message_pks)
        return self._keep(user_pk, known.having(_entries(found))) if found else known

    def secrets_in(self, connection: Connection, found: Sequence[Chunk]) -> dict[int, Sequence[Span]]:
        """Return the spans by chunk key. Each is scanned once, between its neighbours, as an edge may cut a secret."""
        with self._lock:  # A reindex may cut a message anew, so a chunk is known by its key, its start and its end.
            spans = {chunk.pk: self._secrets[chunk[:3]] for chunk in found if chunk[:3] in self._secrets}
        reach = {
            chunk: _KEY_CHUNKS if _PART_OF_KEY.search(chunk.text) else 1 for chunk in found if chunk.pk not in spans
        }
        near = {chunk.pk + step for chunk, far in reach.items() for step in range(-far, far + 1) if step}
        texts = dict(_TEXTS.tuples(connection, pks=near)) if near else {}
        for chunk, far in reach.items():
            before = "".join(texts.get(chunk.pk + step, "") for step in range(-far, 0))
            after = "".join(texts.get(chunk.pk + step, "") for step in range(1, far + 1))
            hits = secrets.secret_spans(before + chunk.text + after, credentials=chunk.near_tool)
            moved = ((max(start - len(before), 0), end - len(before)) for start, end in hits)
            spans[chunk.pk] = tuple((start, end) for start, end in moved if end > 0 and start < len(chunk.text))
            with self._lock:
                self._secrets[chunk[:3]] = spans[chunk.pk]
        return spans

    def _keep(self, user_pk: int, known: _Known) -> _Known:
        with self._lock, suppress(ValueError):  # It may be too large to keep.
            self._by_user[user_pk] = known
        return known


class ChunkReader:
    """Reads one user's chunks for one request, with hidden spans blanked and secrets masked.

    A chunk that is wholly hidden, gone or another user's is left out of every answer.
    """

    def __init__(self, connection: Connection, catalogue: Catalogue, user_pk: int, *, mask_secrets: bool) -> None:
        self.connection = connection
        self._catalogue = catalogue
        self._user_pk = user_pk
        self._mask_secrets = mask_secrets
        self._read: dict[int, Chunk] = {}

    def entries(self, pks: Set[int]) -> Entries:
        """Return the entries of these chunks, in the order of their keys."""
        shown = pks - self._wholly_hidden if self.hidden else pks
        wanted, known = np.sort(np.fromiter(shown, np.int64, len(shown))), self._known
        if unknown := known.unknown_messages(wanted):
            self._known = known = self._catalogue.learn(self.connection, self._user_pk, known, unknown)
        if not len(known.pks):
            return known.entries
        at = known.pks.searchsorted(wanted)
        found: Entries = known.entries.take(at[known.pks.take(at, mode="clip") == wanted])
        return found

    def chunks(self, pks: Sequence[int]) -> list[Chunk]:
        """The chunks with their text, in the order given."""
        if unread := [pk for pk in pks if pk not in self._read and pk not in self._wholly_hidden]:
            self._read.update((chunk.pk, chunk) for chunk in self.load(unread))
        return [self._read[pk] for pk in pks if pk in self._read]

    def load(self, pks: Collection[int]) -> Iterator[Chunk]:
        """Yield the chunks as they are shown, and wholly hidden ones as blanks."""
        found = chunks.load(self.connection, self._user_pk, pks)
        masked = self._catalogue.secrets_in(self.connection, found) if self._mask_secrets else {}
        for chunk in found:
            marks = dict.fromkeys(masked.get(chunk.pk, ()), secrets.MASK)
            marks |= dict.fromkeys(self.hidden[chunk.pk][1], LEFT_OUT) if chunk.pk in self.hidden else {}
            if marks:
                text = replaced(chunk.text, marks)
                chunk = chunk._replace(text=text, tokens=token_counter(CHUNK_ENCODING).count(f" {text.strip()}\n"))
            yield chunk

    @cached_property
    def hidden(self) -> dict[int, tuple[str, list[Span]]]:
        """For each chunk that a request to forget touches: its text, and the hidden spans within that."""
        found: dict[int, tuple[str, list[Span]]] = {}
        for pk, text, start, end in _HIDDEN.tuples(self.connection, user=self._user_pk):
            found.setdefault(pk, (text, []))[1].append((max(start, 0), end))
        return found

    @cached_property
    def _known(self) -> _Known:
        return self._catalogue.known(self.connection, self._user_pk)

    @cached_property
    def _wholly_hidden(self) -> set[int]:
        rest = {pk: replaced(text, dict.fromkeys(spans, "")) for pk, (text, spans) in self.hidden.items()}
        return {pk for pk, text in rest.items() if not _WORD.search(text)}


def _entries(rows: Iterable[Sequence[Any]]) -> Entries:
    return np.fromiter(((*row[:-2], ROLES[row[-2]], speaker_number(row[-1])) for row in rows), ENTRY)


def _nothing(cache_epoch: int | None) -> _Known:
    return _Known(cache_epoch, np.zeros(0, np.int64), np.zeros(0, ENTRY))
