"""A report as tables of plain text, which the terminal and the HTML page both show."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from longthread.evals.comparison import Comparison
from longthread.evals.results import PRODUCT, Estimate, Report, Slice

_MOST_MISSES = 200
_MOST_OFFENDERS = 50
_MEANINGS = {
    "Change": "in recall without that stage, paired by question",
    "Tokens": "the mean used",
    "Complete": "questions with all their evidence",
    "Outdated": "an old value shown without its correction",
    "Forbidden": "text shown that must not be",
    "Correct": "as the LLM judged its own answers, which is not comparable with recall",
}


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""
    text_columns: int = 1
    """So many columns from the left hold words; the rest hold figures."""


def headline(report: Report) -> str:
    setup, cases = report.setup, len({question.case for question in report.questions})
    where = "asked in the last session" if setup.in_session else "asked in a new session"
    if named := sum(question.session is not None for question in report.questions):
        where = "each asked in its own session" if named == len(report.questions) else f"{where} or their own"
    facts = [
        f"Questions: {len(report.questions):,}; histories: {cases:,}",
        where,
        f"effort {setup.effort}",
        *([f"without {' and '.join(setup.without)}"] if setup.without else []),
        report.embedding_model + (" (remote)" if report.remote_embedding else ""),
        f"{report.llm_model} in the pipeline" if setup.pipeline_llm else "no LLM in the pipeline",
    ]
    return "; ".join(facts) + "."


def overview(report: Report, comparison: Comparison | None) -> Iterator[Table]:
    """The results that need no breakdown."""
    for budget in report.setup.budgets:
        yield _methods(report, budget)
    if report.summaries[0].no_evidence:
        yield _no_evidence(report)
    if report.has_recall:
        yield _losses(report)
    if (offenders := _offenders(report)).rows:
        yield offenders
    if comparison:
        yield _changes(comparison)


def breakdowns(report: Report) -> Iterator[Table]:
    for budget in report.setup.budgets:
        methods = [one for one in report.under(budget) if not one.is_ablation]
        yield _breakdown(f"By question type, at {budget:,} tokens", {one.method: one.by_category for one in methods})
        if report.has_recall:
            yield _breakdown(f"By age of the fact, at {budget:,} tokens", {one.method: one.by_age for one in methods})


def _changes(comparison: Comparison) -> Table:
    rows = [
        [
            f"{one.budget:,}",
            f"{one.questions:,}",
            _priced(one.before, one.tokens_before),
            _priced(one.after, one.tokens_after),
            _difference(one.difference),
            f"{round(one.tokens_after - one.tokens_before):+,}",
            str(one.better),
            str(one.worse),
            "REGRESSED" if one.regressed else "ok",
        ]
        for one in comparison.changes
    ]
    header = ["Budget", "Paired", "Before", "After", "Change (95% CI)", "Tokens", "Better", "Worse", "Verdict"]
    rule = f"Recall in mean tokens. A fall in recall of more than {comparison.tolerance:g} is a regression."
    return Table("Against the saved run", header, rows, " ".join([rule, *comparison.notices]))


def worst_misses(report: Report) -> Table:
    budget, asked = max(report.setup.budgets), {question.key: question for question in report.questions}
    found = [(asked[t.question], miss) for t in report.trials if t.budget == budget for miss in t.misses]
    rows = [
        [question.case, question.text[:300], miss.message_id, miss.cause.replace("_", " "), f"{miss.share:.0%}"]
        for question, miss in sorted(found, key=lambda pair: -pair[1].loss)[:_MOST_MISSES]
    ]
    note = f"The {len(rows)} costliest of {len(found)}. The JSON report has all." if len(found) > len(rows) else ""
    return Table(f"Misses at {budget:,} tokens", ["Case", "Question", "Message", "Cause", "Shown"], rows, note, 4)


def _offenders(report: Report) -> Table:
    asked = {question.key: question for question in report.questions}
    rows = [
        [asked[trial.question].case, asked[trial.question].text[:100], text[:100], f"{trial.budget:,}"]
        for trial in report.trials
        if trial.method == PRODUCT
        for text in trial.forbidden or ()
    ]
    note = f"The first {_MOST_OFFENDERS} of {len(rows)}. The JSON report has all." if rows[_MOST_OFFENDERS:] else ""
    header = ["Case", "Question", "Text", "Budget"]
    return Table("Forbidden text in Longthread's contexts", header, rows[:_MOST_OFFENDERS], note, 3)


def _methods(report: Report, budget: int) -> Table:
    """Longthread, its ablations and the baselines. A figure that none of them has gets no column."""
    summaries = report.under(budget)
    columns = {
        "Method": [one.method for one in summaries],
        "Recall (95% CI)": [_interval(one.recall) for one in summaries],
        "Change": [_difference(one.against_product if one.is_ablation else None) for one in summaries],
        "Tokens": [f"{one.mean_tokens:,.0f}" for one in summaries],
        "Complete": [_percent(one.complete) for one in summaries],
        "Outdated": [_percent(one.outdated_alone) for one in summaries],
        "Forbidden": [_percent(one.forbidden) for one in summaries],
        "Correct": [_interval(one.accuracy) for one in summaries],
        "p50 ms": [f"{one.p50_ms:,.0f}" for one in summaries],
        "p95 ms": [f"{one.p95_ms:,.0f}" for one in summaries],
    }
    columns = {title: cells for title, cells in columns.items() if set(cells) != {"-"}}
    notes = [f"{title}: {meaning}." for title, meaning in _MEANINGS.items() if title in columns]
    notes.append(f"{sum(one.over_budget for one in summaries)} contexts over budget.")
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    return Table(f"Evidence recall at {budget:,} tokens", list(columns), rows, " ".join(notes))


def _no_evidence(report: Report) -> Table:
    rows = [
        [
            one.method,
            f"{one.budget:,}",
            f"{part.empty_recall.n:,}",
            f"{part.mean_tokens:,.0f}",
            _percent(part.empty_recall),
        ]
        for one in report.summaries
        if (part := one.no_evidence) and not one.is_ablation
    ]
    note = "Empty recall: contexts that had no recall section."
    return Table("Inputs that need nothing", ["Method", "Budget", "n", "Tokens", "Empty recall"], rows, note)


def _losses(report: Report) -> Table:
    summaries = report.of(PRODUCT)
    rows = [
        [cause.replace("_", " "), *(f"{summary.lost_to[cause]:.3f}" for summary in summaries)]
        for cause in summaries[0].lost_to
    ]
    note = "Ranked too low: found, but outranked or not worth its tokens."
    return Table("Where Longthread lost recall", ["Cause", *(f"{one.budget:,}" for one in summaries)], rows, note)


def _breakdown(title: str, by_method: Mapping[str, Mapping[str, Slice]]) -> Table:
    """The baselines get their recall alone, since their tokens are mostly the budget."""
    baselines = [method for method in by_method if method != PRODUCT]
    rows = [
        [label, f"{part.questions:,}", _interval(part.recall), f"{part.mean_tokens:,.0f}", _percent(part.complete)]
        + [f"{recall.mean:.3f}" if (recall := by_method[method][label].recall) else "-" for method in baselines]
        for label, part in by_method[PRODUCT].items()
    ]
    return Table(title, ["", "n", PRODUCT, "Tokens", "Complete", *baselines], rows)


def _priced(recall: float | None, tokens: float) -> str:
    return f"{'-' if recall is None else f'{recall:.3f}'} in {tokens:,.0f}"


def _percent(estimate: Estimate | None) -> str:
    if estimate and 0 < estimate.mean < 0.01:  # one offender in many must not read as none
        return "<1%"
    return f"{estimate.mean:.0%}" if estimate else "-"


def _interval(estimate: Estimate | None) -> str:
    return f"{estimate.mean:.3f} ({estimate.low:.2f}-{estimate.high:.2f})" if estimate else "-"


def _difference(estimate: Estimate | None) -> str:
    return f"{estimate.mean:+.3f} ({estimate.low:+.3f}, {estimate.high:+.3f})" if estimate else "-"
