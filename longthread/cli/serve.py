"""`longthread serve`"""

import argparse
import sys

from longthread.cli.terminal import printable
from longthread.server.serving import bind, check_exposure, serve
from longthread.settings import load_settings


def run(args: argparse.Namespace) -> None:
    """Check the quick things first, and write to the data folder last."""

    def announce() -> None:
        url = f"http://{f'[{args.host}]' if ':' in args.host else args.host}:{listener.getsockname()[1]}"
        data = "the database" if settings.database_url else printable(str(settings.data_dir))
        print(f"Serving {data} at {url} (API docs: {url}/docs)", file=sys.stderr, flush=True)

    settings = load_settings(data_dir=args.data_dir)
    check_exposure(args.host, settings, allow_keyless=args.allow_keyless)
    with bind(args.host, args.port) as listener:
        serve(settings, listener, args.workers, jobs=not args.no_worker, ready=announce)
