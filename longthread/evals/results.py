"""The record of a run, its means with confidence intervals, and its comparison with another run."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, Literal, get_args

import numpy as np
from pydantic import ConfigDict, Field

from longthread.errors import InvalidInputError
from longthread.records.base import Record, parse
from longthread.records.context import Effort

Baseline = Literal["recent", "bm25", "dense", "hybrid"]
Cause = Literal["never_a_candidate", "ranked_too_low", "deduplicated", "out_of_budget", "cut_in_rendering"]

PRODUCT = "longthread"
"""The name of the method under test. The others are its ablations, and the baselines."""


class _Saved(Record):
    model_config = ConfigDict(extra="ignore")  # A run saved by an earlier release may say more.


class Setup(Record):
    budgets: tuple[int, ...]
    baselines: tuple[Baseline, ...] = ()
    without: tuple[str, ...] = ()
    ablate: tuple[str, ...] = ()
    """These stages are switched off one at a time, and those in `without` throughout."""
    effort: Effort = "fast"
    in_session: bool = False
    pipeline_llm: bool = False
    answer: bool = False


class Asked(_Saved):
    """A question of the run. Its key is the same in two runs if its case, its text and its labels are."""

    key: str
    case: str
    text: str
    category: str


class Miss(Record):
    """A labelled message of which the context held only a `share`, which took `loss` from the question's recall."""

    message_id: str
    share: float
    loss: float
    cause: Cause


class Trial(_Saved):
    """One question, named by its key, put to one method under one budget. A figure that does not apply is None."""

    question: str
    method: str
    budget: int
    recall: float | None = Field(ge=0, le=1)
    tokens: int
    outdated_alone: bool | None = None
    """True if an outdated value was shown without its correction."""
    empty_recall: bool | None = None
    forbidden: tuple[str, ...] | None = None
    misses: tuple[Miss, ...] = ()
    answer: str | None = None
    correct: bool | None = None


class Estimate(Record):
    """A mean over `n` questions, with its 95% confidence interval."""

    mean: float
    low: float
    high: float
    n: int


class Slice(Record):
    """The figures of some trials, as docs/harness.md defines them. Each is taken over the trials that have it."""

    questions: int
    mean_tokens: float
    recall: Estimate | None
    complete: Estimate | None
    outdated_alone: Estimate | None
    forbidden: Estimate | None
    empty_recall: Estimate | None
    accuracy: Estimate | None


class Summary(Slice):
    """One method under one budget."""

    method: str
    budget: int
    over_budget: int
    against_product: Estimate | None
    """This method's recall minus Longthread's, paired by question."""
    no_evidence: Slice | None
    by_category: dict[str, Slice]
    lost_to: dict[Cause, float]
    """For Longthread, this is the recall lost at each stage. With the mean recall, these add up to 1."""


class Change(Record):
    """Longthread under one budget in a saved run and in this one, over the questions that both asked."""

    budget: int
    before: Slice
    after: Slice
    difference: Estimate | None
    regressed: bool


class Report(Record):
    format: Literal["longthread-eval-1"] = "longthread-eval-1"
    setup: Setup
    embedding_model: str
    remote_embedding: bool = False
    encoding: str
    llm_model: str | None = None
    notices: tuple[str, ...] = ()
    summaries: tuple[Summary, ...] = ()
    comparison: tuple[Change, ...] = ()
    questions: tuple[Asked, ...]
    trials: tuple[Trial, ...]

    def of(self, method: str) -> list[Summary]:
        """Return one method's summaries, with the smallest budget first."""
        return [summary for summary in self.summaries if summary.method == method]


_RESAMPLES, _FEWEST_TO_RESAMPLE, _Z, _ROUNDING = 2000, 10, 1.96, 1e-9


def bootstrap(values: Sequence[float]) -> Estimate:
    """Return a percentile interval from resampling the questions. It is seeded, so that a run repeats exactly."""
    levels, counts = np.unique(values, return_counts=True)
    means = np.random.default_rng(0).multinomial(len(values), counts / len(values), _RESAMPLES) @ levels / len(values)
    low, high = np.quantile(means, [0.025, 0.975])
    return Estimate(mean=(mean := fmean(values)), low=min(low, mean), high=max(high, mean), n=len(values))


def proportion(shares: Iterable[float | None]) -> Estimate | None:
    """Return the mean of the known shares. If they are few or all alike, Wilson's interval is the honest one."""
    if not (values := [float(share) for share in shares if share is not None]):
        return None
    if len(values) >= _FEWEST_TO_RESAMPLE and len(set(values)) > 1 and not set(values) <= {0, 1}:
        return bootstrap(values)
    n, mean = len(values), fmean(values)
    centre = (n * mean + _Z**2 / 2) / (n + _Z**2)
    reach = _Z * math.sqrt(n * mean * (1 - mean) + _Z**2 / 4) / (n + _Z**2)
    return Estimate(mean=mean, low=min(max(centre - reach, 0), mean), high=max(min(centre + reach, 1), mean), n=n)


