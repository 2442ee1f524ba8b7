"""The record of a run: what `--json` prints, `--output` saves and `--compare` reads."""

from typing import Literal

from pydantic import ConfigDict, Field

from longthread.records.base import Record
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
    age_days: float | None
    """The time from its oldest evidence to the moment of asking, or None if it has no evidence."""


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
    by_age: dict[str, Slice]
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
