"""The commands that look after an installation."""

import argparse
import json
import logging
import signal
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from longthread.admin import maintenance, transfer
from longthread.cli.progress import progress_bars, wait_for_indexing, wait_with_bars
from longthread.cli.terminal import show, show_json
from longthread.cli.termination import tidy_termination
from longthread.errors import InvalidInputError, NotFoundError
from longthread.facade.core import open_core
from longthread.facade.longthread import Longthread
from longthread.server.logs import configure_logging
from longthread.server.metrics import Metrics
from longthread.settings import Settings, load_settings
from longthread.store.folder import require_data

log = logging.getLogger(__name__)


def work(args: argparse.Namespace) -> int:
    settings = load_settings(data_dir=args.data_dir)
    configure_logging(settings)
    with open_core(settings) as core:
        if args.metrics_port is not None:
            Metrics(core).listen(args.metrics_host, args.metrics_port)
        stop = threading.Event()
        signal.signal(signal.SIGTERM, lambda *_: stop.set())
        core.start(worker=True)
        log.info("Running the jobs of %s", core.database.name)
        while not stop.wait(1):
            pass
    return 0


@tidy_termination()
def backup(args: argparse.Namespace) -> int:
    show(f"Wrote {args.file}: {_listed(transfer.backup(load_settings(data_dir=args.data_dir), args.file))}.")
    return 0


@tidy_termination()
def restore(args: argparse.Namespace) -> int:
    settings = load_settings(data_dir=args.data_dir)
    show(f"Restored {_listed(transfer.restore(settings, args.file))}.")
    return _finish_indexing(settings, wait=not args.no_wait)


def reindex(args: argparse.Namespace) -> int:
    maintenance.reset_index(settings := _existing(args))
    return _finish_indexing(settings, wait=not args.no_wait)


def move(args: argparse.Namespace) -> int:
    settings = load_settings(data_dir=args.data_dir)
    with progress_bars() as bars:
        bars.live.transient = True
        task = bars.add_task("Copying", total=None)
        counts = transfer.move(settings, lambda points: bars.update(task, description=f"Copying ({points:,} points)"))
    show(f"Copied {_listed(counts)}. Delete {settings.data_dir} once the new installation serves.")
    return 0


def purge(args: argparse.Namespace) -> int:
    with open_core(_existing(args)) as core:
        show(f"Purged; {maintenance.purge(core):,} points remain.")
    if core.settings.qdrant_url:
        show("The Qdrant server drops deleted points from its disk in its own time. `longthread reindex` forces it.")
    return 0


def delete(args: argparse.Namespace) -> int:
    if args.everything and args.message is not None:
        raise InvalidInputError("--message needs --session")
    with Longthread(settings=_existing(args), worker=False) as opened:
        memory = opened.for_tenant(args.tenant)
        if args.everything:
            what, found = "user", memory.delete_user(args.user)
        elif args.message is None:
            what, found = "session", memory.delete_session(args.user, args.session)
        else:
            what, found = "message", memory.delete_message(args.user, args.session, args.message)
    if not found:
        raise NotFoundError(f"There is no such {what}. Nothing was erased.")
    show(f"Erased the {what}.")
    return 0


def export_user(args: argparse.Namespace) -> int:
    with Longthread(settings=_existing(args), worker=False) as memory:
        show_json(memory.for_tenant(args.tenant).export_user(args.user))
    return 0


def import_user(args: argparse.Namespace) -> int:
    archive = _read_archive(args.file)
    with Longthread(args.data_dir, worker=not args.no_wait) as opened:
        memory = opened.for_tenant(args.tenant)
        show(f"Added {', '.join(f'{name} {count:,}' for name, count in memory.import_user(args.user, archive))}.")
        return 0 if args.no_wait else int(wait_for_indexing(memory, args.user).failed > 0)


def _existing(args: argparse.Namespace) -> Settings:
    require_data(settings := load_settings(data_dir=args.data_dir))
    return settings


def _finish_indexing(settings: Settings, *, wait: bool) -> int:
    with open_core(settings) as core:
        core.start(worker=wait)
        if not wait:
            show(f"Queued {core.status().messages:,} messages for indexing.")
            return 0
        status = wait_with_bars(core.status)
    show(f"Indexed {status.messages:,} messages with {settings.embedding_model}; {status.failed} jobs failed.")
    return int(status.failed > 0)


def _listed(counts: Mapping[str, int]) -> str:
    names = {"users": "users", "messages": "messages", "memories": "memories", "api_keys": "keys", "points": "points"}
    return ", ".join(f"{name} {counts[table]:,}" for table, name in names.items() if table in counts)


def _read_archive(file: str) -> Any:
    try:
        archive = json.loads(sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes())
    except OSError as error:
        raise InvalidInputError(f"Cannot read {file}: {error.strerror}.") from None
    except (ValueError, RecursionError):
        archive = None
    if not isinstance(archive, dict) or archive.get("format") != "longthread.user":
        raise InvalidInputError(
            f"{file} is not a whole file of `longthread export`. For chats, use `longthread ingest`."
        )
    return archive
