"""What the background work costs for each message: indexing, summaries and memories, with the real model.

    python benchmarks/background.py DATA_DIR

To compare two releases, run it in turns with each one's checkout as PYTHONPATH.
"""

import argparse
import itertools
import tempfile
import time
from pathlib import Path

from longthread import Longthread
from longthread.evals.cases import Case
from longthread.evals.datasets import load_cases

_SETS = ("locomo", "realtalk", "beam/100K")


def cost(memory: Longthread, user: str, case: Case) -> tuple[float, float]:
    """Milliseconds for each message, on the clock and of the processor, from the first write until no job is left."""
    started, used = time.perf_counter(), time.process_time()
    for session, lines in itertools.groupby(case.lines, lambda line: line.session):
        memory.add(user, session, [line.message() for line in lines], background=True)
    assert not memory.wait(user).failed
    each = 1000 / len(case.lines)
    return (time.perf_counter() - started) * each, (time.process_time() - used) * each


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
