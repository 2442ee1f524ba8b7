"""Measure how much labelled evidence reaches the context and in how many tokens, beside plain baselines."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from longthread.cli.arguments import CHECK_FAILED
from longthread.cli.terminal import printable, show_json, show_notices
from longthread.errors import InvalidInputError
from longthread.evals.comparison import Comparison, compare, is_saved_run, load_report
from longthread.evals.display import html_page, print_report
from longthread.evals.plots import recall_by_budget
from longthread.evals.results import PRODUCT, Baseline, Report, Setup
from longthread.records.base import to_json
from longthread.records.context import MAX_BUDGET, Stage


def run(args: argparse.Namespace) -> int:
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
        if args.output:
            _write(args.output, to_json(document) + "\n")
        if args.html:
            _write(args.html, html_page(report, comparison))
        if args.svg:
            _write(args.svg, recall_by_budget(report))
        if args.json:
            show_json(document)
        else:
            print_report(report, comparison)
    failures = _failures(report, comparison, args.at_least, args.tokens_at_most)
    for failure in failures:
        print(f"Check failed: {printable(failure)}", file=sys.stderr)
    return CHECK_FAILED if failures else 0


def _measure(args: argparse.Namespace) -> Report:
    # Showing a saved run need not wait for these to load.
    from longthread.cli.progress import progress_bars
    from longthread.evals.datasets import histories, labelled_cases, sample
    from longthread.evals.planting import plant
    from longthread.evals.runner import evaluate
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
    """This is checked before the run, which may be long."""
    if file.is_dir() or not file.parent.is_dir() or not os.access(file if file.exists() else file.parent, os.W_OK):
        raise InvalidInputError(f"{file}: cannot be written. Name a file in a folder that exists and is writable.")
    if file.exists() and any(path.exists() and file.samefile(path) for path in inputs):
        raise InvalidInputError(f"{file} is an input, and would be overwritten. Choose another name.")


def _write(file: Path, text: str) -> None:
    try:
        file.write_text(text, encoding="utf-8", errors="replace")
    except OSError as error:
        raise InvalidInputError(f"{file}: cannot be written: {error.strerror}") from None
