"""`longthread serve`. What is slow to import is imported while the model loads, or after."""

import argparse
import errno
import gc
import importlib
import ipaddress
import logging
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING

from longthread.cli.terminal import printable, show_notices
from longthread.errors import ConfigurationError, UnavailableError
from longthread.models.embedders import open_embedder
from longthread.models.embedding import Embedder
from longthread.models.int8_embedder import int8_copy
from longthread.server.logs import configure_logging
from longthread.settings import Settings, load_settings
from longthread.store.folder import check_folder, has_data

if TYPE_CHECKING:
    from longthread.facade.core import Core

_GRACE_SECONDS = 10
_SWITCH_SECONDS = 0.0005  # beside a busy thread, a request waits this long for the interpreter after each query
# Longer than clients and load balancers keep an idle connection, so that none sends into one being closed.
_KEEP_ALIVE_SECONDS = 75

log = logging.getLogger(__name__)


def run(args: argparse.Namespace) -> int:
    """Checks the quick things first, and writes to the data folder last."""
    gc.disable()  # starting makes many objects and little garbage; `_serve` turns it on again
    try:
        return _run(args)
    finally:
        gc.enable()


def _run(args: argparse.Namespace) -> int:
    settings = load_settings(data_dir=args.data_dir)
    check_exposure(args.host, settings, allow_keyless=args.allow_keyless)
    with _bind(args.host, args.port) as listener:
        check_folder(settings, make=False)  # before a model is fetched in vain
        embedder = _load_embedder(settings)
        from longthread.facade.core import open_core

        configure_logging(settings)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        with open_core(settings, embedder) as core:
            core.start(worker=not args.no_worker)
            _serve(core, listener, args.host)
    log.info("Stopped.")
    return 0


def check_exposure(host: str, settings: Settings, *, allow_keyless: bool) -> None:
    """Refuse to offer everyone's conversations to the network by accident."""
    if _is_loopback(host) or settings.api_key is not None:
        return
    if has_data(settings):
        from longthread.admin.keys import Keys
        from longthread.facade.core import open_database

        with open_database(settings) as database:
            if Keys(database).any_made():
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


def _load_embedder(settings: Settings) -> Embedder:
    embedder = open_embedder(settings)
    try:
        with ThreadPoolExecutor(1) as meanwhile:
            # An int8 copy loads without the GIL. PyTorch would race this thread for the modules that both import.
            local = settings.embedding_base_url is None
            if local and int8_copy(settings.embedding_model, settings.cache_dir).unusable is None:
                meanwhile.submit(importlib.import_module, "longthread.server.app")
            embedder.embed(["ready"], query=True)
    except UnavailableError as error:
        if settings.embedding_base_url is None:
            raise
        # An endpoint comes back by itself, and a restart during its outage must not stop the writes.
        show_notices([f"{error} Until it answers, search uses keywords only."])
    return embedder


def _serve(core: "Core", listener: socket.socket, host: str) -> None:
    import uvicorn

    from longthread.facade.longthread import LongthreadOver
    from longthread.server.app import create_app

    with suppress(UnavailableError):  # `_load_embedder` has said so
        LongthreadOver(core).prepare()
    config = uvicorn.Config(
        create_app(core),
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=_GRACE_SECONDS,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
    )
    gc.freeze()  # a full collection over all that is loaded by now would stall a request for a tenth of a second
    gc.enable()
    sys.setswitchinterval(_SWITCH_SECONDS)
    server = uvicorn.Server(config)
    # uvicorn raises the signal again once it has stopped, which by default would end the process with the stores open.
    signal.signal(signal.SIGTERM, server.handle_exit)
    url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    data = "the database" if core.settings.database_url else printable(str(core.settings.data_dir))
    print(f"Serving {data} at {url} (API docs: {url}/docs)", file=sys.stderr, flush=True)
    server.run([listener])
