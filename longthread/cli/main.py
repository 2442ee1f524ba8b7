"""Parses the command line, runs the command, and turns an error into one line."""

import io
import logging
import os
import sys
from collections.abc import Sequence
from pkgutil import resolve_name

from longthread.cli.arguments import build_parser
from longthread.cli.terminal import printable
from longthread.errors import LongthreadError


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if words[:1] == ["hook"]:  # It has no status but 0, even for a bad argument.
        return int(resolve_name("longthread.cli.hook:main")(words))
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
