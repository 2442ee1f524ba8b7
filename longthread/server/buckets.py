"""Where the rate limit keeps what each key has left: in one process, or in a file that several share."""

import hashlib
import mmap
import os
import struct
from collections.abc import Callable
from pathlib import Path

Bucket = tuple[float, float]
"""The requests left, and when that was."""
Change = Callable[[Bucket | None], Bucket]

_MOST_BUCKETS = 100_000
_SLOT = struct.Struct("8sdd")  # a hash of the key's id, and its bucket
_ROWS, _ROW_BYTES = 4096, 24 * _SLOT.size


class Buckets:
    def __init__(self) -> None:
        self._buckets: dict[str | None, Bucket] = {}

    def update(self, key_id: str | None, change: Change) -> None:
        bucket = change(self._buckets.get(key_id))
        if len(self._buckets) >= _MOST_BUCKETS:
            self._buckets.clear()
        self._buckets[key_id] = bucket


class SharedBuckets:
    """A hash table of fixed size, under a lock that ends with its process. A full row forgets its idlest key."""

    def __init__(self, file: Path) -> None:
        self._descriptor = os.open(file, os.O_RDWR | os.O_CREAT, 0o600)
        os.ftruncate(self._descriptor, _ROWS * _ROW_BYTES)
        self._table = mmap.mmap(self._descriptor, 0)

    def update(self, key_id: str | None, change: Change) -> None:
        import fcntl  # not on Windows

        name = hashlib.blake2b(repr(key_id).encode(), digest_size=8).digest()
        row = int.from_bytes(name) % _ROWS * _ROW_BYTES
        fcntl.flock(self._descriptor, fcntl.LOCK_EX)
        try:
            slots = list(_SLOT.iter_unpack(self._table[row : row + _ROW_BYTES]))
            at = min(range(len(slots)), key=lambda at: (slots[at][0] != name, slots[at][2]))
            owner, left, then = slots[at]
            bucket = change((left, then) if owner == name else None)
            _SLOT.pack_into(self._table, row + at * _SLOT.size, name, *bucket)
        finally:
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)
