"""Put every question to the production pipeline, its ablations and the baselines."""

import hashlib
import itertools
import sqlite3
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from datetime import timedelta
from statistics import fmean
from typing import get_args

from longthread.errors import BudgetTooSmallError, ConfigurationError, InvalidInputError, UnavailableError
from longthread.evals.answering import answer_and_judge
from longthread.evals.baselines import Baselines
from longthread.evals.cases import Case, Question
from longthread.evals.embedding_cache import CachedEmbedder
from longthread.evals.evidence import EvidenceJudge, context_text
from longthread.evals.indexes import USER, Progress, indexed, unusable_cache
from longthread.evals.misses import cause_of_miss
from longthread.evals.results import PRODUCT, Asked, Miss, Report, Setup, Trial
from longthread.evals.summaries import summarise
from longthread.facade.longthread import Longthread
from longthread.language.tokens import TokenCounter, token_counter
from longthread.models.embedders import LocalEmbedder
from longthread.models.embedding import Embedder
from longthread.models.llm import Llm, connect_llm
from longthread.records.base import storable, to_json
from longthread.records.context import Context, Stage
from longthread.settings import Settings

SHOWN = 0.5
"""The share of a message from which it counts as shown, in judging outdated values."""

_MOST_NOTICES = 10


@dataclass
class _Run:
    """What the cases of a run share."""

    setup: Setup
    embedder: Embedder
    counter: TokenCounter
    llm: Llm | None
    notices: Counter[str] = field(default_factory=Counter)
    labels: Counter[str] = field(default_factory=Counter)

    def key(self, case: Case, question: Question) -> str:
        label = to_json([case.name, question.text, question.evidence, question.now])
        self.labels[label] += 1  # data sets repeat some questions
        return hashlib.sha256(f"{label}{self.labels[label]}".encode()).hexdigest()[:16]


def evaluate(
    cases: Iterable[Case],
    setup: Setup,
    settings: Settings,
    *,
    embedder: Embedder | None = None,
    fresh: bool = False,
    progress: Progress = lambda *_: None,
) -> Report:
    uses_llm = setup.answer or setup.pipeline_llm
    if uses_llm and not (settings.llm_base_url and settings.llm_model):
        raise ConfigurationError("--answer and --pipeline-llm need LONGTHREAD_LLM_BASE_URL and LONGTHREAD_LLM_MODEL.")
    pipeline = settings if setup.pipeline_llm else settings.model_copy(update={"llm_base_url": None, "llm_model": None})
    llm = connect_llm(settings) if setup.answer else None
    run = _Run(setup, _cached(embedder, settings), token_counter(settings.encoding), llm)
    questions: list[Asked] = []
    trials: list[Trial] = []
    with closing(llm) if llm else nullcontext():
        for case in (case for case in cases if case.questions):
            with indexed(case, pipeline, run.embedder, progress, fresh=fresh) as memory:
                progress(f"Asking {case.name}", 0, len(case.questions))
                examination = _Examination(run, case, memory)
                for done, question in enumerate(case.questions, start=1):
                    questions.append(asked := examination.describe(question))
                    trials += examination.trials(question, asked.key)
                    progress(f"Asking {case.name}", done, len(case.questions))
    if not trials:
        raise InvalidInputError(
            "No question with evidence was found. To measure a history without labels, add --plant."
        )
    return Report(
        setup=setup,
        embedding_model=run.embedder.name,
        encoding=settings.encoding,
        llm_model=settings.llm_model if uses_llm else None,
        notices=tuple(f"{text} ({count}×)" for text, count in run.notices.most_common(_MOST_NOTICES)),
        summaries=summarise(questions, trials),
        questions=tuple(questions),
        trials=tuple(trials),
    )


def _cached(embedder: Embedder | None, settings: Settings) -> Embedder:
    try:
        return CachedEmbedder(
            embedder or LocalEmbedder(settings.embedding_model, settings.cache_dir), settings.cache_dir
        )
    except (OSError, sqlite3.Error) as error:
        raise unusable_cache(settings, error) from None


