"""The commands that look after an installation."""

import argparse
import json
import logging
import signal
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from longthread.admin import maintenance
from longthread.admin.keys import ApiKey, Keys
from longthread.cli.progress import progress_bar, wait_for_indexing
from longthread.cli.terminal import show, show_answer, show_json, show_notices
from longthread.core import open_core, open_database
from longthread.errors import InvalidInputError, NotFoundError
from longthread.facade.longthread import Longthread
from longthread.importer.redaction import scanner
from longthread.models.embedders import open_embedder
from longthread.models.probes import ProbeCache
from longthread.server.logs import configure_logging
from longthread.settings import DEFAULT_MODEL, Settings, load_settings
from longthread.store.folder import require_data

log = logging.getLogger(__name__)


@contextmanager
def _tidy_termination() -> Iterator[None]:
    """Let SIGTERM unwind a command as Ctrl-C does, so that its unfinished files are removed."""
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def work(args: argparse.Namespace) -> None:
    settings = load_settings(data_dir=args.data_dir)
    configure_logging(settings)
    with open_core(settings) as core:
        if args.metrics_port is not None:
            from longthread.server.monitoring import Metrics

            Metrics(core).listen(args.metrics_host, args.metrics_port)
        stop = threading.Event()
        signal.signal(signal.SIGTERM, lambda *_: stop.set())
        core.start(worker=True)
        log.info("Running the jobs of %s", core.database.name)
        while not stop.wait(1):
            pass


@_tidy_termination()
def backup(args: argparse.Namespace) -> None:
    show(f"Wrote {args.file}: {_listed(maintenance.backup(load_settings(data_dir=args.data_dir), args.file))}.")


@_tidy_termination()
def restore(args: argparse.Namespace) -> int:
    settings = load_settings(data_dir=args.data_dir)
    show(f"Restored {_listed(maintenance.restore(settings, args.file))}.")
    return _finish_indexing(settings, wait=not args.no_wait)


def reindex(args: argparse.Namespace) -> int:
    maintenance.reset_index(settings := _existing(args))
    return _finish_indexing(settings, wait=not args.no_wait)


def move(args: argparse.Namespace) -> None:
    settings = load_settings(data_dir=args.data_dir)
    with progress_bar(transient=True) as draw:
        counts = maintenance.move(settings, lambda points: draw(f"Copying ({points:,} points)", 0, None))
    show(f"Copied {_listed(counts)}. Delete {settings.data_dir} once the new installation serves.")


def purge(args: argparse.Namespace) -> None:
    with open_core(_existing(args)) as core:
        show(f"Purged; {maintenance.purge(core):,} points remain.")
    if core.settings.qdrant_url:
        show("The Qdrant server drops deleted points from its disk in its own time. `longthread reindex` forces it.")


def delete(args: argparse.Namespace) -> None:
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


def export_user(args: argparse.Namespace) -> None:
    with Longthread(settings=_existing(args), worker=False) as memory:
        show_json(memory.for_tenant(args.tenant).export_user(args.user))


def import_user(args: argparse.Namespace) -> int:
    archive = _read_archive(args.file)
    with Longthread(args.data_dir, worker=not args.no_wait) as opened:
        memory = opened.for_tenant(args.tenant)
        show(f"Added {', '.join(f'{name} {count:,}' for name, count in memory.import_user(args.user, archive))}.")
        return 0 if args.no_wait else int(wait_for_indexing(lambda: memory.status(args.user)).failed > 0)


def _existing(args: argparse.Namespace) -> Settings:
    require_data(settings := load_settings(data_dir=args.data_dir))
    return settings


def _finish_indexing(settings: Settings, *, wait: bool) -> int:
    with open_core(settings) as core:
        core.start(worker=wait)
        if not wait:
            show(f"Queued {core.status().messages:,} messages for indexing.")
            return 0
        status = wait_for_indexing(core.status)
    show(f"Indexed {status.messages:,} messages with {settings.embedding_model}; {status.failed} jobs failed.")
    return int(status.failed > 0)


def _listed(counts: Mapping[str, int]) -> str:
    names = {"users": "users", "messages": "messages", "memories": "memories", "api_keys": "keys", "points": "points"}
    return ", ".join(f"{name} {counts[table]:,}" for table, name in names.items() if table in counts)


def _read_archive(file: str) -> Any:
    try:
        archive = json.loads(sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes())
    except (ValueError, RecursionError):
        archive = None
    if not isinstance(archive, dict) or archive.get("format") != "longthread.user":
        raise InvalidInputError(
            f"{file} is not a whole file of `longthread export`. For chats, use `longthread ingest`."
        )
    return archive


def keys(args: argparse.Namespace) -> None:
    settings = load_settings(data_dir=args.data_dir) if args.action == "create" else _existing(args)
    with open_database(settings) as database:
        stored = Keys(database)
        answer: object
        if args.action == "create":
            scope = {"user_id": args.user, "also_reads": args.also_reads, "read_only": args.read_only}
            secret, key = stored.create(args.tenant, label=args.label, **scope)
            answer, lines = {"key": secret, **dict(key)}, [secret]
            where = "this database" if settings.database_url else settings.data_dir
            show_notices([f"Keep the key: it is not shown again. A server on {where} now asks for keys."])
        elif args.action == "revoke":
            key = stored.revoke(args.id)
            answer, lines = key, [_key_line(key)]
            if all(each.revoked_at for each in stored.list()):
                show_notices(["No stored key is left. The server stays locked; `longthread keys create` makes one."])
        else:
            answer, lines = {"keys": stored.list()}, list(map(_key_line, stored.list()))
    show_answer(args.json, answer, lines)


def _key_line(key: ApiKey) -> str:
    rights = "revoked" if key.revoked_at else "read" if key.read_only else "read+write"
    users = "all users" if key.user_id is None else f"user {key.user_id}"
    users += f", reads {' '.join(key.also_reads)}" if key.also_reads else ""
    scope = f"tenant {key.tenant}, {users}"
    return f"{key.id}  {key.created_at:%Y-%m-%d}  {rights:<10}  {scope}  {key.label or ''}".rstrip()


@_tidy_termination()
def fetch(args: argparse.Namespace) -> None:
    settings = load_settings()
    embedder = open_embedder(settings)
    width = embedder.embed(["ready"], query=True).shape[1]
    ProbeCache(embedder, settings.cache_dir).get(width)
    scanner()
    show(f"{settings.embedding_model} is ready ({width} dimensions).")
    more = "" if settings.embedding_model == DEFAULT_MODEL else " and the Hugging Face cache (HF_HOME)"
    show(f"For a machine with no network, copy {settings.cache_dir}{more} to it.")
