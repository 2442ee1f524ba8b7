"""What the background work costs for each message: indexing, summaries and memories, with the real model.

    python -m benchmarks.background DATA_DIR

To compare two releases, run it in turns as `PYTHONPATH=CHECKOUT:. python -P -m benchmarks.background DATA_DIR`.
"""

import argparse
import tempfile
import time
from pathlib import Path

from benchmarks.speed import large
from longthread import Longthread
from longthread.evals.cases import Case
from longthread.evals.datasets import load_cases

_SETS = ("locomo", "realtalk", "beam/100K")


def cost(memory: Longthread, user: str, case: Case) -> tuple[float, float]:
    """Milliseconds for each message, on the clock and of the processor, from the first write until no job is left."""
    used, each = time.process_time(), 1000 / len(case.lines)
    return large.add(memory, user, case) * each, (time.process_time() - used) * each


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    with tempfile.TemporaryDirectory() as folder, Longthread(folder) as memory:
        memory.add("warm-up", "s", [{"role": "user", "content": "I live in Oslo, and I work as a nurse."}])
        memory.wait("warm-up")
        for number, name in enumerate(_SETS):
            case = next(load_cases(data / name))
            clock, processor = cost(memory, f"user-{number}", case)
            print(f"{name:<11}{len(case.lines):>5} messages: {clock:.1f} ms each, {processor:.1f} ms of processor time")


if __name__ == "__main__":
    main()
