"""Measure how much labelled evidence reaches the context and in how many tokens, beside plain baselines."""

from __future__ import annotations

import argparse
import contextlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from longthread.cli.terminal import printable, show_json, show_notices
from longthread.errors import InvalidInputError

if TYPE_CHECKING:
    from longthread.evals.comparison import Comparison
    from longthread.evals.results import Report, Setup

CHECK_FAILED = 3
"""The exit status of a run that worked but fell short. 1 is an error, and 2 a wrong command line."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="+",
        type=Path,
        metavar="PATH",
        help="files or folders of LoCoMo, REALTALK, BEAM, LongMemEval or labelled JSON Lines; or one saved run",
    )
    add = parser.add_argument_group("what to ask").add_argument
    add("--budgets", type=_budgets, default=(2000, 8000), metavar="N,N", help="token ceilings (default: 2000,8000)")
    add("--in-session", action="store_true", help="ask inside the last session, unless a question names its own")
    add("--cases", type=_positive, metavar="N", help="take the first N histories only")
    add("--questions", type=_positive, metavar="N", help="take a sample of N questions from each history")
    add("--plant", action="store_true", help="plant facts in the history and ask about those; works on any chat file")
    add("--language", choices=["auto", "en", "zh", "both"], default="auto", help="of planted facts (default: auto)")
    add("--seed", type=int, default=0, metavar="N", help="for planting and sampling (default: 0)")

    add = parser.add_argument_group("what to run").add_argument
    add(
        "--baselines",
        type=_names,
        metavar="NAME,NAME",
        help="of recent, bm25, dense and hybrid (default: all), or none",
    )
    add("--without", type=_names, action="extend", default=[], metavar="STAGE", help="switch stages off throughout")
    add("--ablate", action="store_true", help="also run once without each stage")
    add(
        "--effort",
        choices=["fast", "thorough"],
        default="fast",
        help="thorough searches deeply and fills the budget (default: fast)",
    )
    add("--answer", action="store_true", help="have the configured LLM answer and judge: two calls for each context")
    add("--pipeline-llm", action="store_true", help="let indexing and rewriting use the configured LLM")
    add("--fresh", action="store_true", help="build the cached indexes again")

    add = parser.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print JSON in place of the tables")
    add("--output", type=Path, metavar="FILE", help="save the run as JSON")
    add("--html", type=Path, metavar="FILE", help="save a self-contained report with plots")
    add("--svg", type=Path, metavar="FILE", help="save the plot of recall against budget")

    add = parser.add_argument_group(
        "checks", f"A failed check exits with status {CHECK_FAILED}, as does forbidden text in a context."
    ).add_argument
    add("--compare", type=Path, metavar="FILE", help="a saved run that this one must not fall behind")
    add("--tolerance", type=_share, default=0.01, metavar="X", help="the fall in recall to allow (default: 0.01)")
    add("--at-least", type=_share, default=0.0, metavar="X", help="the recall that every budget must reach")
    add("--tokens-at-most", type=_positive, metavar="N", help="the mean tokens that no budget may use more than")


def run(args: argparse.Namespace) -> int:
    from longthread.evals.comparison import compare, is_saved_run, load_report
    from longthread.evals.terminal import print_report
    from longthread.records.base import to_json

    for file in filter(None, (args.output, args.html, args.svg)):
        _check_writable(file, args.paths)
    before = load_report(args.compare) if args.compare else None
    saved = [path for path in args.paths if is_saved_run(path)]
    if saved and len(args.paths) > 1:
        raise InvalidInputError(f"{saved[0]} is a saved run, and must be the only PATH. Name the other with --compare.")
    report = load_report(saved[0]) if saved else _measure(args)
    comparison = None
    try:
        comparison = compare(before, report, args.tolerance) if before else None
    finally:  # a run that took hours is worth showing and saving even if it cannot be compared
        document = report.model_dump() | ({"comparison": comparison} if comparison else {})
        _save(args, to_json(document) + "\n", report, comparison)
        if args.json:
            show_json(document)
        else:
            print_report(report, comparison)
    failures = _failures(report, comparison, args.at_least, args.tokens_at_most)
    for failure in failures:
        print(f"Check failed: {printable(failure)}", file=sys.stderr)
    return CHECK_FAILED if failures else 0


def _measure(args: argparse.Namespace) -> Report:
    from longthread.cli.progress import progress_bars
    from longthread.evals.planting import plant
    from longthread.evals.runner import evaluate
    from longthread.evals.selection import histories, labelled_cases, sample
    from longthread.settings import load_settings

    setup, settings = _setup(args), load_settings()
    if args.plant:
        found = histories(args.paths, args.cases, settings, warn=lambda text: show_notices([text]))
        cases = [plant(case, seed=args.seed, language=args.language) for case in found]
    else:
        cases = labelled_cases(args.paths, args.cases)
    if args.questions:
        cases = [sample(case, args.questions, args.seed) for case in cases]
    with progress_bars() as bars:
        task = bars.add_task("Starting", total=None)
        shown = None

        def progress(doing: str, done: int, total: int) -> None:
            nonlocal shown
            if doing != shown:
                shown = doing
                bars.reset(task, description=printable(doing))
            bars.update(task, completed=done, total=total)

        return evaluate(cases, setup, settings, fresh=args.fresh, progress=progress)


def _setup(args: argparse.Namespace) -> Setup:
    from longthread.evals.baselines import Baseline
    from longthread.evals.results import Setup
    from longthread.records.context import MAX_BUDGET, Stage

    if max(args.budgets) > MAX_BUDGET:
        raise InvalidInputError(f"--budgets: the largest budget is {MAX_BUDGET}")
    without = _chosen("--without", args.without, get_args(Stage))
    baselines = _chosen("--baselines", args.baselines or get_args(Baseline), (*get_args(Baseline), "none"))
    return Setup(
        budgets=args.budgets,
        baselines=tuple(name for name in get_args(Baseline) if name in baselines),
        without=without,
        ablate=tuple(stage for stage in get_args(Stage) if args.ablate and stage not in without),
        effort=args.effort,
        in_session=args.in_session,
        pipeline_llm=args.pipeline_llm,
        answer=args.answer,
    )


def _chosen(option: str, names: Sequence[str], known: Sequence[str]) -> tuple[str, ...]:
    for name in names:
        if name not in known:
            raise InvalidInputError(f"{option}: {name!r} is unknown. Choose from {', '.join(known)}.")
    return tuple(name for name in known if name in names)


def _failures(report: Report, comparison: Comparison | None, floor: float, ceiling: int | None) -> list[str]:
    from longthread.evals.results import PRODUCT

    failures = [
        f"{one.over_budget} contexts of {one.method} exceed {one.budget} tokens"
        for one in report.summaries
        if one.over_budget
    ]
    if floor and not report.has_recall:
        failures.append("no question has evidence, so there is no recall to hold against --at-least")
    for one in report.of(PRODUCT):
        if one.recall and one.recall.mean < floor:
            failures.append(f"recall at {one.budget} tokens is {one.recall.mean:.3f}, below {floor:g}")
        if ceiling and one.mean_tokens > ceiling:
            failures.append(f"contexts at {one.budget} tokens use {one.mean_tokens:.1f} on average, above {ceiling}")
        if (rate := one.forbidden) and rate.mean:
            failures.append(f"{rate.mean * rate.n:.0f} of {rate.n} contexts at {one.budget} tokens hold forbidden text")
    return failures + [
        f"recall at {one.budget} tokens fell from {one.before:.3f} to {one.after:.3f}"
        for one in (comparison.changes if comparison else ())
        if one.regressed
    ]


def _check_writable(file: Path, inputs: Sequence[Path]) -> None:
    """Before the run, which may be long."""
    if file.is_dir() or not file.parent.is_dir() or not os.access(file if file.exists() else file.parent, os.W_OK):
        raise InvalidInputError(f"{file}: cannot be written. Name a file in a folder that exists and is writable.")
    if file.exists() and any(path.exists() and file.samefile(path) for path in inputs):
        raise InvalidInputError(f"{file} is an input, and would be overwritten. Choose another name.")


def _save(args: argparse.Namespace, document: str, report: Report, comparison: Comparison | None) -> None:
    from longthread.evals.page import html_page
    from longthread.evals.plots import recall_by_budget

    if args.output:
        _write(args.output, document)
    if args.html:
        _write(args.html, html_page(report, comparison))
    if args.svg:
        _write(args.svg, recall_by_budget(report))


def _write(file: Path, text: str) -> None:
    try:
        file.write_text(text, encoding="utf-8", errors="replace")
    except OSError as error:
        raise InvalidInputError(f"{file}: cannot be written: {error.strerror}") from None


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _budgets(text: str) -> tuple[int, ...]:
    return tuple(sorted(set(map(_positive, _names(text)))))


def _share(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= float(text) <= 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 to 1")
