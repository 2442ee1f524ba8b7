"""The candidates as columns of numbers. Only the few that are chosen have their text read."""

from collections.abc import Iterable, Mapping, Set
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from longthread.index.vectors import Scope
from longthread.language.prose import BULK
from longthread.store import chunks, sessions
from longthread.store.catalogue import ENTRY, ROLES, ChunkReader, Entries
from longthread.store.chunks import ORDINAL_BITS, Chunk

Column = NDArray[np.float64]
Mask = NDArray[np.bool_]

LONG_MESSAGE = 1200
"""Beyond this many tokens, a message's length says nothing more."""


class Table:
    """With the way from each candidate to its message, and to the messages around it."""

    def __init__(self, entries: Entries | None = None, reader: ChunkReader | None = None) -> None:
        self._entries = np.zeros(0, ENTRY) if entries is None else entries
        self._reader = reader

    @classmethod
    def of(cls, reader: ChunkReader, pks: Set[int]) -> "Table":
        """In the order of their keys."""
        return cls(reader.entries(pks), reader)

    def __len__(self) -> int:
        return len(self._entries)

    def __getitem__(self, name: str) -> NDArray[Any]:
        """A field of `ENTRY`."""
        return self._entries[name]

    def only(self, kept: Mask) -> "Table":
        return Table(self._entries.compress(kept), self._reader)

    def chunks(self, positions: Iterable[int]) -> list[Chunk]:
        """With their text. One that was deleted a moment ago is left out."""
        return self._reader.chunks([self.pks[at] for at in positions]) if self._reader else []

    @cached_property
    def pks(self) -> list[int]:
        return list(self["pk"].tolist())

    @cached_property
    def from_user(self) -> Mask:
        return np.asarray((self["role"] == ROLES["user"]) & ~self["machine_written"])

    @property
    def opens_message(self) -> Mask:
        return np.asarray(self["pk"] % (1 << ORDINAL_BITS) == 0)

    @property
    def is_bulk(self) -> Mask:
        return np.asarray(self["traits"] & BULK > 0)

    @property
    def parts(self) -> Column:
        """The part of its message that each chunk is."""
        return np.asarray(self["tokens"] / np.minimum(self["message_tokens"], LONG_MESSAGE))

    @cached_property
    def said(self) -> Column:
        return np.asarray(self["said"] / 1e6)

    @property
    def session(self) -> NDArray[np.intp]:
        """Sessions are numbered from 0."""
        return self._sessions[1]

    @cached_property
    def lopsided(self) -> Column:
        """Near 0 between two people; near 1 where one side asks and the other writes at length."""
        user, assistant = self.session_bytes + 200
        return np.asarray((np.log(assistant / user) / 2 - 0.25).clip(0, 1))

    @cached_property
    def session_bytes(self) -> NDArray[np.int64]:
        """How much the user (row 0) and the assistant have said in each chunk's session."""
        pks = self._sessions[0].tolist()
        sizes = sessions.bytes_by_side(self._reader.connection, pks) if self._reader else {}
        return np.array([sizes.get(pk, (0, 0)) for pk in pks], np.int64)[self.session].T

    def periods(self) -> dict[int, list[list[float]]]:
        """By position, the start and the end of each time that a chunk names."""
        places = {self.pks[at]: at for at in np.flatnonzero(self["dated"]).tolist()}
        named = chunks.periods(self._reader.connection, places) if self._reader and places else {}
        return {places[pk]: spans for pk, spans in named.items()}

    def scores(self, hits: Mapping[int, float], missing: float) -> Column:
        return np.fromiter(map(hits.get, self.pks, repeat(missing)), float, len(self))

    def within(self, scope: Scope) -> "Table":
        """Apply the caller's filters, since not all chunks came through the index."""
        kept = np.ones(len(self), bool)
        for name, allowed in (("session_pk", scope.sessions), ("pk", scope.pks)):
            if allowed is not None:
                kept &= np.fromiter(map(allowed.__contains__, self[name].tolist()), bool, len(self))
        if scope.role is not None:
            kept &= self["role"] == ROLES[scope.role]
        if scope.since is not None:
            kept &= self.said >= scope.since
        if scope.until is not None:
            kept &= self.said < scope.until
        return self.only(kept)

    def beyond(self, shown: Mapping[int, int]) -> Mask:
        """Which chunks go beyond what is shown of their messages. That is given in characters, by message key."""
        lengths = map(shown.get, (self["pk"] >> ORDINAL_BITS).tolist(), repeat(0))
        return np.asarray(np.fromiter(lengths, int, len(self)) < self["end"])

    def best_by_step(self, values: Column, missing: float = -1.0) -> NDArray[np.float64]:
        """For each chunk, the best value in its own message (row 0), the turn before (-1), the next (1), and so on."""
        by_message = np.full(len(self._places[0]) + 1, -np.inf)
        np.maximum.at(by_message, self._places[1], values)
        by_message[-1] = missing
        return by_message.take(self._steps)

    def best_in_session(self, values: Column) -> Column:
        best = np.full(len(self._sessions[0]), -np.inf)
        np.maximum.at(best, self.session, values)
        return best[self.session]

    def total(self, weights: Column) -> Column:
        """For each chunk, the sum over its message."""
        return np.asarray(np.bincount(self._places[1], weights)[self._places[1]], float)

    def nearby(self, weights: Column, reaches: NDArray[np.int64]) -> NDArray[np.float64]:
        """A row for each reach. For each chunk, the sum over the other messages within so many turns."""
        places, message = self._places
        by_message = np.zeros(len(places) + 1)
        np.maximum.at(by_message[1:], message, weights)
        sums, reach = by_message.cumsum(), reaches[:, None]
        within = sums[places.searchsorted(places + reach + 1)] - sums[places.searchsorted(places - reach)]
        return np.asarray(np.maximum(within - by_message[1:], 0).take(message, axis=1))

    @cached_property
    def _sessions(self) -> tuple[NDArray[np.int64], NDArray[np.intp]]:
        return np.unique(self["session_pk"], return_inverse=True)

    @cached_property
    def _places(self) -> tuple[NDArray[np.int64], NDArray[np.intp]]:
        """The messages in order, as numbers that differ by one from turn to turn; and each chunk's message."""
        return np.unique(self.session << 32 | self["seq"], return_inverse=True)

    @cached_property
    def _steps(self) -> NDArray[np.intp]:
        """The rows are for steps of 0, 1, 2, -2 and -1, so that a step is its row's index. -1 means no message."""
        places, message = self._places
        wanted = places + np.array([0, 1, 2, -2, -1])[:, None]
        at = places.searchsorted(wanted)
        return np.where(places.take(at, mode="clip") == wanted, at, -1).take(message, axis=1)


def best_few(scores: Column, most: int) -> list[int]:
    """The positions of the highest scores, best first. Of equal ones, the earlier goes first."""
    return list(np.argsort(-scores, kind="stable")[:most].tolist())
