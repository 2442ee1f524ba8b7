"""Opens what a command works on: a data folder, or a running server."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeAlias

from longthread.errors import InvalidInputError

if TYPE_CHECKING:
    from longthread.client import Client
    from longthread.facade.longthread import Longthread

Target: TypeAlias = "Longthread | Client"


@contextmanager
def open_target(args: Any, *, worker: bool = True, timeout: float = 300, retries: int = 3) -> Iterator[Target]:
    """`args` has a `url` or a `data_dir`, and a `tenant`."""
    if args.url and args.tenant is not None:
        raise InvalidInputError("--tenant cannot go with --url: there, the key in LONGTHREAD_API_KEY names the tenant")
    if args.url:
        from longthread.client import Client

        with Client(args.url, timeout=timeout, retries=retries) as client:
            yield client
    else:
        from longthread.facade.longthread import Longthread

        with Longthread(args.data_dir, worker=worker) as memory:
            yield memory if args.tenant is None else memory.for_tenant(args.tenant)
