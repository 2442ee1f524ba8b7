"""What a turn costs, and how the database grows, over one long proxied chat.

    python -m benchmarks.proxy_growth BEAM_CHAT_DIR... [--turns 2000] [--only-new]

In the turns that are timed the client resends its whole history, unless it sends `--only-new` turns. To save time it
sends only the new one in all others. The upstream is a fake that replays the data set's answers, cut to 400 characters.
A turn is timed from the request to the answer, as elapsed time and as the CPU time of the whole process, once
background work has ended. The embedder is a fake too, so the real model's time for each input comes on top.
"""

import argparse
import sqlite3
import tempfile
import time
from contextlib import closing
from itertools import islice, pairwise
from pathlib import Path
from statistics import median

import httpx

from longthread import Longthread, Settings
from longthread.evals.datasets import load_cases
from longthread.records.base import to_json
from longthread.server.app import create_app
from longthread.store.folder import DATABASE_FILE
from tests.fakes import FakeEmbedder
from tests.proxy.upstream import FakeUpstream
from tests.serving import serving

CHARS, TIMED, ROW = 400, 10, 500
PROXY_TABLES = ("proxied_messages", "compactions", "recollections", "recollection_sources")


def megabytes(database: Path) -> tuple[float, float]:
    """The size of the whole database, and of the proxy's own tables with their indexes."""
    query = "SELECT tbl_name, sum(pgsize) / 1e6 FROM dbstat JOIN sqlite_master USING (name) GROUP BY tbl_name"
    with closing(sqlite3.connect(database)) as connection:
        sizes = dict(connection.execute(query))
    return sum(sizes.values()), sum(sizes[table] for table in PROXY_TABLES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--turns", type=int, default=2000)
    parser.add_argument("--only-new", action="store_true")
    args = parser.parse_args()
    lines = [line for path in args.paths for case in load_cases(path) for line in case.lines]
    pairs = ((a.text[:CHARS], b.text[:CHARS]) for a, b in pairwise(lines) if (a.role, b.role) == ("user", "assistant"))
    headers = {"X-User-Id": "ana", "X-Session-Id": "s"}
    history, elapsed, used = [], [], []
    with (
        tempfile.TemporaryDirectory() as folder,
        FakeUpstream() as upstream,
        Longthread(settings=Settings(data_dir=folder, upstream_url=upstream.url), embedder=FakeEmbedder()) as memory,
        serving(create_app(memory)) as url,
        httpx.Client(base_url=url, headers=headers, timeout=600) as client,
    ):
        print(f"Of the last {TIMED} turns, in ms; in all, in MB")
        print("turn   median  slowest  CPU median    text  database  the proxy's tables")
        for turn, (asked, answer) in enumerate(islice(pairs, args.turns), 1):
            upstream.script, upstream.requests = [answer], []
            history.append({"role": "user", "content": asked})
            if is_timed := -turn % ROW < TIMED:
                memory.wait("ana")
            body = to_json({"model": "replay", "messages": history if is_timed and not args.only_new else history[-1:]})
            started, cpu = time.perf_counter(), time.process_time()
            client.post("/v1/chat/completions", content=body).raise_for_status()
            elapsed.append((time.perf_counter() - started) * 1000)
            used.append((time.process_time() - cpu) * 1000)
            history.append({"role": "assistant", "content": answer})
            if turn % ROW == 0:
                memory.wait("ana")
                text = sum(len(each["content"].encode()) for each in history) / 1e6
                times = median(elapsed[-TIMED:]), max(elapsed[-TIMED:]), median(used[-TIMED:])
                sizes = megabytes(Path(folder) / DATABASE_FILE)
                print(
                    "{:4} {:8.0f} {:8.0f} {:11.0f} {:7.1f} {:9.1f} {:9.2f}".format(turn, *times, text, *sizes),
                    flush=True,
                )
        print(f"{memory.status('ana').messages} messages are stored, of {len(history)}.")


if __name__ == "__main__":
    main()
