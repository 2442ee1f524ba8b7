"""Measure the bytes that a token of history takes in SQL and in the index.

    python -m benchmarks.sizing PATH [--database-url URL]

PATH is anything that `longthread eval` reads. The database must be empty. The embedding model is a fake of the default
model's width, which gives the same sizes.
"""

import argparse
import json
import tempfile
from itertools import groupby
from pathlib import Path

from sqlalchemy import func, select

from longthread import Longthread, Settings
from longthread.evals.datasets import load_cases
from longthread.index.vectors import pages
from longthread.language.tokens import token_counter
from longthread.store.schema import metadata
from tests.fakes import FakeEmbedder


def sizes(memory):
    """Allocated bytes, since Edge's files are sparse."""
    core, folder = memory._core, memory.settings.data_dir
    points = sum(len(page) for page in pages(core.index))
    core.database.scrub()
    with core.database.read() as connection:
        if connection.dialect.name == "sqlite":
            sql = (folder / "longthread.db").stat().st_size
        else:
            sql = sum(connection.scalar(select(func.pg_total_relation_size(name))) for name in metadata.tables)
    memory.close()
    on_disk = [file for file in (folder / "index").rglob("*") if file.is_file()]
    log = sum(file.stat().st_blocks * 512 for file in on_disk if "wal" in file.relative_to(folder).parts)
    index = sum(file.stat().st_blocks * 512 for file in on_disk) - log
    return {"points": points, "sql_bytes": sql, "index_bytes": index, "index_log_bytes": log}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path", type=Path)
    parser.add_argument("--database-url")
    args = parser.parse_args()
    case = next(load_cases(args.path))
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings(data_dir=folder, database_url=args.database_url, qdrant_url=None, llm_base_url=None)
        empty = sizes(Longthread(settings=settings, embedder=FakeEmbedder(width=384)))
        memory = Longthread(settings=settings, embedder=FakeEmbedder(width=384))
        for session, lines in groupby(case.lines, lambda line: line.session):
            memory.add("sizing", session, [line.message() for line in lines])
        memory.wait("sizing")
        full = sizes(memory)
    tokens = sum(token_counter().count(line.text) for line in case.lines)
    per_token = {name: round((full[name] - empty[name]) / tokens, 4) for name in full}
    print(json.dumps({"messages": len(case.lines), "tokens": tokens, "per_token": per_token}))


if __name__ == "__main__":
    main()
