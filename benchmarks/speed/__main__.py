"""Measure Longthread's speed beside its references, in one run of about a quarter of an hour on an idle machine.

    python -m venv .venv-mem0 && .venv-mem0/bin/pip install -c constraints.txt -r benchmarks/speed/mem0-requirements.txt
    python -m benchmarks.speed DATA_DIR --mem0 .venv-mem0/bin/python

DATA_DIR holds locomo/ and beam/. The first run also embeds all of BEAM, for the large store. Linux only.
Where two stores are compared, both servers are up and the requests alternate, so that noise falls on both alike.
"""

import argparse
import itertools
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean, median, quantiles
from typing import Any

from benchmarks.speed import large, references
from benchmarks.speed.servers import Server, serving
from benchmarks.speed.throughput import throughput
from longthread import Longthread, Settings
from longthread.evals.cases import Case
from longthread.evals.datasets import load_cases
from longthread.evals.embedding_cache import CachedEmbedder
from longthread.evals.evidence import EvidenceJudge, context_text
from longthread.language.tokens import token_counter
from longthread.models.embedders import open_embedder

Ask = Callable[[str], tuple[float, Any]]
SETTINGS = Settings()
EMBEDDER = CachedEmbedder(open_embedder(SETTINGS), SETTINGS.cache_dir)


def report(what: str, figure: str) -> None:
    print(f"{what:<58}{figure}", flush=True)


def p95(times: Sequence[float]) -> float:
    return quantiles(times, n=20)[18]


def alternating(case: Case, rounds: int, *asks: Ask) -> list[list[float]]:
    """For each way of asking, the milliseconds of every question, after a few to warm up."""
    texts = [question.text for question in (*case.questions[:5], *case.questions * rounds)]
    rows = [[ask(text)[0] for ask in asks] for text in texts][5:]
    return [list(column) for column in zip(*rows, strict=True)]


def import_a_million(server: Server, case: Case, plain: references.PlainStack, talk: Case) -> None:
    tokens, judge = large.tokens_of(case.lines), EvidenceJudge(case)
    plain_seconds = tokens / plain.tokens_per_second
    ask_talk = partial(server.context, "talk", talk, budget=2000, in_session=False)
    (idle,) = alternating(talk, 1, ask_talk)
    questions = itertools.cycle(talk.questions)

    def recall() -> float:
        answers = ((q, server.context("long", case, q.text, 32_000, in_session=True)[1]) for q in case.questions)
        return fmean(judge.recall(question, context_text(answer["messages"])) for question, answer in answers)

    # Each recall is timed to the end of its own questions, and those take their time from the import.
    started = time.perf_counter()
    server.store("long", case.lines)
    server.wait("long", "index")
    searchable = time.perf_counter() - started
    curve = [(recall(), time.perf_counter() - started)]
    server.wait("long", "embed_user")
    curve.append((recall(), time.perf_counter() - started))
    server.wait("long")
    done = time.perf_counter() - started
    curve.append((recall(), done))
    nearly = next(seconds for score, seconds in curve if score >= 0.95 * curve[-1][0])
    report(f"Import of {tokens:,} tokens: the plain stack", f"{plain_seconds:.0f} s")
    for what, seconds in (("keyword-searchable", searchable), ("95% of final recall", nearly), ("all done", done)):
        report(f"  {what}", f"{seconds:.1f} s, {plain_seconds / seconds:.1f}x sooner")
    report("  recall with keywords, the user's vectors, all", ", ".join(f"{score:.3f}" for score, _ in curve))

    # A second import, so that these requests do not slow the one that is timed.
    server.store("busy", case.lines)
    busy = [ask_talk(next(questions).text)[0] for _ in range(400)]
    assert server.http.get("/v1/users/busy/status").json()["pending"]
    report("p95 of contexts while an import is indexing", f"{p95(busy):.0f} ms, {p95(busy) / p95(idle):.2f}x idle")
    server.http.delete("/v1/users/busy").raise_for_status()


def contexts(server: Server, case: Case, plain: references.PlainStack, talk: Case, mem0: float | None) -> None:
    (short,) = alternating(talk, 1, partial(server.context, "talk", talk, budget=2000, in_session=False))
    against = f", {mem0 / median(short):.1f}x faster than mem0" if mem0 else ""
    report("Median context, LoCoMo, 2K", f"{median(short):.1f} ms{against}")
    ask = partial(server.context, "long", case, budget=32_000, in_session=True)
    (long,) = alternating(case, 4, ask)
    passes = []
    for question in case.questions:
        text, started = context_text(ask(question.text)[1]["messages"]), time.perf_counter()
        token_counter()._encoding.encode_ordinary(text)  # `count` would share a long text between two threads
        passes.append((time.perf_counter() - started) * 1000)
    floor = plain.query_milliseconds + median(passes)
    report(
        "Median context, 1M history, 32K",
        f"{median(long):.1f} ms, {median(long) / floor:.2f}x the floor of {floor:.1f}",
    )
    report("  p95", f"{p95(long):.1f} ms, {p95(long) / median(long):.2f}x the median")


