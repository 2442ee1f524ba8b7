"""The record of a run: what `--json` prints, `--output` saves and `--compare` reads."""

from typing import Literal

from pydantic import ConfigDict, Field

from longthread.records.base import Record
from longthread.records.context import Effort

Baseline = Literal["recent", "bm25", "dense", "hybrid"]
Cause = Literal["never_a_candidate", "ranked_too_low", "deduplicated", "out_of_budget", "cut_in_rendering"]

PRODUCT = "longthread"
"""The name of the method under test. The others are its ablations, and the baselines."""


class Setup(Record):
    """What is run."""

    budgets: tuple[int, ...]
    baselines: tuple[Baseline, ...] = ()
    without: tuple[str, ...] = ()
    """Stages that are off throughout."""
    ablate: tuple[str, ...] = ()
    """Stages that are switched off one at a time, each as a method of its own."""
    effort: Effort = "fast"
    in_session: bool = False
    pipeline_llm: bool = False
    answer: bool = False


class Asked(Record):
    """A question of the run."""

    model_config = ConfigDict(extra="ignore")  # a saved run may say more about it

    key: str
    """It is the same in two runs if the name of the case, the question and its labels are."""
    case: str
    text: str
    category: str
    age_days: float | None
    """The time from its oldest evidence to the moment of asking, or None if it has no evidence."""
    session: str | None = None
    """The live session, if the question names one."""


class Miss(Record):
    """A labelled message that the context did not hold in full."""

    message_id: str
    share: float
    """How much of it was there."""
    loss: float
    """What that took from the question's recall."""
    cause: Cause


class Trial(Record):
    """One question put to one method under one budget."""

    question: str
    """The key of the question."""
    method: str
    budget: int
    recall: float | None = Field(ge=0, le=1)
    """None if the question has no evidence."""
    tokens: int
    milliseconds: float
    outdated_alone: bool | None = None
    """An outdated value was shown without its correction. None if the question has none."""
    empty_recall: bool | None = None
    """The context had no recall section."""
    forbidden: tuple[str, ...] | None = None
    """The forbidden texts that were shown. None if the question forbids none."""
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
    questions: int
    mean_tokens: float
    """The mean is over all the questions, with evidence or without."""
    recall: Estimate | None
    """The mean is over the questions with evidence, and None if there are none."""
    complete: Estimate | None
    """The share of those with all their evidence."""


class NoEvidence(Record):
    """What was spent on the inputs that need nothing."""

    mean_tokens: float
    empty_recall: Estimate


class Summary(Slice):
    """One method under one budget."""

    method: str
    budget: int
    outdated_alone: Estimate | None
    no_evidence: NoEvidence | None = None
    forbidden: Estimate | None = None
    """Of the questions that forbid some text, the share whose context held any of it."""
    over_budget: int
    p50_ms: float
    p95_ms: float
    against_product: Estimate | None
    """This method's recall minus Longthread's, paired by question."""
    by_category: dict[str, Slice]
    by_age: dict[str, Slice]
    lost_to: dict[Cause, float]
    """For Longthread, the recall lost at each stage. With the mean recall, these add up to 1."""
    accuracy: Estimate | None
    """The share of answers that an LLM judged correct. Not comparable with recall."""

    @property
    def is_ablation(self) -> bool:
        return self.method.startswith("without ")


class Report(Record):
    format: Literal["longthread-eval-1"] = "longthread-eval-1"
    setup: Setup
    embedding_model: str
    remote_embedding: bool = False
    encoding: str
    llm_model: str | None = None
    notices: tuple[str, ...] = ()
    summaries: tuple[Summary, ...] = ()
    """They follow from the trials."""
    questions: tuple[Asked, ...]
    trials: tuple[Trial, ...]

    @property
    def has_recall(self) -> bool:
        """Whether any question has evidence."""
        return self.summaries[0].recall is not None

    def under(self, budget: int) -> list[Summary]:
        """Each method's summary under one budget, with Longthread's first."""
        return [summary for summary in self.summaries if summary.budget == budget]

    def of(self, method: str) -> list[Summary]:
        """One method's summaries, with the smallest budget first."""
        return [summary for summary in self.summaries if summary.method == method]
