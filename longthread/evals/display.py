"""Shows a report in the terminal, as a plot in SVG, or as one HTML file that loads nothing and runs no script."""

import math
import re
import sys
from collections.abc import Iterator
from html import escape

from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.table import Table
from rich.text import Text

from longthread.evals.results import PRODUCT, Estimate, Report, Slice

_Row = dict[str, str]

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_UNWRAPPED, _MOST_ROWS = 200, 200
_MEASURE = (
    "Recall is the share of the labelled messages that a context holds word for word, with its 95% interval. "
    "It is not answer accuracy. Tokens are the mean used: the budget is a ceiling."
)
_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8"><title>Longthread evaluation</title>
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'"><style>
body { margin: 2rem auto; padding: 0 1rem; max-width: 70rem; font: 15px/1.5 system-ui, sans-serif }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .75rem; border-bottom: 1px solid #e1e4e8; text-align: left }
</style><h1>Longthread evaluation</h1>"""
_LEFT, _RIGHT, _TOP, _BOTTOM, _INSET = 48, 620, 72, 348, 44
# Readers with a colour deficiency can tell these colours apart, and those who print can tell the dashes apart.
_LOOKS = {
    PRODUCT: 'stroke="#1f7fd1" stroke-width="3"',
    "hybrid": 'stroke="#d55e00" stroke-dasharray="8 4"',
    "dense": 'stroke="#009e73" stroke-dasharray="3 3"',
    "bm25": 'stroke="#cc79a7" stroke-dasharray="10 3 2 3"',
    "recent": 'stroke="#8a8f98" stroke-dasharray="1 4"',
}


def print_report(report: Report) -> None:
    console = Console(width=None if sys.stdout.isatty() else _UNWRAPPED, highlight=False)
    # The end of the output stays on the screen, so the details come first.
    for title, rows in [*_breakdowns(report), *_overview(report)]:
        if cells := _cells(rows):
            grid = Table(*cells[0], box=SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
            for row in cells[1:]:
                grid.add_row(*map(Text, row))
            console.print(Text(title, "bold"), grid, "")
    for note in _notes(report):
        console.print(Text(note, "dim"))


def html_page(report: Report) -> str:
    parts = [_HEAD, *(f"<p>{escape(note)}</p>" for note in _notes(report)), recall_plot(report)]
    for title, rows in [*_overview(report), *_breakdowns(report)]:
        if cells := _cells(rows):
            parts.append(f"<h2>{escape(title)}</h2><table>")
            for tag, row in zip(["th"] + ["td"] * len(rows), cells, strict=False):
                parts.append(f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in row)}</tr>")
            parts.append("</table>")
    return "\n".join([*parts, "</html>\n"])


def recall_plot(report: Report) -> str:
    logs = {one.budget: math.log(one.budget) for one in report.of(PRODUCT)}
    first, span, room = min(logs.values()), max(logs.values()) - min(logs.values()), _RIGHT - _LEFT - 2 * _INSET
    xs = {budget: round(_LEFT + _INSET + room * ((at - first) / span if span else 0.5)) for budget, at in logs.items()}
    parts = [
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 420" width="640" role="img" font-size="13" '
        'font-family="system-ui,sans-serif" text-anchor="middle"><rect width="640" height="420" fill="#fff"/>',
        '<text x="320" y="24" font-size="15">Evidence recall against budget in tokens (log scale)</text>',
    ]
    for one in report.of(PRODUCT):
        parts.append(f'<text x="{xs[one.budget]}" y="{_BOTTOM + 20}">{one.budget:,}</text>')
        parts.append(f'<text x="{xs[one.budget]}" y="{_BOTTOM + 38}">used {one.mean_tokens:,.0f}</text>')
    for level in (0, 0.2, 0.4, 0.6, 0.8, 1):
        parts.append(f'<path stroke="#e1e4e8" d="M{_LEFT} {_y(level)}H{_RIGHT}"/>')
        parts.append(f'<text x="{_LEFT - 20}" y="{_y(level) + 4}">{level:.1f}</text>')
    for number, (name, look) in enumerate(_LOOKS.items()):
        if points := [(xs[one.budget], _y(one.recall.mean)) for one in report.of(name) if one.recall]:
            legend, line = _LEFT + 116 * number, "L".join(f"{x} {y}" for x, y in points)
            parts.append(f'<path d="M{legend} 48h26M{line}" fill="none" {look}/>')
            parts.append(f'<text x="{legend + 32}" y="52" text-anchor="start">{name}</text>')
            parts += [f'<circle cx="{x}" cy="{y}" r="3" fill="#fff" {look}/>' for x, y in points]
    return "\n".join([*parts, "</svg>\n"])


def _y(recall: float) -> int:
    return round(_BOTTOM - recall * (_BOTTOM - _TOP))


def _cells(rows: list[_Row]) -> list[list[str]]:
    """Return a header and rows, without empty columns. Names come from users' files, and must not steer a terminal."""
    header = [name for name in (rows[0] if rows else ()) if any(row[name] for row in rows)]
    body = [[_CONTROLS.sub("\ufffd", row[name]) or "-" for name in header] for row in rows[:_MOST_ROWS]]
    return [header, *body] if header else []


