"""Looks behind the facade, at rows, points and files."""

import subprocess
import sys
import time
from typing import get_args

from sqlalchemy import select

from longthread.index.indexing import NOT_BULK
from longthread.index.vectors import pages
from longthread.jobs.queue import Kind
from longthread.store import erasure
from longthread.store.schema import chunks, memories, metadata

KINDS = get_args(Kind)

# Edge's files are mostly holes, which are skipped.
_SCAN = """
import os, sys
for path in (os.path.join(folder, name) for folder, _, names in os.walk(sys.argv[1]) for name in names):
    file, end = os.open(path, os.O_RDONLY), 0
    while True:
        try:
            start = os.lseek(file, end, os.SEEK_DATA)
        except OSError:
            break
        end = os.lseek(file, start, os.SEEK_HOLE)
        data = os.pread(file, end - start, start)
        if any(bytes.fromhex(each) in data for each in sys.argv[2:]):
            print(path)
    os.close(file)
"""


def said(id, text, role="user", **more):
    return {"id": id, "role": role, "content": text, "created_at": "2025-03-02T09:30:00Z", **more}


def drain(lt, kinds=KINDS):
    """Run all due jobs in this thread."""
    while lt._core.worker.run_one(kinds):
        pass


def until(condition, seconds=60):
    deadline, pause = time.monotonic() + seconds, 0.01
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(pause := min(pause * 1.5, 0.5))
    return result


def settled(lt, user):
    """Unlike `wait`, this sits out a stall."""
    status = lt.wait(user, timeout=60)
    assert status.pending == 0, status
    return status


def rows(lt):
    with lt._core.database.snapshot() as connection:
        return {table.name: connection.execute(select(table)).all() for table in metadata.sorted_tables}


def tables_with(lt, word):
    return {name for name, found in rows(lt).items() if word.lower() in str([tuple(row) for row in found]).lower()}


def notes(lt):
    with lt._core.database.read() as connection:
        return list(erasure.notes(connection).values())


def points(lt):
    """Whether each has its dense vector, by key."""
    return {point.pk: dense is not None for page in pages(lt._core.index) for point, dense in page}


def assert_index_matches(lt):
    """Every chunk and memory has its point, with a dense vector unless it is bulk, and there are no others."""
    with lt._core.database.read() as connection:
        expected = dict(connection.execute(select(chunks.c.pk, NOT_BULK)).all())
        expected |= {pk << 20 | 0xFFFFF: True for pk in connection.scalars(select(memories.c.pk))}
    assert points(lt) == expected


def files_with(folder, needle):
    """Read by another process: closing a database file in this one would drop SQLite's locks on it."""
    needles = [needle] if isinstance(needle, bytes) else [needle.encode(), needle.lower().encode()]
    command = [sys.executable, "-S", "-c", _SCAN, folder, *{each.hex() for each in needles}]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()
