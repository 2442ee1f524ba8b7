"""Parses the command line, runs the command, and turns an error into one line."""

import io
import logging
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stderr, suppress
from itertools import pairwise
from pkgutil import resolve_name

from longthread.cli.arguments import build_parser
from longthread.cli.terminal import printable
from longthread.coding.folder import Folder, data_folder, log
from longthread.coding.hook import run_hook
from longthread.errors import LongthreadError


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if words[:1] == ["hook"]:
        return hook(words)
    from importlib.metadata import version  # A hook need not wait for this.

    args = build_parser(version("longthread")).parse_args(words)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a pipe gets UTF-8, whatever the locale
            stream.reconfigure(encoding=stream.encoding if stream.isatty() else "utf-8", errors="backslashreplace")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("longthread").setLevel(logging.INFO)
    try:
        status: int = resolve_name(args.run)(args) or 0
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (LongthreadError, OSError) as error:
        print(f"longthread: {printable(str(error))}", file=sys.stderr)
        return 1
    return status


def hook(words: list[str]) -> int:
    """A hook always exits with 0, since another status makes a coding agent reject its user's prompt."""
    cause = None
    try:
        with redirect_stderr(io.StringIO()) as complaint:
            args = build_parser().parse_args(words)
        run_hook(Folder(data_folder(args.data_dir), args.user, args.url, args.tenant))
    except SystemExit:
        cause = complaint.getvalue().rpartition("error: ")[2].strip()
    except Exception as error:
        cause = str(error) if isinstance(error, LongthreadError | OSError) else repr(error)
    if cause:
        with suppress(Exception):
            print(f"longthread: {cause}", file=sys.stderr)
            log(data_folder(dict(pairwise(words)).get("--data-dir")), cause)
    return 0
