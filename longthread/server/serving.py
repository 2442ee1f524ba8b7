"""Runs the API under uvicorn, in one process or in several. Slow imports wait until the settings are checked."""

import errno
import gc
import ipaddress
import logging
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import uvicorn
from uvicorn.supervisors import Multiprocess

from longthread.errors import ConfigurationError, LongthreadError, UnavailableError
from longthread.models.embedders import open_embedder
from longthread.models.embedding import Embedder
from longthread.server.logs import configure_logging
from longthread.settings import Settings
from longthread.store.folder import check_folder, has_data
from longthread.tempdirs import temporary_folder

if TYPE_CHECKING:
    from fastapi import FastAPI

    from longthread.facade.longthread import Longthread

_SWITCH_SECONDS = 0.0005  # beside a busy thread, a request waits this long for the interpreter after each query
_MEMORY = Path("/dev/shm")  # where a full disk does not matter, and nothing clears old files away
_UVICORN: dict[str, Any] = {
    "log_config": None,
    "access_log": False,
    "timeout_graceful_shutdown": 10,
    # Longer than clients and load balancers keep an idle connection, so that none sends into one being closed.
    "timeout_keep_alive": 75,
}
_UVICORN_WORKERS: dict[str, Any] = {
    "factory": True,
    # The first worker to wake can take a client's whole pool of connections. So an answer closes a connection that
    # is a second old, and the next one goes to whichever worker is free.
    "limit_connection_max_age": 1,
    "timeout_worker_healthcheck": 60,
}

log = logging.getLogger(__name__)


def serve(settings: Settings, listener: socket.socket, workers: int, *, jobs: bool, ready: Callable[[], None]) -> None:
    """Serve until SIGTERM or Ctrl-C. This process holds the index and runs the jobs, whoever answers the requests."""
    check_folder(settings, make=False)  # before a model is fetched in vain
    with ExitStack() as opened:
        opened.callback(gc.enable)
        shared = _shared_folder(opened) if workers > 1 else None
        gc.disable()  # starting makes many objects and little garbage; `_app` turns it on again
        embedder = _load_embedder(settings)
        from longthread.facade.longthread import Longthread

        configure_logging(settings)
        memory = opened.enter_context(Longthread(settings=settings, embedder=embedder, worker=jobs))
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        if shared is None:
            server = uvicorn.Server(uvicorn.Config(_app(memory), **_UVICORN))
            # uvicorn raises the signal again once it has stopped, which would end the process with the stores open.
            signal.signal(signal.SIGTERM, server.handle_exit)
            run: Callable[[], None] = partial(server.run, [listener])
        else:
            _app(memory, shared)  # it serves nothing here, but its metrics count the jobs
            app = partial(_worker_app, settings, shared)
            run = Multiprocess(uvicorn.Config(app, workers=workers, **_UVICORN, **_UVICORN_WORKERS), [listener]).run
        ready()
        run()
    log.info("Stopped.")


def check_exposure(host: str, settings: Settings, *, allow_keyless: bool) -> None:
    """Refuse to offer everyone's conversations to the network by accident."""
    with suppress(ValueError):  # The host may be a name.
        if settings.api_key is not None or host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback:
            return
    if has_data(settings):
        from longthread.admin.keys import Keys
        from longthread.core import open_database

        with open_database(settings) as database:
            if Keys(database).any_made():
                return
    if not allow_keyless:
        raise ConfigurationError(
            f"Refusing to listen on {host!r} with no API key. Set LONGTHREAD_API_KEY or run `longthread keys create`; "
            "or, if something else guards the port, pass --allow-keyless."
        )
    log.warning("There is no API key. Whoever reaches this port can read and change everything.")


def bind(host: str, port: int) -> socket.socket:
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


def _shared_folder(opened: ExitStack) -> Path:
    """Make the folder for all processes' metrics and rates. prometheus_client must not have been imported yet."""
    parent = _MEMORY if os.access(_MEMORY, os.W_OK) else Path(tempfile.gettempdir())
    try:
        folder = opened.enter_context(temporary_folder(parent))
    except OSError as error:
        raise UnavailableError(f"--workers needs a folder in {parent}: {error.strerror}.") from None
    os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(folder)
    return folder


def _load_embedder(settings: Settings) -> Embedder:
    embedder = open_embedder(settings)
    try:
        embedder.embed(["ready"], query=True)
    except UnavailableError as error:
        if settings.embedding_base_url is None:
            raise
        # An endpoint comes back by itself, and a restart during its outage must not stop the writes.
        log.warning("%s Until it answers, search uses keywords only.", error)
    return embedder


def _app(memory: "Longthread", shared: Path | None = None) -> "FastAPI":
    from longthread.server.app import create_app

    app = create_app(memory, shared)
    with suppress(UnavailableError):  # `_load_embedder` has said so
        memory.prepare()
    gc.freeze()  # a full collection over all that is loaded by now would stall a request for a tenth of a second
    gc.set_threshold(20_000)  # A context makes some ten thousand objects, and no cycles worth looking for.
    gc.enable()
    sys.setswitchinterval(_SWITCH_SECONDS)
    return app


def _worker_app(settings: Settings, shared: Path) -> "FastAPI":
    """uvicorn calls this in each of its worker processes, and starts another in place of one that ends."""
    from fastapi import APIRouter

    from longthread.facade.longthread import Longthread

    @asynccontextmanager
    async def closing(_: "FastAPI") -> AsyncIterator[None]:
        with memory:
            yield
        logging.shutdown()

    configure_logging(settings)
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    try:
        memory = Longthread(settings=settings, worker=False)
    except LongthreadError as error:
        log.error("A worker process did not start. %s", error)
        logging.shutdown()
        sys.exit(1)
    app = _app(memory, shared)
    app.include_router(APIRouter(lifespan=closing))
    return app


def _stop_with_parent() -> None:
    """Otherwise the workers of a server that was killed would keep its port."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