def ten_million(folder: Path, case: Case, others: Sequence[Case]) -> None:
    """The histories under one user, topped up with generated text."""
    embedder, total, rates = large.StandInEmbedder(EMBEDDER), large.tokens_of(case.lines), []
    shutil.copytree(folder / "base", folder / "ten")
    with Longthread(folder / "ten", embedder=embedder) as memory:
        for each in itertools.chain(others, large.generated([case, *others])):
            embedder.generated = not each.questions
            tokens = large.tokens_of(each.lines)
            rates.append(large.add(memory, "long", each) / tokens * 1e6)
            if (total := total + tokens) >= 10_000_000:
                break
    report("Seconds per 1M tokens, model aside: first, last", f"{rates[0]:.1f}, {rates[-1]:.1f}")
    started = time.perf_counter()
    with serving(folder / "ten") as ten:
        ten.context("long", case, case.questions[0].text, 32_000, in_session=True)
        report(f"Warm start to first context, {total:,} tokens", f"{time.perf_counter() - started:.1f} s")
        with serving(folder / "base") as one:
            asks = (partial(server.context, "long", case, budget=32_000, in_session=True) for server in (one, ten))
            small, big = map(median, alternating(case, 4, *asks))
        report("  median context", f"{big:.1f} ms, {big / small:.2f}x that at 1M")
        report("  server's peak memory", f"{ten.megabytes():.0f} MB")


def crowd_and_appends(folder: Path, talk: Case) -> None:
    embedder = large.StandInEmbedder(EMBEDDER)
    for name, crowd in (("alone", 0), ("crowd", 1000)):
        with Longthread(folder / name, embedder=embedder) as memory:
            large.add(memory, "talk", talk)
            for number in range(crowd):
                start = number * 7 % (len(talk.lines) - 20)
                memory.add(f"other-{number}", "s", [line.message() for line in talk.lines[start : start + 20]])
            for number in range(crowd):
                memory.wait(f"other-{number}")
    with serving(folder / "alone") as alone, serving(folder / "crowd") as crowded:
        asks = (partial(server.context, "talk", talk, budget=2000, in_session=False) for server in (alone, crowded))
        few, many = map(median, alternating(talk, 1, *asks))
    report("Median context with 1,000 other users", f"{many:.1f} ms, {many / few:.2f}x that alone")

    lines = (replace(line, id=str(number), session="s") for number, line in enumerate(itertools.cycle(talk.lines)))
    with Longthread(folder / "alone", embedder=embedder) as memory:
        for _ in range(4):
            memory.add("writer", "full", [line.message() for line in itertools.islice(lines, 5000)])
        memory.wait("writer")
    times: dict[str, list[float]] = {"full": [], "empty": []}
    with serving(folder / "alone") as server:
        for number, kind in itertools.product(range(60), times):
            route = f"writer/sessions/{kind if kind == 'full' else number}/messages"
            times[kind].append(server.post(route, {"messages": [next(lines).message()]})[0])
            time.sleep(0.1)
    full, empty = map(median, times.values())
    report("Append to a 20,000-message session, to an empty one", f"{full:.1f} ms, {empty:.1f} ms")


def starts(folder: Path, case: Case) -> None:
    started = time.perf_counter()
    with serving(folder / "base") as server:
        server.context("long", case, case.questions[0].text, 32_000, in_session=True)
        report("Warm start to first context, 1M tokens", f"{time.perf_counter() - started:.1f} s")
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "longthread", "--help"], capture_output=True, check=True)
    report("--help", f"{time.perf_counter() - started:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--mem0", type=Path, metavar="PYTHON", help="the Python of an environment that has mem0")
    parser.add_argument(
        "--stop-words", metavar="DIR", help="a folder with english.txt, if mem0 cannot fetch Qdrant/bm25"
    )
    args = parser.parse_args()
    talk = next(load_cases(args.data / "locomo"))
    case, *others = (each for tier in ("1M", "500K", "100K") for each in load_cases(args.data / "beam" / tier))

    plain = references.plain_stack(SETTINGS.embedding_model, case)
    report("Plain stack", f"{plain.tokens_per_second:,.0f} tokens/s, {plain.query_milliseconds:.1f} ms a query")
    mem0 = None
    if args.mem0:
        mem0, rate = references.mem0(
            args.mem0, args.stop_words, SETTINGS.embedding_model, EMBEDDER.embed(["width"]).shape[1], talk
        )
        report("mem0", f"{rate:,.0f} tokens/s, {mem0:.1f} ms a search")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with serving(folder / "base") as server:
            server.store("talk", talk.lines)
            server.wait("talk")
            import_a_million(server, case, plain, talk)
            contexts(server, case, plain, talk, mem0)
        starts(folder, case)
        ten_million(folder, case, others)
        crowd_and_appends(folder, talk)
        for line in throughput(folder / "throughput", talk):
            report(*line)


if __name__ == "__main__":
    main()
