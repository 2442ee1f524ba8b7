"""Read a saved run, and compare two runs question by question."""

import json
from pathlib import Path

from longthread.errors import InvalidInputError
from longthread.evals.results import PRODUCT, Estimate, Report
from longthread.evals.summaries import bootstrap
from longthread.records.base import Record, parse

_SIGNATURE = b'"longthread-eval-'
_ROUNDING = 1e-9


class Change(Record):
    """Longthread's recall under one budget, over the questions that both runs asked."""

    budget: int
    before: float
    after: float
    difference: Estimate
    better: int
    worse: int
    regressed: bool


class Comparison(Record):
    tolerance: float
    changes: tuple[Change, ...]
    notices: tuple[str, ...]


def is_saved_run(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(200).translate(None, b" \t\r\n").startswith(b'{"format":' + _SIGNATURE)
    except OSError:
        return False


def load_report(path: Path) -> Report:
    try:
        data = json.loads(path.read_bytes())
        if not isinstance(data, dict) or "format" not in data:
            raise ValueError('it has no "format" field')
        data.pop("comparison", None)
        report = parse(Report, data)
        if any(not report.under(budget) for budget in report.setup.budgets):
            raise ValueError("a budget has no results")
    except OSError as error:
        raise InvalidInputError(f"{path}: cannot be read: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(f"{path}: not a run saved by `longthread eval --output`: {error}") from None
    return report


def compare(before: Report, after: Report, tolerance: float) -> Comparison:
    """A budget has regressed if its mean recall fell by more than `tolerance`."""
    old, new = _recalls(before), _recalls(after)
    changes = []
    for budget in after.setup.budgets:
        if pairs := [(old[key], new[key]) for key in new if key in old and key[0] == budget]:
            difference = bootstrap([now - then for then, now in pairs])
            change = Change(
                budget=budget,
                before=sum(then for then, _ in pairs) / len(pairs),
                after=sum(now for _, now in pairs) / len(pairs),
                difference=difference,
                better=sum(now > then for then, now in pairs),
                worse=sum(now < then for then, now in pairs),
                regressed=difference.mean < -tolerance - _ROUNDING,
            )
            changes.append(change)
    if not changes:
        raise InvalidInputError(
            "The two runs share no question under the same budget. Run both with the same files, --budgets and --seed."
        )
    notices = [
        f"The runs differ in {name}."
        for name in ("without", "effort", "in_session", "pipeline_llm")
        if getattr(before.setup, name) != getattr(after.setup, name)
    ]
    if unpaired := len(old.keys() ^ new.keys()):
        notices.append(f"{unpaired} results are in only one of the runs, and were left out.")
    return Comparison(tolerance=tolerance, changes=tuple(changes), notices=tuple(notices))


def _recalls(report: Report) -> dict[tuple[int, str], float]:
    return {(trial.budget, trial.question): trial.recall for trial in report.trials if trial.method == PRODUCT}