def _notes(report: Report) -> list[str]:
    setup, cases = report.setup, {question.case for question in report.questions}
    facts = [
        f"Questions: {len(report.questions):,}; histories: {len(cases):,}; effort {setup.effort}",
        f"asked in {'the last' if setup.in_session else 'a new'} session, unless they name one",
        *(f"without {stage}" for stage in setup.without),
        report.embedding_model + (" (remote)" if report.remote_embedding else ""),
        f"{report.llm_model if setup.pipeline_llm else 'no LLM'} in the pipeline.",
    ]
    return [_CONTROLS.sub("\ufffd", note) for note in ("; ".join(facts), _MEASURE, *report.notices)]


def _overview(report: Report) -> Iterator[tuple[str, list[_Row]]]:
    asked = {question.key: question for question in report.questions}
    for budget in report.setup.budgets:
        rows = [
            {"Method": one.method, **_figures(one), "Against Longthread": _estimate(one.against_product, "+")}
            for one in report.summaries
            if one.budget == budget
        ]
        yield f"Evidence recall at {budget:,} tokens", rows
    idle = [(one, one.no_evidence) for one in report.summaries if one.no_evidence]
    yield "Inputs that need nothing", [{"Method": a.method, "Budget": f"{a.budget:,}", **_figures(b)} for a, b in idle]
    rows = [
        {"Cause": cause.replace("_", " ")} | {f"{it.budget:,}": f"{it.lost_to[cause]:.3f}" for it in report.of(PRODUCT)}
        for cause in report.of(PRODUCT)[0].lost_to
    ]
    yield "Where Longthread lost recall", rows
    rows = [
        {"Case": asked[it.question].case, "Question": asked[it.question].text[:100], "Text": text[:100]}
        | {"Budget": f"{it.budget:,}"}
        for it in report.trials
        for text in (it.method == PRODUCT and it.forbidden) or ()
    ]
    yield "Forbidden text in Longthread's contexts", rows
    for one in report.comparison:
        after = {"Run": "this", **_figures(one.after), "Change": _estimate(one.difference, "+")}
        rows = [{"Run": "saved", **_figures(one.before), "Change": ""}, after]
        yield f"Against the saved run, at {one.budget:,} tokens: {'REGRESSED' if one.regressed else 'ok'}", rows


def _breakdowns(report: Report) -> Iterator[tuple[str, list[_Row]]]:
    for one in report.of(PRODUCT):
        others = [it for it in report.summaries if it.budget == one.budget and it.method in report.setup.baselines]
        rows = [
            {"Question type": label, **_figures(part)}
            | {it.method: _estimate(it.by_category[label].recall).partition(" ")[0] for it in others}
            for label, part in one.by_category.items()
        ]
        yield f"By question type, at {one.budget:,} tokens", rows


def _figures(part: Slice) -> _Row:
    rates = {"Complete": part.complete, "Outdated": part.outdated_alone, "Forbidden": part.forbidden}
    rates |= {"Empty recall": part.empty_recall, "Judged correct": part.accuracy}
    figures = {"n": f"{part.questions:,}", "Recall": _estimate(part.recall), "Tokens": f"{part.mean_tokens:,.0f}"}
    return figures | {name: f"{rate.mean:.1%}" if rate else "" for name, rate in rates.items()}


def _estimate(one: Estimate | None, sign: str = "") -> str:
    return f"{one.mean:{sign}.3f} ({one.low:{sign}.2f} to {one.high:{sign}.2f})" if one else ""
