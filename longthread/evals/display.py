"""Show a report in the terminal, or as one HTML file that loads nothing and runs no script."""

import re
import sys
from collections.abc import Iterable
from html import escape

import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from longthread.evals import plots, tables
from longthread.evals.comparison import Comparison
from longthread.evals.results import Report

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_UNWRAPPED = 200
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Longthread evaluation</title>
<style>
:root { color-scheme: light dark; --paper: #fff; --ink: #1f2328; --faint: #59636e; --rule: #e1e4e8 }
@media (prefers-color-scheme: dark) { :root { --paper: #0d1117; --ink: #e6edf3; --faint: #9198a1; --rule: #2b3138 } }
body { margin: 2rem auto; padding: 0 1rem; max-width: 82rem; font: 15px/1.5 system-ui, sans-serif;
  background: var(--paper); color: var(--ink) }
h2 { margin: 2.5rem 0 1rem; font-size: 1.25rem }
p { color: var(--faint); margin: .4rem 0 }
.blocks { display: flex; flex-wrap: wrap; gap: 2rem }
section { flex: 1 1 auto; min-width: min(100%, 36rem); overflow-x: auto }
section p { contain: inline-size }
svg { max-width: 100%; height: auto }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
caption { text-align: left; font-weight: 600; padding-bottom: .3rem }
th { color: var(--faint); font-weight: 500 }
th, td { padding: .25rem .5rem; border-bottom: 1px solid var(--rule); text-align: left }
.figure { text-align: right }
td.figure { white-space: nowrap }
</style>
<h1>Longthread evaluation</h1>"""
_MEASURE = (
    "Evidence recall is the share of the labelled messages that a context holds word for word. "
    "It is not answer accuracy. Tokens are the mean used: the budget is a ceiling. "
    "Bars and brackets are 95% confidence intervals."
)


def html_page(report: Report, comparison: Comparison | None = None) -> str:
    misses = tables.worst_misses(report)
    figures = (plots.recall_by_age(report, budget) for budget in report.setup.budgets)
    parts = [
        _HEAD,
        *map(_paragraph, [tables.headline(report), _MEASURE, *(f"Notice: {one}" for one in report.notices)]),
        _chapter("Plots", [plots.recall_by_budget(report), *figures]) if report.has_recall else "",
        _chapter("Results", map(_table, tables.overview(report, comparison))),
        _chapter("Breakdowns", map(_table, tables.breakdowns(report))),
        _chapter("Misses", [_table(misses)]) if misses.rows else "",
    ]
    return "\n".join([*parts, "</html>\n"])


def _chapter(title: str, blocks: Iterable[str]) -> str:
    return "\n".join([f'<h2>{title}</h2><div class="blocks">', *blocks, "</div>"])


def _paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>" if text else ""


def _table(table: tables.Table) -> str:
    def row(tag: str, cells: list[str]) -> str:
        kinds = ("text" if number < table.text_columns else "figure" for number in range(len(cells)))
        tagged = (f'<{tag} class="{kind}">{escape(cell)}</{tag}>' for kind, cell in zip(kinds, cells, strict=True))
        return f"<tr>{''.join(tagged)}</tr>\n"

    body = row("th", table.header) + "".join(row("td", cells) for cells in table.rows)
    return f"<section><table><caption>{escape(table.title)}</caption>\n{body}</table>{_paragraph(table.note)}</section>"


def print_report(report: Report, comparison: Comparison | None = None) -> None:
    console = Console(width=None if sys.stdout.isatty() else _UNWRAPPED, highlight=False)
    console.print(_text(tables.headline(report)))
    # The end of the output stays on the screen, so the details come first.
    for table in [*tables.breakdowns(report), *tables.overview(report, comparison)]:
        console.print()
        console.print(_text(table.title, "bold"))
        console.print(_grid(table))
        if table.note:
            console.print(_text(table.note, "dim"))
    for notice in report.notices:
        console.print(_text(f"Notice: {notice}", "yellow"))


def _grid(table: tables.Table) -> rich.table.Table:
    grid = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for number, title in enumerate(table.header):
        grid.add_column(_text(title), justify="left" if number < table.text_columns else "right", overflow="fold")
    for row in table.rows:
        grid.add_row(*map(_text, row))
    return grid


def _text(text: str, style: str = "") -> Text:
    """Names come from the user's files, and must not steer the terminal."""
    return Text(_CONTROLS.sub("\ufffd", text), style)
