"""Measure the memory of the embedded index as one user's history grows.

    python -m benchmarks.index_memory PATH [--copies 5,45]

PATH is anything that `longthread eval` reads. Its points are written so many times over, each copy with one term in 50
exchanged. A fake of the default model's width makes the vectors. Each size is written by one fresh process, and opened
and searched by another. Memory is read from /proc, so this runs on Linux only.
"""

import argparse
import json
import re
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import replace
from itertools import groupby
from multiprocessing import get_context
from pathlib import Path

from longthread import Longthread, Settings
from longthread.evals.datasets import load_cases
from longthread.index.edge import EdgeIndex
from longthread.index.vectors import Scope, Search, pages
from longthread.language.tokens import token_counter
from longthread.store.database import in_batches
from tests.fakes import FakeEmbedder


def megabytes():
    status = Path("/proc/self/smaps_rollup").read_text()  # Edge maps a file twice, and "Pss" counts its pages once
    fields = {"anonymous": "Pss_Anon", "file_backed": "Pss_File"}
    return {name: int(re.findall(rf"{field}:\s+(\d+)", status)[0]) * 1024 / 1e6 for name, field in fields.items()}


def growth(before):
    return {name: round(now - before[name]) for name, now in megabytes().items()}


def copied(point, number):
    terms = {term if term % 50 else (term + number) % 2**32: weight for term, weight in point.terms.items()}
    return replace(point, pk=point.pk + (number << 40), session_pk=point.session_pk + (number << 20), terms=terms)


def write(folder, entries, copies):
    """In the order of an import: all keywords, and then the dense vectors."""
    before = megabytes()
    with closing(EdgeIndex(folder)) as index:
        for number in range(copies):
            for batch in in_batches(entries, 64):
                index.add([copied(point, number) for point, _ in batch])
        for number in range(copies):
            for batch in in_batches(entries, 64):
                index.set_dense({copied(point, number).pk: dense for point, dense in batch})
        return growth(before)


def search(folder, entries):
    before = megabytes()
    with closing(EdgeIndex(folder)) as index:
        for point, dense in entries[:: len(entries) // 100 + 1]:
            scopes = [Scope(point.user_pk, author=author) for author in ("user", "other")]
            index.search([Search(vector, scope, 150) for scope in scopes for vector in (dense, point.terms)])
        return growth(before)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path", type=Path)
    parser.add_argument("--copies", default="5,45")
    args = parser.parse_args()
    case = next(load_cases(args.path))
    tokens = sum(token_counter().count(line.text) for line in case.lines)
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings(data_dir=folder, database_url=None, qdrant_url=None, llm_base_url=None)
        with Longthread(settings=settings, embedder=FakeEmbedder(width=384)) as memory:
            for session, lines in groupby(case.lines, lambda line: line.session):
                memory.add("sizing", session, [line.message() for line in lines])
            memory.wait("sizing")
            entries = [each for page in pages(memory._core.index) for each in page if each[0].author != "memory"]
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        for copies in map(int, args.copies.split(",")):
            with tempfile.TemporaryDirectory() as folder:
                written = fresh.submit(write, Path(folder, "index"), entries, copies).result()
                searched = fresh.submit(search, Path(folder, "index"), entries).result()
            print(json.dumps({"tokens": tokens * copies, "written_mb": written, "searched_mb": searched}), flush=True)


if __name__ == "__main__":
    main()
