"""`longthread serve`"""

import argparse
import errno
import gc
import importlib
import ipaddress
import logging
import signal
import socket
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING

from longthread.cli.target import DATA_DIR_HELP
from longthread.cli.terminal import printable, show_notices
from longthread.errors import ConfigurationError, UnavailableError

if TYPE_CHECKING:
    from longthread.facade.longthread import Longthread
    from longthread.models.embedding import Embedder
    from longthread.settings import Settings

_GRACE_SECONDS = 10
# Longer than clients and load balancers keep an idle connection, so that none sends into one being closed.
_KEEP_ALIVE_SECONDS = 75

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", metavar="H", help="the address to listen on (%(default)s)")
    parser.add_argument(
        "--port", type=int, default=8765, metavar="P", help="the port (%(default)s); 0 picks a free one"
    )
    parser.add_argument("--data-dir", metavar="DIR", help=DATA_DIR_HELP)
    parser.add_argument("--no-worker", action="store_true", help="leave background work to `longthread worker`")
    parser.add_argument(
        "--allow-keyless",
        action="store_true",
        help="listen beyond loopback though no API key exists: whoever reaches the port can read and change everything",
    )


def run(args: argparse.Namespace) -> int:
    """Checks the quick things first, and writes to the data folder last."""
    gc.disable()  # starting makes many objects and little garbage; `_serve` turns it on again
    try:
        return _run(args)
    finally:
        gc.enable()


def _run(args: argparse.Namespace) -> int:
    from longthread.settings import load_settings

    settings = load_settings(data_dir=args.data_dir)
    check_exposure(args.host, settings, allow_keyless=args.allow_keyless)
    with _bind(args.host, args.port) as listener:
        _check_folder(settings)
        embedder = _load_embedder(settings)
        from longthread.facade.longthread import Longthread
        from longthread.server.logs import configure_logging

        configure_logging(settings)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        with Longthread(settings=settings, embedder=embedder, worker=not args.no_worker) as memory:
            _serve(memory, listener, args.host)
    log.info("Stopped.")
    return 0


def check_exposure(host: str, settings: "Settings", *, allow_keyless: bool) -> None:
    """Refuse to offer everyone's conversations to the network by accident."""
    if _is_loopback(host) or settings.api_key is not None:
        return
    from longthread.admin.keys import is_unused, open_keys

    if not is_unused(settings):
        with open_keys(settings) as keys:
            if keys.any_made():
                return
    if not allow_keyless:
        raise ConfigurationError(
            f"Refusing to listen on {host!r} with no API key. Set LONGTHREAD_API_KEY or run `longthread keys create`; "
            "or, if something else guards the port, pass --allow-keyless."
        )
    show_notices(["There is no API key. Whoever reaches this port can read and change everything."])


def _is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _bind(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError, TypeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise ConfigurationError(
                f"Port {port} is in use. Stop what holds it, or choose another with --port."
            ) from None
        cause = getattr(error, "strerror", None) or error
        raise ConfigurationError(f"Cannot listen on {host}:{port}: {cause}. Check --host and --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # inherited; without it small answers wait 40 ms
    return listener


def _check_folder(settings: "Settings") -> None:
    """Without making it, and before a model is fetched in vain."""
    if settings.database_url and settings.qdrant_url:
        return
    folder = settings.data_dir
    try:
        tempfile.TemporaryFile(dir=next(each for each in (folder, *folder.parents) if each.exists())).close()
    except OSError as error:
        raise ConfigurationError(
            f"Cannot write to the data folder {folder}: {error.strerror}. "
            "Choose another with --data-dir or LONGTHREAD_DATA_DIR."
        ) from None


def _load_embedder(settings: "Settings") -> "Embedder":
    from longthread.models.embedding import open_embedder
    from longthread.models.int8_embedder import quantised_copy

    embedder = open_embedder(settings)
    try:
        with ThreadPoolExecutor(1) as meanwhile:
            # An int8 copy loads without the GIL. PyTorch would race this thread for the modules that both import.
            local = settings.embedding_base_url is None
            if local and quantised_copy(settings.embedding_model, settings.cache_dir).unusable is None:
                meanwhile.submit(importlib.import_module, "longthread.server.app")
            embedder.embed(["ready"], query=True)
    except UnavailableError as error:
        if settings.embedding_base_url is None:
            raise
        # An endpoint comes back by itself, and a restart during its outage must not stop the writes.
        show_notices([f"{error} Until it answers, search uses keywords only."])
    return embedder


def _serve(memory: "Longthread", listener: socket.socket, host: str) -> None:
    import uvicorn

    from longthread.server.app import create_app

    with suppress(UnavailableError):  # `_load_embedder` has said so
        memory.prepare()
    config = uvicorn.Config(
        create_app(memory),
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=_GRACE_SECONDS,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
    )
    gc.freeze()  # a full collection over all that is loaded by now would stall a request for a tenth of a second
    gc.enable()
    server = uvicorn.Server(config)
    # uvicorn raises the signal again once it has stopped, which by default would end the process with the stores open.
    signal.signal(signal.SIGTERM, server.handle_exit)
    url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    data = "the database" if memory.settings.database_url else printable(str(memory.settings.data_dir))
    print(f"Serving {data} at {url} (API docs: {url}/docs)", file=sys.stderr, flush=True)
    server.run([listener])
