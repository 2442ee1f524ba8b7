"""Time and memory of the exact search on ten million tokens: `python -m benchmarks.exact_search DATA FOLDER`.

DATA holds BEAM's 1M tier, whose histories are stored in FOLDER as one user's until there are enough, unindexed.
"""

import json
import sys
import time
import tracemalloc
from itertools import cycle
from pathlib import Path

from longthread import Longthread
from longthread.language.tokens import token_counter

TOKENS = 10_000_000
QUERIES = ("quokka", "vercel.json", "备用钥匙", "ЖУРНАЛ", "PostgreSQL", "error", "the")


def fill(memory: Longthread, data: Path) -> None:
    chats = [json.loads(path.read_text(encoding="utf-8")) for path in sorted(data.glob("beam/1M/*/chat.json"))]
    lines = [[line for exchange in batch["turns"] for line in exchange] for chat in chats for batch in chat]
    batches = [[{"role": line["role"], "content": line["content"]} for line in batch] for batch in lines]
    tokens = 0
    for number, (batch, size) in enumerate(cycle((each, token_counter().messages(each)) for each in batches)):
        memory.add("ana", f"s{number}", batch, background=True)
        if (tokens := tokens + size) >= TOKENS:
            return


def main(data: str, folder: str) -> None:
    with Longthread(folder, worker=False) as memory:
        if not memory.users().items:
            fill(memory, Path(data))
        print(f"{memory.status('ana').messages:,} messages")
        memory.search("ana", "quokka", exact=True)
        for query in QUERIES:
            wall, cpu = time.perf_counter(), time.process_time()
            total = memory.search("ana", query, exact=True).total
            print(f"{query}: {total:,} in {time.perf_counter() - wall:.2f} s, {time.process_time() - cpu:.2f} s of CPU")
        tracemalloc.start()
        memory.search("ana", "error", exact=True)
        print(f"The peak of Python's memory was {tracemalloc.get_traced_memory()[1] / 1e6:.1f} MB.")


if __name__ == "__main__":
    main(*sys.argv[1:])
