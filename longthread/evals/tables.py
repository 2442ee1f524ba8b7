"""A report as tables of plain text, which the terminal and the HTML page both show."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from longthread.evals.comparison import Comparison
from longthread.evals.results import PRODUCT, Estimate, Report, Slice, Summary

_MOST_MISSES = 200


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
    facts = [
        f"Questions: {len(report.questions):,}; histories: {cases:,}",
        "asked in the last session" if setup.in_session else "asked in a new session",
        f"effort {setup.effort}",
        *([f"without {' and '.join(setup.without)}"] if setup.without else []),
        report.embedding_model,
        f"{report.llm_model} in the pipeline" if setup.pipeline_llm else "no LLM in the pipeline",
    ]
    return "; ".join(facts) + "."


def overview(report: Report) -> Iterator[Table]:
    """The results that need no breakdown."""
    for budget in report.setup.budgets:
        yield _methods(report, budget)
    yield _losses(report)
    if report.setup.ablate:
        yield from (_ablation(report, budget) for budget in report.setup.budgets)
    if report.setup.answer:
        rows = [[f"{one.budget:,}", _count(one.accuracy), _interval(one.accuracy)] for one in report.of(PRODUCT)]
        note = f"Answered and judged by {report.llm_model}. Not comparable with recall."
        yield Table("Answer accuracy", ["Budget", "Graded", "Correct (95% CI)"], rows, note)


def breakdowns(report: Report, *, full: bool = False) -> Iterator[Table]:
    for budget in report.setup.budgets:
        yield _breakdown(report, budget, "question type", lambda summary: summary.by_category)
        yield _breakdown(report, budget, "age of the fact", lambda summary: summary.by_age)
        if full:
            yield _breakdown(report, budget, "tokens since the fact", lambda summary: summary.by_depth)
        if full and report.setup.ablate:
            yield _ablation_by_type(report, budget)


def changes(comparison: Comparison) -> Table:
    rows = [
        [
            f"{one.budget:,}",
            _count(one.difference),
            f"{one.before:.3f}",
            f"{one.after:.3f}",
            _difference(one.difference),
            str(one.better),
            str(one.worse),
            "REGRESSED" if one.regressed else "ok",
        ]
        for one in comparison.changes
    ]
    header = ["Budget", "Paired", "Before", "After", "Change (95% CI)", "Better", "Worse", "Verdict"]
    note = " ".join([f"A fall of more than {comparison.tolerance:g} is a regression.", *comparison.notices])
    return Table("Against the saved run", header, rows, note)


def worst_misses(report: Report) -> Table:
    budget, asked = max(report.setup.budgets), {question.key: question for question in report.questions}
    found = [(asked[t.question], miss) for t in report.trials if t.budget == budget for miss in t.misses]
    rows = [
        [question.case, question.text[:300], miss.message_id, miss.cause.replace("_", " "), f"{miss.share:.0%}"]
        for question, miss in sorted(found, key=lambda pair: -pair[1].loss)[:_MOST_MISSES]
    ]
    note = f"The {len(rows)} costliest of {len(found)}. The JSON report has all." if len(found) > len(rows) else ""
    return Table(f"Misses at {budget:,} tokens", ["Case", "Question", "Message", "Cause", "Shown"], rows, note, 4)


def _methods(report: Report, budget: int) -> Table:
    summaries = [summary for summary in report.under(budget) if not is_ablation(summary.method)]
    outdated = summaries[0].outdated_alone
    rows = [
        [
            one.method,
            _interval(one.recall),
            f"{one.complete.mean:.0%}",
            *([f"{one.outdated_alone.mean:.0%}"] if one.outdated_alone else []),
            f"{one.mean_tokens:,.0f}",
            f"{one.p50_ms:,.0f}",
            f"{one.p95_ms:,.0f}",
        ]
        for one in summaries
    ]
    header = [
        "Method",
        "Recall (95% CI)",
        "Complete",
        *(["Outdated"] if outdated else []),
        "Tokens",
        "p50 ms",
        "p95 ms",
    ]
    notes = ["Complete: questions with all their evidence."]
    if outdated:
        notes.append(f"Outdated: an old value shown without its correction (n = {outdated.n}).")
    notes.append(f"{sum(one.over_budget for one in report.under(budget))} contexts over budget.")
    return Table(f"Evidence recall at {budget:,} tokens", header, rows, " ".join(notes))


def _losses(report: Report) -> Table:
    summaries = report.of(PRODUCT)
    rows = [
        [cause.replace("_", " "), *(f"{summary.lost_to[cause]:.3f}" for summary in summaries)]
        for cause in summaries[0].lost_to
    ]
    return Table("Where Longthread lost recall", ["Cause", *(f"{one.budget:,}" for one in summaries)], rows)


def _breakdown(report: Report, budget: int, title: str, slices: Callable[[Summary], Mapping[str, Slice]]) -> Table:
    product, *others = (summary for summary in report.under(budget) if not is_ablation(summary.method))
    rows = [
        [
            label,
            _count(part.recall),
            _interval(part.recall),
            f"{part.complete.mean:.0%}",
            *(f"{slices(other)[label].recall.mean:.3f}" for other in others),
        ]
        for label, part in slices(product).items()
    ]
    header = ["", "n", PRODUCT, "Complete", *(other.method for other in others)]
    return Table(f"By {title}, at {budget:,} tokens", header, rows)


def _type_changes(product: Summary, other: Summary) -> dict[str, float]:
    return {kind: other.by_category[kind].recall.mean - part.recall.mean for kind, part in product.by_category.items()}


def _ablation(report: Report, budget: int) -> Table:
    product, *others = report.under(budget)
    rows = []
    for other in (other for other in others if is_ablation(other.method)):
        kind, change = min(_type_changes(product, other).items(), key=lambda pair: pair[1])
        hurt = f"{kind} {change:+.3f}" if change < 0 else "-"
        rows.append([other.method, f"{other.recall.mean:.3f}", _difference(other.against_product), hurt])
    header = ["Method", "Recall", "Change (95% CI)", "Type most hurt"]
    return Table(f"Ablation at {budget:,} tokens", header, rows, "Changes are paired by question.")


def _ablation_by_type(report: Report, budget: int) -> Table:
    product, *others = report.under(budget)
    columns = {other.method: _type_changes(product, other) for other in others if is_ablation(other.method)}
    rows = [[kind, *(f"{column[kind]:+.3f}" for column in columns.values())] for kind in product.by_category]
    return Table(f"Ablation by question type, at {budget:,} tokens", ["", *columns], rows)


def _count(estimate: Estimate | None) -> str:
    return f"{estimate.n if estimate else 0:,}"


def _interval(estimate: Estimate | None) -> str:
    return f"{estimate.mean:.3f} ({estimate.low:.2f}-{estimate.high:.2f})" if estimate else "-"


def _difference(estimate: Estimate | None) -> str:
    return f"{estimate.mean:+.3f} ({estimate.low:+.3f}, {estimate.high:+.3f})" if estimate else "-"
