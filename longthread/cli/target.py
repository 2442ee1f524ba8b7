"""What a command works on: a data folder, or a running server."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeAlias

from longthread.errors import InvalidInputError

if TYPE_CHECKING:
    from longthread.client import Client
    from longthread.facade.longthread import Longthread

Target: TypeAlias = "Longthread | Client"

DATA_DIR_HELP = "the data folder (default: LONGTHREAD_DATA_DIR, or one in your home folder)"


def add_target_arguments(parser: argparse.ArgumentParser) -> None:
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--data-dir", metavar="DIR", help=DATA_DIR_HELP)
    where.add_argument("--url", help="a running server, such as http://127.0.0.1:8765")
    parser.add_argument("--tenant", metavar="T", help="the user's tenant (default); with --url, the key decides")


@contextmanager
def open_target(args: argparse.Namespace, worker: bool = True) -> Iterator[Target]:
    if args.url and args.tenant is not None:
        raise InvalidInputError("--tenant cannot go with --url: there, the key in LONGTHREAD_API_KEY names the tenant")
    if args.url:
        from longthread.client import Client

        with Client(args.url, timeout=300) as client:
            yield client
    else:
        from longthread.facade.longthread import Longthread

        with Longthread(args.data_dir, worker=worker) as memory:
            yield memory if args.tenant is None else memory.for_tenant(args.tenant)
