"""What Longthread is measured against, with the same embedding model."""

import json
import random
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from longthread.evals.cases import Case
from longthread.language.chunking import chunk_spans
from longthread.language.tokens import token_counter
from longthread.models.torch_models import TorchEmbedder

_SAMPLED_CHUNKS = 192
_MEM0_RESULTS = 50  # about what fills 2,000 tokens


@dataclass(frozen=True)
class PlainStack:
    tokens_per_second: float
    query_milliseconds: float


def plain_stack(model_name: str, case: Case) -> PlainStack:
    """float32 sentence-transformers, in its default batches, on a sample of our chunks."""
    model = TorchEmbedder(model_name).model
    chunks = [line.text[start:end] for line in case.lines for start, end in chunk_spans(line.text)]
    sample = random.Random(0).sample(chunks, _SAMPLED_CHUNKS)
    model.encode(sample[:8])
    started = time.perf_counter()
    model.encode(sample)
    seconds = time.perf_counter() - started
    queries = []
    for question in case.questions * 2:
        started = time.perf_counter()
        model.encode([question.text])
        queries.append((time.perf_counter() - started) * 1000)
    return PlainStack(sum(map(token_counter().count, sample)) / seconds, median(queries))


def mem0(python: Path, stop_words: str | None, model_name: str, width: int, case: Case) -> tuple[float, float]:
    """Its median search in milliseconds, and the tokens that it takes in per second."""
    texts = [f"{line.name}: {line.text}" for line in case.lines]
    questions = [question.text for question in case.questions]
    job = {"model": model_name, "width": width, "texts": texts, "questions": questions, "top_k": _MEM0_RESULTS}
    job["stop_words"] = stop_words
    command = [str(python), "-P", str(Path(__file__).with_name("mem0_search.py"))]
    done = subprocess.run(
        command, input=json.dumps(job), text=True, stdout=subprocess.PIPE, stderr=sys.stderr, check=True
    )
    timings = json.loads(done.stdout.splitlines()[-1])
    return median(timings["search_milliseconds"]), sum(map(token_counter().count, texts)) / timings["ingest_seconds"]