class _Examination:
    """The questions of one case, put to its index."""

    def __init__(self, run: _Run, case: Case, memory: Longthread) -> None:
        self._run, self._case, self._memory = run, case, memory
        self._now = case.now
        self._judge = EvidenceJudge(case)
        self._lines = {line.id: line for line in case.lines}
        sizes = itertools.accumulate(run.counter.count(line.text) for line in reversed(case.lines))
        self._depths = dict(zip(reversed(self._lines), sizes, strict=True))
        self._baselines = Baselines(case, run.embedder, run.counter)
        self._baselines.prepare(run.setup.baselines)
        self._context(case.questions[0], max(run.setup.budgets))  # loads the models, which is not latency

    def describe(self, question: Question) -> Asked:
        said = min(self._lines[label].created_at for label in question.evidence)
        return Asked(
            key=self._run.key(self._case, question),
            case=storable(self._case.name),
            text=storable(question.text),
            category=storable(question.category),
            age_days=round(max(((question.now or self._now) - said) / timedelta(days=1), 0), 2),
            depth_tokens=max(self._depths[label] for label in question.evidence),
        )

    def trials(self, question: Question, key: str) -> Iterator[Trial]:
        setup = self._run.setup
        for stage, budget in itertools.product((None, *setup.ablate), setup.budgets):
            started = time.perf_counter()
            context = self._context(question, budget, stage)
            seconds = time.perf_counter() - started
            shares = self._shares(question, context_text(context.messages))
            tokens = self._run.counter.messages(context.messages)
            trial = _trial(key, f"without {stage}" if stage else PRODUCT, budget, question, shares, tokens, seconds)
            yield trial if stage else self._explained(trial, question, shares, context)
        for name in setup.baselines:
            started = time.perf_counter()
            ranking = self._baselines.rank(name, question.text)
            ranked_in = time.perf_counter() - started
            for budget in setup.budgets:
                started = time.perf_counter()
                messages, tokens = self._baselines.context(ranking, question.text, budget)
                seconds = ranked_in + time.perf_counter() - started
                yield _trial(
                    key, name, budget, question, self._shares(question, context_text(messages)), tokens, seconds
                )

    def _context(self, question: Question, budget: int, stage: str | None = None, *, trace: bool = False) -> Context:
        setup = self._run.setup
        try:
            return self._memory.context(
                USER,
                question.text,
                session_id=self._case.lines[-1].session if setup.in_session else None,
                budget=budget,
                now=question.now or self._now,
                effort=setup.effort,
                without=[one for one in get_args(Stage) if one == stage or one in setup.without],
                trace=trace,
            )
        except BudgetTooSmallError:
            problem = f"{self._case.name}: the question {question.text[:60]!r} alone exceeds {budget} tokens"
            raise InvalidInputError(f"{problem}. Raise --budgets.") from None

    def _shares(self, question: Question, text: str) -> dict[str, float]:
        return self._judge.shares((*question.evidence, *question.outdated), text)

    def _explained(self, trial: Trial, question: Question, shares: Mapping[str, float], context: Context) -> Trial:
        self._run.notices.update(context.notices)
        misses = []
        if missing := [label for label in question.evidence if shares[label] < 1]:
            # A second call, since tracing would add to the latency of the first.
            trace = self._context(question, trial.budget, trace=True).trace
            for label in missing:
                cause = cause_of_miss(self._lines[label], trace.candidates if trace else ())
                loss = (1 - shares[label]) / len(question.evidence)
                misses.append(Miss(message_id=label, share=shares[label], loss=loss, cause=cause))
        answer, correct = self._answer(question, context)
        return trial.model_copy(update={"misses": tuple(misses), "answer": answer, "correct": correct})

    def _answer(self, question: Question, context: Context) -> tuple[str | None, bool | None]:
        run = self._run
        if run.llm is None:
            return None, None
        if question.answer is None:
            run.notices["Not graded: the question has no reference answer."] += 1
            return None, None
        try:
            answer, correct = answer_and_judge(run.llm, question, context.messages)
        except UnavailableError as error:
            run.notices[f"Not graded: {error}"] += 1
            return None, None
        if correct is None:
            run.notices["Not graded: the judge said neither CORRECT nor INCORRECT."] += 1
        return answer, correct


def _trial(
    key: str, method: str, budget: int, question: Question, shares: Mapping[str, float], tokens: int, seconds: float
) -> Trial:
    def shown(labels: Iterable[str]) -> bool:
        return any(shares[label] >= SHOWN for label in labels)

    return Trial(
        question=key,
        method=method,
        budget=budget,
        recall=fmean(shares[label] for label in question.evidence),
        tokens=tokens,
        milliseconds=round(seconds * 1000, 2),
        outdated_alone=shown(question.outdated) and not shown(question.corrections) if question.corrections else None,
    )