def summarised(report: Report) -> Report:
    """Return the report with a summary for each method and budget, in the order of its trials."""
    asked, product = {question.key: question for question in report.questions}, _of_product(report)

    summaries = []
    for (method, budget), trials in _grouped(report.trials, lambda trial: (trial.method, trial.budget)).items():
        kinds = _grouped(trials, lambda trial: asked[trial.question].category)
        idle = [trial for trial in trials if trial.recall is None]
        whole, losses = _slice(trials), dict.fromkeys(get_args(Cause), 0.0)
        for miss in (miss for trial in trials for miss in trial.misses):
            losses[miss.cause] += miss.loss / (len(trials) - len(idle))
        summary = Summary(
            **dict(whole),
            method=method,
            budget=budget,
            over_budget=sum(trial.tokens > budget for trial in trials),
            against_product=None if method == PRODUCT else _gain(trials, product),
            no_evidence=_slice(idle) if idle else None,
            by_category={kind: _slice(kinds[kind]) for kind in sorted(kinds)},
            lost_to=losses if method == PRODUCT and whole.recall else {},
        )
        summaries.append(summary)
    return report.model_copy(update={"summaries": tuple(summaries)})


def is_saved_run(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(200).translate(None, b" \t\r\n").startswith(b'{"format":"longthread-eval-')


def load_report(path: Path) -> Report:
    try:
        data = json.loads(path.read_bytes())
        report = summarised(parse(Report, data | {"comparison": (), "summaries": ()}))
        if not report.of(PRODUCT):
            raise ValueError("it has no results")
    except (ValueError, KeyError, TypeError, ZeroDivisionError, RecursionError) as error:
        cause = "its trials do not match its questions" if isinstance(error, KeyError) else error
        raise InvalidInputError(f"{path}: not a run saved by `longthread eval --output`: {cause}") from None
    return report


def compared(before: Report, after: Report, tolerance: float) -> Report:
    """Return `after` with its changes. A budget has regressed if its mean recall fell by more than `tolerance`."""
    old, new, changes = _of_product(before), _of_product(after), []
    for budget, trials in _grouped((new[key] for key in new if key in old), lambda trial: trial.budget).items():
        then, gain = _slice([old[budget, trial.question] for trial in trials]), _gain(trials, old)
        fell = gain is not None and gain.mean < -tolerance - _ROUNDING
        changes.append(Change(budget=budget, before=then, after=_slice(trials), difference=gain, regressed=fell))
    if not changes:
        raise InvalidInputError(
            "The two runs share no question under the same budget. Run both with the same files, --budgets and --seed."
        )
    was, now = ({**dict(run.setup), "embedding_model": run.embedding_model} for run in (before, after))
    notices = [*after.notices, *(f"The runs differ in {name}." for name in now if was[name] != now[name])]
    if unpaired := len(old.keys() ^ new.keys()):
        notices.append(f"{unpaired} results are in only one of the runs, and were left out of the comparison.")
    return after.model_copy(update={"comparison": tuple(changes), "notices": tuple(notices)})


def _of_product(report: Report) -> dict[tuple[int, str], Trial]:
    return {(trial.budget, trial.question): trial for trial in report.trials if trial.method == PRODUCT}


def _grouped(trials: Iterable[Trial], label: Callable[[Trial], Any]) -> dict[Any, list[Trial]]:
    groups = defaultdict(list)
    for trial in trials:
        groups[label(trial)].append(trial)
    return dict(groups)


def _gain(trials: Iterable[Trial], others: dict[tuple[int, str], Trial]) -> Estimate | None:
    """Return how much more these trials recall than the others, paired by budget and question."""
    pairs = ((trial.recall, others[trial.budget, trial.question].recall) for trial in trials)
    gaps = [own - other for own, other in pairs if own is not None and other is not None]
    return bootstrap(gaps) if gaps else None


def _slice(trials: Sequence[Trial]) -> Slice:
    return Slice(
        questions=len(trials),
        mean_tokens=fmean(trial.tokens for trial in trials),
        recall=proportion(trial.recall for trial in trials),
        complete=proportion(trial.recall == 1 for trial in trials if trial.recall is not None),
        outdated_alone=proportion(trial.outdated_alone for trial in trials),
        forbidden=proportion(bool(trial.forbidden) for trial in trials if trial.forbidden is not None),
        empty_recall=proportion(trial.empty_recall for trial in trials if trial.recall is None),
        accuracy=proportion(trial.correct for trial in trials),
    )
