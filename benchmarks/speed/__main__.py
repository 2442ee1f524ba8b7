"""Measure Longthread's speed beside its references, in one run of about a quarter of an hour on an idle machine.

    python -m benchmarks.speed DATA_DIR --mem0 .venv-mem0/bin/python

docs/performance.md says how to install mem0. DATA_DIR holds locomo/ and beam/. The first run also embeds all of BEAM,
for the large store. Linux only. Whatever is compared takes turns, so that noise falls on both sides alike.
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

from benchmarks.speed import large, references, scaling
from benchmarks.speed.approximate import approximations
from benchmarks.speed.servers import Server, serving
from benchmarks.speed.throughput import throughput
from longthread import Longthread, Settings
from longthread.evals.cases import Case, EvidenceJudge, context_text
from longthread.evals.datasets import load_cases
from longthread.evals.indexes import CachedEmbedder
from longthread.models.embedders import open_embedder

Ask = Callable[[str], tuple[float, Any]]
_ROUNDS = 7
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
    plain_seconds = tokens / plain.tokens_per_second(case)
    ask_talk = partial(server.context, "talk", talk, in_session=False)
    (idle,) = alternating(talk, 1, ask_talk)
    questions = itertools.cycle(talk.questions)

    def recall() -> float:
        answers = ((q, server.context("long", case, q.text, in_session=True)[1]) for q in case.questions)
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


def in_rounds(what: str, one_side: Callable[[], Sequence[float]], other_side: Callable[[], Sequence[float]]) -> None:
    """Each side's median, and that of the rounds' ratios of the second to the first. One round warms both up."""
    rounds = [(median(one_side()), median(other_side())) for _ in range(1 + _ROUNDS)][1:]
    first, second = map(median, zip(*rounds, strict=True))
    ratios = sorted(two / one for one, two in rounds)
    report(what, f"{first:.1f}, {second:.1f} ms, {median(ratios):.2f}x (rounds {ratios[0]:.2f} to {ratios[-1]:.2f})")


def times_of(ask: Ask, case: Case) -> list[float]:
    return [ask(question.text)[0] for question in case.questions]


def against_mem0(folder: Path, talk: Case, python: Path) -> None:
    def in_process(memory: Longthread, text: str) -> tuple[float, Any]:
        started = time.perf_counter()
        context = memory.context("talk", text, now=now)
        return (time.perf_counter() - started) * 1000, context

    width, now = EMBEDDER.embed(["width"]).shape[1], talk.now
    with references.mem0(python, SETTINGS.embedding_model, width, talk) as mem0:
        report("mem0 takes in", f"{mem0.tokens_per_second:,.0f} tokens/s")
        searches = partial(mem0.searches, [question.text for question in talk.questions])
        with serving(folder / "base") as server:
            server.store("talk", talk.lines)
            server.wait("talk")
            ask = partial(server.context, "talk", talk, in_session=False)
            in_rounds("LoCoMo: a context over HTTP, mem0's search", partial(times_of, ask, talk), searches)
        with Longthread(folder / "base") as memory:
            in_rounds("  the same in process", partial(times_of, partial(in_process, memory), talk), searches)


def against_the_floor(folder: Path, case: Case, plain: references.PlainStack) -> None:
    with serving(folder / "base") as server:
        ask = partial(server.context, "long", case, in_session=True)
        texts = {question.text: context_text(ask(question.text)[1]["messages"]) for question in case.questions}
        floors = partial(times_of, lambda text: (plain.floor(text, texts[text]), None), case)
        in_rounds("1M tokens: the floor, a context", floors, partial(times_of, ask, case))
        report("  p95 of contexts", f"{p95(alternating(case, 4, ask)[0]):.1f} ms")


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
        ten.context("long", case, case.questions[0].text, in_session=True)
        report(f"Warm start to first context, {total:,} tokens", f"{time.perf_counter() - started:.1f} s")
        with serving(folder / "base") as one:
            asks = (partial(server.context, "long", case, in_session=True) for server in (one, ten))
            in_rounds("  a context over 1M, and over these", *(partial(times_of, ask, case) for ask in asks))
            more = (total - large.tokens_of(case.lines)) / 1e6
            sizes = zip(one.own_and_mapped_megabytes(), ten.own_and_mapped_megabytes(), strict=True)
            own, mapped = ((big - small) / more for small, big in sizes)
            report("  the server's memory for each further 1M", f"{own:.1f} MB, and {mapped:.1f} MB of file cache")
    queries = EMBEDDER.embed([question.text for each in (case, *others[:3]) for question in each.questions], query=True)
    for line in approximations(folder / "ten", list(queries)):
        report(*line)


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
        asks = (partial(server.context, "talk", talk, in_session=False) for server in (alone, crowded))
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
        server.context("long", case, case.questions[0].text, in_session=True)
        report("Warm start to first context, 1M tokens", f"{time.perf_counter() - started:.1f} s")
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "longthread", "--help"], capture_output=True, check=True)
    report("--help", f"{time.perf_counter() - started:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--mem0", type=Path, metavar="PYTHON", help="the Python of an environment that has mem0")
    parser.add_argument("--only", choices=["mem0", "scaling"], help="measure just this, in a few minutes")
    args = parser.parse_args()
    if args.only == "mem0" and not args.mem0:
        parser.error("--only mem0 needs --mem0")
    talk, *more_talks = load_cases(args.data / "locomo")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if args.mem0 and args.only != "scaling":
            against_mem0(folder, talk, args.mem0)
        if args.only != "mem0":
            memories = scaling.many_memories(folder, [talk, *more_talks], EMBEDDER)
            for line in itertools.chain(memories, scaling.huge_message(folder / "huge", talk)):
                report(*line)
    if args.only:
        return
    case, *others = (each for tier in ("1M", "500K", "100K") for each in load_cases(args.data / "beam" / tier))

    plain = references.PlainStack(SETTINGS.embedding_model)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with serving(folder / "base") as server:
            server.store("talk", talk.lines)
            server.wait("talk")
            import_a_million(server, case, plain, talk)
        against_the_floor(folder, case, plain)
        starts(folder, case)
        ten_million(folder, case, others)
        crowd_and_appends(folder, talk)
        for line in throughput(folder / "throughput", talk):
            report(*line)


if __name__ == "__main__":
    main()
