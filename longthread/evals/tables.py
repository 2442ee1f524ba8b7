"""A report as tables of plain text, which the terminal and the HTML page both show."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from longthread.evals.comparison import Comparison
from longthread.evals.results import PRODUCT, Estimate, Report, Slice, Summary

_MOST_MISSES = 200
_MOST_OFFENDERS = 50


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""
    text_columns: int = 1
    """So many columns from the left hold words; the rest hold figures."""


def is_ablation(method: str) -> bool:
    return method.startswith("without ")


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
    if report.setup.ablate:
        yield from (_ablation(report, budget) for budget in report.setup.budgets)
    if report.setup.answer:
        rows = [[f"{one.budget:,}", _count(one.accuracy), _interval(one.accuracy)] for one in report.of(PRODUCT)]
        note = f"Answered and judged by {report.llm_model}. Not comparable with recall."
        yield Table("Answer accuracy", ["Budget", "Graded", "Correct (95% CI)"], rows, note)
    if (offenders := _offenders(report)).rows:
        yield offenders
    if comparison:
        yield _changes(comparison)


def breakdowns(report: Report, *, full: bool = False) -> Iterator[Table]:
    for budget in report.setup.budgets:
        yield _breakdown(report, budget, "question type", lambda summary: summary.by_category, full)
        if report.has_recall:
            yield _breakdown(report, budget, "age of the fact", lambda summary: summary.by_age, full)
        if full and report.has_recall:
            yield _breakdown(report, budget, "tokens since the fact", lambda summary: summary.by_depth, full)
        if full and report.setup.ablate:
            yield _ablation_by_type(report, budget)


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
    summaries = [summary for summary in report.under(budget) if not is_ablation(summary.method)]
    outdated, forbidden = summaries[0].outdated_alone, summaries[0].forbidden
    rows = [
        [
            one.method,
            _interval(one.recall),
            f"{one.mean_tokens:,.0f}",
            _percent(one.complete),
            *(_percent(rate) for rate in (one.outdated_alone, one.forbidden) if rate),
            f"{one.p50_ms:,.0f}",
            f"{one.p95_ms:,.0f}",
        ]
        for one in summaries
    ]
    rates = [title for title, rate in (("Outdated", outdated), ("Forbidden", forbidden)) if rate]
    header = ["Method", "Recall (95% CI)", "Tokens", "Complete", *rates, "p50 ms", "p95 ms"]
    notes = ["Tokens: the mean used. Complete: questions with all their evidence."]
    if outdated:
        notes.append(f"Outdated: an old value shown without its correction (n = {outdated.n}).")
    if forbidden:
        notes.append(f"Forbidden: text shown that must not be (n = {forbidden.n}).")
    notes.append(f"{sum(one.over_budget for one in report.under(budget))} contexts over budget.")
    return Table(f"Evidence recall at {budget:,} tokens", header, rows, " ".join(notes))


def _no_evidence(report: Report) -> Table:
    rows = [
        [
            one.method,
            f"{one.budget:,}",
            _count(part.empty_recall),
            f"{part.mean_tokens:,.0f}",
            _percent(part.empty_recall),
        ]
        for one in report.summaries
        if (part := one.no_evidence) and not is_ablation(one.method)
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


def _breakdown(
    report: Report, budget: int, title: str, slices: Callable[[Summary], Mapping[str, Slice]], full: bool
) -> Table:
    def baseline(part: Slice) -> str:
        """A terminal has no room for the baselines' tokens, which are mostly the budget."""
        return _priced(_mean(part.recall), part.mean_tokens) if full else _share(_mean(part.recall))

    product, *others = (summary for summary in report.under(budget) if not is_ablation(summary.method))
    rows = [
        [
            label,
            f"{part.questions:,}",
            _interval(part.recall),
            f"{part.mean_tokens:,.0f}",
            _percent(part.complete),
            *(baseline(slices(other)[label]) for other in others),
        ]
        for label, part in slices(product).items()
    ]
    header = ["", "n", PRODUCT, "Tokens", "Complete", *(other.method for other in others)]
    return Table(f"By {title}, at {budget:,} tokens", header, rows)


def _recall_change(before: Slice, after: Slice) -> float | None:
    return after.recall.mean - before.recall.mean if before.recall and after.recall else None


def _token_change(before: Slice, after: Slice) -> str:
    return f"{round(after.mean_tokens - before.mean_tokens):+,}"


def _ablation(report: Report, budget: int) -> Table:
    product, *others = report.under(budget)
    rows = []
    for other in (other for other in others if is_ablation(other.method)):
        change, kind = min(
            (_recall_change(part, other.by_category[kind]) or 0, kind) for kind, part in product.by_category.items()
        )
        rows.append(
            [
                other.method,
                _priced(_mean(other.recall), other.mean_tokens),
                _difference(other.against_product),
                _token_change(product, other),
                f"{kind} {change:+.3f}" if change < 0 else "-",
            ]
        )
    header = ["Method", "Recall", "Change (95% CI)", "Tokens", "Type most hurt"]
    note = "Recall in mean tokens. Changes are paired by question."
    return Table(f"Ablation at {budget:,} tokens", header, rows, note)


def _ablation_by_type(report: Report, budget: int) -> Table:
    def cell(before: Slice, after: Slice) -> str:
        change = _recall_change(before, after)
        return f"{'-' if change is None else f'{change:+.3f}'} ({_token_change(before, after)})"

    product = report.under(budget)[0]
    others = [summary for summary in report.under(budget) if is_ablation(summary.method)]
    rows = [
        [kind, *(cell(part, other.by_category[kind]) for other in others)] for kind, part in product.by_category.items()
    ]
    header, note = ["", *(other.method for other in others)], "The change in recall, and in mean tokens."
    return Table(f"Ablation by question type, at {budget:,} tokens", header, rows, note)


def _mean(estimate: Estimate | None) -> float | None:
    return estimate.mean if estimate else None


def _share(recall: float | None) -> str:
    return "-" if recall is None else f"{recall:.3f}"


def _priced(recall: float | None, tokens: float) -> str:
    return f"{_share(recall)} in {tokens:,.0f}"


def _percent(estimate: Estimate | None) -> str:
    if estimate and 0 < estimate.mean < 0.01:  # one offender in many must not read as none
        return "<1%"
    return f"{estimate.mean:.0%}" if estimate else "-"


def _count(estimate: Estimate | None) -> str:
    return f"{estimate.n if estimate else 0:,}"


def _interval(estimate: Estimate | None) -> str:
    return f"{estimate.mean:.3f} ({estimate.low:.2f}-{estimate.high:.2f})" if estimate else "-"


def _difference(estimate: Estimate | None) -> str:
    return f"{estimate.mean:+.3f} ({estimate.low:+.3f}, {estimate.high:+.3f})" if estimate else "-"
