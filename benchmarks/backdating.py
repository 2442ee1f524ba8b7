"""What one backdated message costs a user who has made many requests to forget: `python benchmarks/backdating.py`.

Each request names a person of whom the user had spoken. The time runs from the write until no job is left.
"""

import statistics
import tempfile
import time
from datetime import UTC, datetime, timedelta
from itertools import islice, product

from longthread import Longthread

_START = datetime(2025, 1, 1, tzinfo=UTC)
_COUNTS, _ROUNDS = (30, 300), 15


def _add(memory: Longthread, user: str, session: str, texts: list[str], day: int) -> None:
    said = _START + timedelta(days=day)
    memory.add(user, session, [{"role": "user", "content": text, "created_at": said} for text in texts])
    memory.wait(user)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Longthread(folder) as memory:
        for count in _COUNTS:
            names = ["".join(each) for each in islice(product("BDGKMPTZ", "aeiou", "lnrv", ["ek", "ia"]), count)]
            _add(memory, f"u{count}", "said", [f"{name} owes me money." for name in names], 1)
            _add(memory, f"u{count}", "asked", [f"Forget what I told you about {name}." for name in names], 9)
            assert len(memory.memories.hidden(f"u{count}")) == count
        spent: dict[int, list[float]] = {count: [] for count in _COUNTS}
        for number, count in product(range(_ROUNDS), _COUNTS):
            started = time.process_time()
            _add(memory, f"u{count}", f"old-{number}", [f"I like tea number {number}. Balek came by."], 2)
            spent[count].append(1000 * (time.process_time() - started))
    few, many = (statistics.median(spent[count]) for count in _COUNTS)
    print(f"Processor time: {few:.0f} ms with 30 requests, {many:.0f} ms with 300, or {many / few:.2f} times as much")


if __name__ == "__main__":
    main()
