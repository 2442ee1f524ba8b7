"""`longthread hook`. It always exits with 0, since another status makes a coding agent reject its user's prompt."""

import argparse
import io
import sys
from contextlib import redirect_stderr, suppress
from itertools import pairwise

from longthread.cli.arguments import build_parser
from longthread.coding.folder import Folder, data_folder, log
from longthread.coding.hook import run_hook
from longthread.errors import LongthreadError


def main(words: list[str]) -> int:
    try:
        with redirect_stderr(io.StringIO()) as complaint:
            args = build_parser().parse_args(words)
    except SystemExit as stop:
        if stop.code:
            data_dir = next((value for flag, value in pairwise(words) if flag == "--data-dir"), None)
            _report(complaint.getvalue().splitlines()[-1].partition("error: ")[2], data_dir)
        return 0
    return run(args)


def run(args: argparse.Namespace) -> int:
    try:
        run_hook(Folder(data_folder(args.data_dir), args.user, args.url, args.tenant))
    except Exception as error:
        _report(str(error) if isinstance(error, LongthreadError | OSError) else repr(error), args.data_dir)
    return 0


def _report(cause: str, data_dir: str | None) -> None:
    with suppress(Exception):
        print(f"longthread: {cause}", file=sys.stderr)
    with suppress(Exception):
        log(data_folder(data_dir), cause)
