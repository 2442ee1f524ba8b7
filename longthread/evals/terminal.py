"""Show a report in the terminal."""

import re
import sys

import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from longthread.evals import tables
from longthread.evals.comparison import Comparison
from longthread.evals.results import Report

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_UNWRAPPED = 200


def print_report(report: Report, comparison: Comparison | None = None) -> None:
    console = Console(width=None if sys.stdout.isatty() else _UNWRAPPED, highlight=False)
    console.print(_text(tables.headline(report)))
    # The end of the output stays on the screen, so the details come first.
    for table in [
        *tables.breakdowns(report),
        *tables.overview(report),
        *map(tables.changes, filter(None, [comparison])),
    ]:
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
