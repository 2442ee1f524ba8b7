"""`longthread reindex`"""

import argparse

from longthread.cli.target import DATA_DIR_HELP
from longthread.cli.terminal import show


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data-dir", metavar="DIR", help=DATA_DIR_HELP)


def run(args: argparse.Namespace) -> int:
    from longthread.cli.progress import wait_for_indexing
    from longthread.facade.longthread import Longthread
    from longthread.facade.maintenance import reset_index
    from longthread.settings import load_settings

    settings = load_settings(data_dir=args.data_dir)
    users = reset_index(settings)
    with Longthread(settings=settings) as memory:
        statuses = [wait_for_indexing(memory, user) for user in users]
    failed = sum(status.failed for status in statuses)
    show(
        f"Indexed {sum(s.messages for s in statuses):,} messages with {settings.embedding_model}; {failed} jobs failed."
    )
    return int(failed > 0)
