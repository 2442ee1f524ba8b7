"""How a context's time grows with the number of memories, and after one huge message."""

import itertools
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median

from longthread import Longthread
from longthread.evals.cases import Case
from longthread.language.sentences import sentences
from longthread.models.embedders import open_embedder
from longthread.models.embedding import Embedder

_FEW, _MANY, _PROJECTS = 500, 5000, 10
_HUGE_CHARS = 30_000_000


def many_memories(folder: Path, cases: Sequence[Case], cached: Embedder) -> Iterator[tuple[str, str]]:
    """Each memory is a sentence of the conversations, and belongs to one of ten projects. Each user has a folder."""
    said = list(dict.fromkeys(each for case in cases for line in case.lines for each in sentences(line.text)))
    for count in (_FEW, _MANY):
        with Longthread(folder / str(count), embedder=cached) as memory:
            if not memory.status("u").messages:
                for at, text in zip(range(count), itertools.cycle(said)):
                    memory.memories.remember("u", f"note-{at}", text, project=f"p{at % _PROJECTS}")
                memory.add("u", "s", [line.message() for line in cases[0].lines[:200]])
            memory.wait("u")
            real = open_embedder(memory.settings)
    with Longthread(folder / str(_FEW), embedder=real) as few, Longthread(folder / str(_MANY), embedder=real) as many:
        for what, options in (("", {}), (", in one project", {"project": "p0"}), (", for an agent", {"agent_id": "a"})):
            asked = [question.text for question in cases[0].questions[:60]]
            rows = [[_seconds(each, text, **options) for each in (few, many)] for text in asked][5:]
            one, two = (median(column) * 1000 for column in zip(*rows, strict=True))
            yield f"A context with {_FEW} memories, {_MANY:,}{what}", f"{one:.1f}, {two:.1f} ms, {two / one:.2f}x"


def huge_message(folder: Path, case: Case) -> Iterator[tuple[str, str]]:
    talk = "\n".join(line.text for line in case.lines)
    with Longthread(folder, worker=False) as memory:
        memory.prepare()
        memory.add("u", "s", [{"role": "user", "content": (talk * (_HUGE_CHARS // len(talk)))}])
        seconds = _seconds(memory, case.questions[0].text, session_id="s")
        assert memory.context("u", "Hello").notices
    yield "The first context after a 30 MB message, no worker", f"{seconds:.1f} s, with a notice"


def _seconds(memory: Longthread, text: str, **options: str) -> float:
    started = time.perf_counter()
    memory.context("u", text, **options)
    return time.perf_counter() - started
