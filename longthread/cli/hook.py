"""`longthread hook`. It always exits with 0, since another status makes a coding agent reject its user's prompt."""

import io
import sys
from contextlib import redirect_stderr, suppress
from itertools import pairwise

from longthread.cli.arguments import build_parser
from longthread.coding.folder import Folder, data_folder, log
from longthread.coding.hook import run_hook
from longthread.errors import LongthreadError


def main(words: list[str]) -> int:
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
