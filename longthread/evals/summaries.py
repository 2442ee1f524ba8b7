"""Turn trials into means with confidence intervals."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import fmean
from typing import get_args

import numpy as np

from longthread.evals.results import PRODUCT, Asked, Cause, Estimate, NoEvidence, Slice, Summary, Trial

# Each band's label, and the value that it stays below.
AGES = {"<1 week": 7, "1-4 weeks": 28, "1-3 months": 91, "3-6 months": 182, "6-12 months": 365, ">1 year": math.inf}

_RESAMPLES = 2000
_FEWEST_TO_RESAMPLE = 10
_Z = 1.96


def bootstrap(values: Sequence[float]) -> Estimate:
    """A percentile interval from resampling the questions. Seeded, so that a run repeats exactly."""
    levels, counts = np.unique(values, return_counts=True)
    means = np.random.default_rng(0).multinomial(len(values), counts / len(values), _RESAMPLES) @ levels / len(values)
    low, high = np.quantile(means, [0.025, 0.975])
    mean = math.fsum(values) / len(values)
    return Estimate(mean=mean, low=min(low, mean), high=max(high, mean), n=len(values))


def proportion(values: Sequence[float]) -> Estimate:
    """The mean of values from 0 to 1. If they are few or all alike, resampling claims too much, so Wilson's serves."""
    if len(values) >= _FEWEST_TO_RESAMPLE and len(set(values)) > 1 and not set(values) <= {0, 1}:
        return bootstrap(values)
    n, mean = len(values), math.fsum(values) / len(values)
    centre = (n * mean + _Z**2 / 2) / (n + _Z**2)
    reach = _Z * math.sqrt(n * mean * (1 - mean) + _Z**2 / 4) / (n + _Z**2)
    return Estimate(mean=mean, low=min(max(centre - reach, 0), mean), high=max(min(centre + reach, 1), mean), n=n)


def paired(pairs: Iterable[tuple[float | None, float | None]]) -> list[tuple[float, float]]:
    """Two recalls for each question that has evidence."""
    return [(first, second) for first, second in pairs if first is not None and second is not None]


def summarise(questions: Iterable[Asked], trials: Sequence[Trial]) -> tuple[Summary, ...]:
    """One summary for each method and budget, in the order of the trials."""
    asked = {question.key: question for question in questions}
    product = {(trial.question, trial.budget): trial.recall for trial in trials if trial.method == PRODUCT}
    groups: dict[tuple[str, int], list[Trial]] = defaultdict(list)
    for trial in trials:
        groups[trial.method, trial.budget].append(trial)
    return tuple(_summary(group, asked, product) for group in groups.values())


def _summary(
    trials: list[Trial], asked: Mapping[str, Asked], product: Mapping[tuple[str, int], float | None]
) -> Summary:
    method, budget, whole = trials[0].method, trials[0].budget, _slice(trials)
    p50, p95 = np.quantile([trial.milliseconds for trial in trials], [0.5, 0.95])
    gaps = [own - other for own, other in paired((trial.recall, product[trial.question, budget]) for trial in trials)]
    misses = [miss for trial in trials for miss in trial.misses]
    losses = {
        cause: sum(miss.loss for miss in misses if miss.cause == cause) / whole.recall.n
        for cause in get_args(Cause)
        if whole.recall
    }

    def sliced(label: Callable[[Asked], str | None], order: Iterable[str]) -> dict[str, Slice]:
        groups = defaultdict(list)
        for trial in trials:
            groups[label(asked[trial.question])].append(trial)
        return {name: _slice(groups[name]) for name in order if name in groups}

    return Summary(
        method=method,
        budget=budget,
        **dict(whole),
        outdated_alone=_rate(trial.outdated_alone for trial in trials),
        no_evidence=_no_evidence([trial for trial in trials if trial.recall is None]),
        forbidden=_rate(bool(trial.forbidden) for trial in trials if trial.forbidden is not None),
        over_budget=sum(trial.tokens > budget for trial in trials),
        p50_ms=p50,
        p95_ms=p95,
        against_product=bootstrap(gaps) if gaps and method != PRODUCT else None,
        by_category=sliced(lambda one: one.category, sorted({one.category for one in asked.values()})),
        by_age=sliced(lambda one: _age_band(one.age_days), AGES),
        lost_to=losses if method == PRODUCT else {},
        accuracy=_rate(trial.correct for trial in trials),
    )


def _slice(trials: Sequence[Trial]) -> Slice:
    recalls = [trial.recall for trial in trials if trial.recall is not None]
    return Slice(
        questions=len(trials),
        mean_tokens=fmean(trial.tokens for trial in trials),
        recall=proportion(recalls) if recalls else None,
        complete=_rate(recall == 1 for recall in recalls),
    )


def _no_evidence(trials: Sequence[Trial]) -> NoEvidence | None:
    empty = _rate(trial.empty_recall for trial in trials)
    return NoEvidence(mean_tokens=fmean(trial.tokens for trial in trials), empty_recall=empty) if empty else None


def _rate(flags: Iterable[bool | None]) -> Estimate | None:
    known = [float(flag) for flag in flags if flag is not None]
    return proportion(known) if known else None


def _age_band(days: float | None) -> str | None:
    return None if days is None else next(label for label, limit in AGES.items() if days < limit)
