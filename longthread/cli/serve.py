"""`longthread serve`. What is slow to import is imported while the model loads, or after."""

import argparse
import errno
import gc
import importlib
import ipaddress
import logging
import os
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from longthread.cli.supervising import Role, Supervisor, say_ready
from longthread.cli.terminal import printable, show_notices
from longthread.errors import ConfigurationError, UnavailableError
from longthread.models.embedders import open_embedder
from longthread.models.embedding import Embedder
from longthread.models.int8_embedder import int8_copy
from longthread.server.common import CommonFolder, common_folder
from longthread.server.logs import configure_logging
from longthread.settings import Settings, load_settings
from longthread.store.folder import check_folder, has_data

if TYPE_CHECKING:
    import uvicorn

    from longthread.facade.core import Core

_GRACE_SECONDS = 10
_SWITCH_SECONDS = 0.0005  # beside a busy thread, a request waits this long for the interpreter after each query
# Longer than clients and load balancers keep an idle connection, so that none sends into one being closed.
_KEEP_ALIVE_SECONDS = 75

log = logging.getLogger(__name__)


def run(args: argparse.Namespace) -> int:
    """Checks the quick things first, and writes to the data folder last."""
    gc.disable()  # starting makes many objects and little garbage; `_settle` turns it on again
    try:
        return _run(args)
    finally:
        gc.enable()


def _run(args: argparse.Namespace) -> int:
    settings = load_settings(data_dir=args.data_dir)
    check_exposure(args.host, settings, allow_keyless=args.allow_keyless)
    with _bind(args.host, args.port) as listener:
        check_folder(settings, make=False)  # before a model is fetched in vain
        (_serve_alone if args.workers == 1 else _serve_in_several)(settings, listener, args)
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


def _serve_alone(settings: Settings, listener: socket.socket, args: argparse.Namespace) -> None:
    embedder = _load_embedder(settings)
    import uvicorn

    from longthread.facade.core import open_core

    configure_logging(settings)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with open_core(settings, embedder) as core:
        core.start(worker=not args.no_worker)
        server = uvicorn.Server(_prepare(core))
        # uvicorn raises the signal again once it has stopped, which would end the process with the stores open.
        signal.signal(signal.SIGTERM, server.handle_exit)
        _announce(settings, listener, args.host)
        server.run([listener])


def _prepare(core: "Core", common: CommonFolder | None = None) -> "uvicorn.Config":
    import uvicorn

    from longthread.facade.longthread import LongthreadOver
    from longthread.server.app import create_app

    with suppress(UnavailableError):  # `_load_embedder` has said so
        LongthreadOver(core).prepare()
    config = uvicorn.Config(
        create_app(LongthreadOver(core), common),
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=_GRACE_SECONDS,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
    )
    _settle()
    return config


def _settle() -> None:
    gc.freeze()  # a full collection over all that is loaded by now would stall a request for a tenth of a second
    gc.enable()
    sys.setswitchinterval(_SWITCH_SECONDS)


def _announce(settings: Settings, listener: socket.socket, host: str) -> None:
    url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    data = "the database" if settings.database_url else printable(str(settings.data_dir))
    print(f"Serving {data} at {url} (API docs: {url}/docs)", file=sys.stderr, flush=True)


def _serve_in_several(settings: Settings, listener: socket.socket, args: argparse.Namespace) -> None:
    """This process takes the index before its children start, and loads no model."""
    from longthread.facade.core import open_core

    if not hasattr(socket, "send_fds"):
        raise ConfigurationError("--workers needs a system that passes sockets between processes, such as Linux.")
    configure_logging(settings)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with common_folder() as common, open_core(settings) as core:
        core.start(worker=False)
        answer, work = partial(_answer_requests, settings, common), partial(_run_jobs, settings, common)
        roles = [Role(f"requests-{number + 1}", answer, takes_connections=True) for number in range(args.workers)]
        roles += [] if args.no_worker else [Role("worker", work, takes_connections=False)]
        common.note_process("main", os.getpid())
        _settle()
        Supervisor(roles, listener, common.note_process).run(partial(_announce, settings, listener, args.host))


def _answer_requests(settings: Settings, common: CommonFolder, line: socket.socket) -> None:
    gc.disable()
    common.join()
    configure_logging(settings)
    embedder = _load_embedder(settings)
    from longthread.facade.core import open_core
    from longthread.server.dealt import DealtServer

    with open_core(settings, embedder) as core:
        server = DealtServer(_prepare(core, common), line, partial(say_ready, line))
        signal.signal(signal.SIGTERM, server.handle_exit)
        server.run()


def _run_jobs(settings: Settings, common: CommonFolder, line: socket.socket) -> None:
    common.join()
    configure_logging(settings)
    from longthread.facade.core import open_core
    from longthread.server.metrics import Metrics

    with open_core(settings) as core:
        Metrics(core, common)
        _settle()
        core.start(worker=True)
        say_ready(line)
        with suppress(ConnectionError):
            line.recv(1)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # it would cut short the handing back of jobs
