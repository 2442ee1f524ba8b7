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
