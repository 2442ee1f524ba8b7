"""Read a saved run, and compare two runs question by question."""

import json
from pathlib import Path
from statistics import fmean

from longthread.errors import InvalidInputError
from longthread.evals.results import PRODUCT, Estimate, Report, Trial
from longthread.evals.summaries import bootstrap, paired, summarise
from longthread.records.base import Record, parse

_SIGNATURE = b'"longthread-eval-'
_ROUNDING = 1e-9


class Change(Record):
    """Longthread under one budget, over the questions that both runs asked."""

    budget: int
    questions: int
    tokens_before: float
    tokens_after: float
    before: float | None
    """Recall. None if none of the questions has evidence."""
    after: float | None
    difference: Estimate | None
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
        report = parse(Report, {name: data[name] for name in data.keys() - {"comparison", "summaries"}})
        report = report.model_copy(update={"summaries": summarise(report.questions, report.trials)})
        if not report.trials or any(not report.under(budget) for budget in report.setup.budgets):
            raise ValueError("a budget has no results")
    except OSError as error:
        raise InvalidInputError(f"{path}: cannot be read: {error.strerror}") from None
    except (ValueError, KeyError, RecursionError) as error:
        cause = "its trials do not match its questions" if isinstance(error, KeyError) else error
        raise InvalidInputError(f"{path}: not a run saved by `longthread eval --output`: {cause}") from None
    return report


def compare(before: Report, after: Report, tolerance: float) -> Comparison:
    """A budget has regressed if its mean recall fell by more than `tolerance`."""
    old, new = _trials(before), _trials(after)
    changes = [
        _change(budget, pairs, tolerance)
        for budget in after.setup.budgets
        if (pairs := [(old[key], new[key]) for key in new if key in old and key[0] == budget])
    ]
    if not changes:
        raise InvalidInputError(
            "The two runs share no question under the same budget. Run both with the same files, --budgets and --seed."
        )
    notices = [
        f"The runs differ in {name}."
        for name in ("without", "effort", "in_session", "pipeline_llm")
        if getattr(before.setup, name) != getattr(after.setup, name)
    ]
    if (before.embedding_model, before.remote_embedding) != (after.embedding_model, after.remote_embedding):
        notices.append("The runs differ in their embedder.")
    if unpaired := len(old.keys() ^ new.keys()):
        notices.append(f"{unpaired} results are in only one of the runs, and were left out.")
    return Comparison(tolerance=tolerance, changes=tuple(changes), notices=tuple(notices))


def _trials(report: Report) -> dict[tuple[int, str], Trial]:
    return {(trial.budget, trial.question): trial for trial in report.trials if trial.method == PRODUCT}


def _change(budget: int, pairs: list[tuple[Trial, Trial]], tolerance: float) -> Change:
    recalls = paired((then.recall, now.recall) for then, now in pairs)
    difference = bootstrap([now - then for then, now in recalls]) if recalls else None
    return Change(
        budget=budget,
        questions=len(pairs),
        tokens_before=fmean(then.tokens for then, _ in pairs),
        tokens_after=fmean(now.tokens for _, now in pairs),
        before=fmean(then for then, _ in recalls) if recalls else None,
        after=fmean(now for _, now in recalls) if recalls else None,
        difference=difference,
        better=sum(now > then for then, now in recalls),
        worse=sum(now < then for then, now in recalls),
        regressed=difference is not None and difference.mean < -tolerance - _ROUNDING,
    )
