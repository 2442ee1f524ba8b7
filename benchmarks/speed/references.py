"""What Longthread is measured against, with the same embedding model."""

import json
import random
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from longthread.evals.cases import Case
from longthread.language.sentences import chunk_spans
from longthread.language.tokens import token_counter
from longthread.models.embedders import TorchEmbedder

_SAMPLED_CHUNKS = 192
_MEM0_RESULTS = 50  # a default context on LoCoMo quotes about 60 messages


class PlainStack:
    """float32 sentence-transformers, and tiktoken."""

    def __init__(self, model_name: str) -> None:
        self._model = TorchEmbedder(model_name).model

    def tokens_per_second(self, case: Case) -> float:
        """In its default batches, on a sample of our chunks."""
        chunks = [line.text[start:end] for line in case.lines for start, end in chunk_spans(line.text)]
        sample = random.Random(0).sample(chunks, _SAMPLED_CHUNKS)
        self._model.encode(sample[:8])
        started = time.perf_counter()
        self._model.encode(sample)
        seconds = time.perf_counter() - started
        return sum(map(token_counter().count, sample)) / seconds

    def floor(self, question: str, context: str) -> float:
        """The milliseconds to embed the one and count the other."""
        started = time.perf_counter()
        self._model.encode([question])
        token_counter()._encoding.encode_ordinary(context)  # `count` would share a long text between two threads
        return (time.perf_counter() - started) * 1000


class Mem0:
    def __init__(self, process: subprocess.Popen[str], model_name: str, width: int, case: Case) -> None:
        self._process = process
        texts = [f"{line.name}: {line.text}" for line in case.lines]
        seconds = self._ask({"model": model_name, "width": width, "texts": texts, "top_k": _MEM0_RESULTS})
        self.tokens_per_second = sum(map(token_counter().count, texts)) / seconds

    def searches(self, questions: Sequence[str]) -> list[float]:
        """The milliseconds of each, inside mem0's own process."""
        return self._ask(questions)

    def _ask(self, what: object) -> Any:
        print(json.dumps(what), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())


@contextmanager
def mem0(python: Path, model_name: str, width: int, case: Case) -> Iterator[Mem0]:
    command = [str(python), "-P", str(Path(__file__).with_name("mem0_search.py"))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield Mem0(process, model_name, width, case)
