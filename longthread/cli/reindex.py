"""`longthread reindex`"""

import argparse
from types import SimpleNamespace
from typing import TYPE_CHECKING, cast

from longthread.cli.target import DATA_DIR_HELP, Target
from longthread.cli.terminal import show

if TYPE_CHECKING:
    from longthread.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data-dir", metavar="DIR", help=DATA_DIR_HELP)
    parser.add_argument("--no-wait", action="store_true", help="leave the indexing to the server or the workers")


def run(args: argparse.Namespace) -> int:
    from longthread.admin.maintenance import reset_index
    from longthread.admin.transfer import require_data
    from longthread.settings import load_settings

    settings = load_settings(data_dir=args.data_dir)
    require_data(settings)
    reset_index(settings)
    return finish_indexing(settings, wait=not args.no_wait)


def finish_indexing(settings: "Settings", *, wait: bool) -> int:
    from longthread.admin.maintenance import overall_status
    from longthread.cli.progress import wait_for_indexing
    from longthread.facade.longthread import Longthread, core_of

    with Longthread(settings=settings, worker=wait) as memory:
        if not wait:
            show(f"Queued {overall_status(core_of(memory)).messages:,} messages for indexing.")
            return 0
        everyone = SimpleNamespace(status=lambda user_id: overall_status(core_of(memory)))
        status = wait_for_indexing(cast("Target", everyone), "")
    show(f"Indexed {status.messages:,} messages with {settings.embedding_model}; {status.failed} jobs failed.")
    return int(status.failed > 0)
