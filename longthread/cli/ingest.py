"""`longthread ingest`"""

import argparse
import sys

from longthread.cli.progress import progress_bar, wait_for_indexing
from longthread.cli.terminal import printable, show_answer, show_notices
from longthread.errors import InvalidInputError
from longthread.facade.target import open_target
from longthread.importer.run import STANDARD_INPUT, import_files
from longthread.records.imports import ImportOptions, ImportReport
from longthread.settings import load_settings

_SHOWN = 20


def run(args: argparse.Namespace) -> int:
    if "-" in args.paths and (sys.stdin is None or sys.stdin.isatty()):
        raise InvalidInputError("- stands for standard input, but nothing is piped in; name a file or pipe one")
    inputs = [(STANDARD_INPUT, sys.stdin.buffer) if path == "-" else path for path in args.paths]
    options = {name: getattr(args, name) for name in ImportOptions.model_fields}
    options["mask_secrets"] = load_settings().mask_secrets
    waits = not (args.dry_run or args.no_wait)
    with open_target(args, worker=waits) as target:
        with progress_bar() as draw:
            report = import_files(target, args.user, inputs, progress=draw, **options)
        # The messages are safe by now, so the report does not wait for the index.
        show_answer(args.json, report, _summary(report))
        sys.stdout.flush()
        _print_problems(report)
        if waits and report.added + report.duplicates:
            status = wait_for_indexing(lambda: target.status(args.user))
            if status.failed:
                _warn(f"The messages are stored, but {status.failed} indexing jobs failed: {'; '.join(status.errors)}")
                return 1
    return 1 if report.failed else 0


def _summary(report: ImportReport) -> list[str]:
    def row(label: str, count: int, reasons: dict[str, int] | None = None) -> list[str]:
        return [f"{label:<16}{count:>10,}", *(f"{n:>26,}  {reason}" for reason, n in (reasons or {}).items())]

    lines = ["Dry run: nothing was written."] if report.dry_run else []
    lines += row("Sessions", report.sessions)
    lines += row("Added", report.added, {"memories": report.memories} if report.memories else None)
    lines += row("Already present", report.duplicates)
    lines += row("Skipped", report.skipped, report.skipped_by_reason)
    if report.left_out:
        lines += row("Parts left out", sum(report.left_out.values()), report.left_out)
    lines += row("Failed", report.failed)
    return lines + [f"Skipped file: {name}" for name in report.skipped_files[:_SHOWN]]


def _print_problems(report: ImportReport) -> None:
    show_notices(report.notices[:_SHOWN])
    for failure in report.failures[:_SHOWN]:
        _warn(f"{failure.file}{f', line {failure.line}' if failure.line else ''}: {failure.reason}")
    if more := max(0, report.failed - _SHOWN) + len(report.notices[_SHOWN:]):
        _warn(f"... and {more:,} more; --json lists them.")


def _warn(text: str) -> None:
    print(printable(text).replace("\n", "\\n"), file=sys.stderr)
