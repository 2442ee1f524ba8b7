"""`longthread eval`"""

import argparse
import os
import sys
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, get_args

from longthread.cli.arguments import CHECK_FAILED
from longthread.cli.progress import progress_bar
from longthread.cli.terminal import printable, show_json, show_notices
from longthread.errors import InvalidInputError
from longthread.evals.datasets import histories, load_cases
from longthread.evals.display import html_page, print_report, recall_plot
from longthread.evals.planting import plant
from longthread.evals.results import PRODUCT, Baseline, Report, Setup, compared, is_saved_run, load_report
from longthread.evals.runner import evaluate
from longthread.records.base import to_json
from longthread.records.context import MAX_BUDGET, Stage
from longthread.settings import load_settings


def run(args: argparse.Namespace) -> int:
    for file in filter(None, (args.output, args.html, args.svg)):
        _check_writable(file, args.paths)
    before = load_report(args.compare) if args.compare else None
    saved = [path for path in args.paths if is_saved_run(path)]
    if saved and len(args.paths) > 1:
        raise InvalidInputError(f"{saved[0]} is a saved run, and must be the only PATH. Name the other with --compare.")
    report = load_report(saved[0]) if saved else _measure(args)
    try:
        report = compared(before, report, args.tolerance) if before else report
    finally:  # A run that took hours is worth showing and saving even if it cannot be compared.
        for file, render in ((args.output, to_json), (args.html, html_page), (args.svg, recall_plot)):
            if file:
                file.write_text(render(report), encoding="utf-8", errors="replace")
        (show_json if args.json else print_report)(report)
    for failure in (failures := list(_failures(report, args.at_least, args.tokens_at_most))):
        print(f"Check failed: {printable(failure)}", file=sys.stderr)
    return CHECK_FAILED if failures else 0


def _measure(args: argparse.Namespace) -> Report:
    if max(args.budgets) > MAX_BUDGET:
        raise InvalidInputError(f"--budgets: the largest budget is {MAX_BUDGET}")
    without, settings = _chosen("--without", args.without, get_args(Stage)), load_settings()
    setup = Setup(
        baselines=_chosen("--baselines", args.baselines or get_args(Baseline), get_args(Baseline)),
        without=without,
        ablate=tuple(stage for stage in get_args(Stage) if args.ablate and stage not in without),
        **{name: getattr(args, name) for name in ("budgets", "effort", "in_session", "pipeline_llm", "answer")},
    )
    if args.plant:
        found = histories(args.paths, settings, warn=lambda text: show_notices([text]))
        cases = (plant(case, seed=args.seed, language=args.language) for case in found)
    else:
        cases = (case for path in args.paths for case in load_cases(path) if case.questions)
    taken = list(islice(cases, args.cases))
    with progress_bar() as draw:
        return evaluate(taken, setup, settings, draw)


def _chosen(option: str, names: Sequence[str], known: Sequence[str]) -> tuple[Any, ...]:
    if unknown := sorted({*names} - {*known, "none"}):
        raise InvalidInputError(f"{option}: {unknown[0]!r} is unknown. Choose from {', '.join(known)}.")
    return tuple(name for name in known if name in names)


def _failures(report: Report, floor: float, ceiling: int | None) -> Iterator[str]:
    for one in report.summaries:
        if one.over_budget:
            yield f"{one.over_budget} contexts of {one.method} exceed {one.budget} tokens"
    for one in report.of(PRODUCT):
        if floor and not one.recall:
            yield "no question has evidence, so there is no recall to hold against --at-least"
        if one.recall and one.recall.mean < floor:
            yield f"recall at {one.budget} tokens is {one.recall.mean:.3f}, below {floor:g}"
        if ceiling and one.mean_tokens > ceiling:
            yield f"contexts at {one.budget} tokens use {one.mean_tokens:.1f} on average, above {ceiling}"
        if (rate := one.forbidden) and rate.mean:
            yield f"{rate.mean * rate.n:.0f} of {rate.n} contexts at {one.budget} tokens hold forbidden text"
    for change in report.comparison:
        if change.regressed and change.difference:
            yield f"recall at {change.budget} tokens fell by {-change.difference.mean:.3f}"


def _check_writable(file: Path, inputs: Sequence[Path]) -> None:
    """This is checked before the run, which may be long."""
    if file.is_dir() or not file.parent.is_dir() or not os.access(file if file.exists() else file.parent, os.W_OK):
        raise InvalidInputError(f"{file}: cannot be written. Name a file in a folder that exists and is writable.")
    if file.exists() and any(path.exists() and file.samefile(path) for path in inputs):
        raise InvalidInputError(f"{file} is an input, and would be overwritten. Choose another name.")
