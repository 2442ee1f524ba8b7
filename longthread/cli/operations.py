"""The commands that look after an installation."""

import argparse
import json
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from longthread.cli import reindex, worker
from longthread.cli.target import DATA_DIR_HELP
from longthread.cli.terminal import show, show_json
from longthread.errors import InvalidInputError, NotFoundError

if TYPE_CHECKING:
    from longthread.settings import Settings


class _OnData:
    @staticmethod
    def add_arguments(parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--data-dir", metavar="DIR", help=DATA_DIR_HELP)


class _OnUser:
    @staticmethod
    def add_arguments(parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--user", required=True, metavar="U", help="the user's id")
        parser.add_argument("--tenant", default="default", metavar="T", help="the user's tenant (%(default)s)")
        _OnData.add_arguments(parser)


def _settings(args: argparse.Namespace, *, existing: bool = True) -> "Settings":
    from longthread.admin.transfer import require_data
    from longthread.settings import load_settings

    settings = load_settings(data_dir=args.data_dir)
    if existing:
        require_data(settings)
    return settings


def _listed(counts: Mapping[str, int]) -> str:
    names = {"users": "users", "messages": "messages", "memories": "memories", "api_keys": "keys", "points": "points"}
    return ", ".join(f"{name} {counts[table]:,}" for table, name in names.items() if table in counts)


class Backup:
    @staticmethod
    def add_arguments(parser: argparse.ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE", help="the new file to write")
        _OnData.add_arguments(parser)

    @staticmethod
    def run(args: argparse.Namespace) -> int:
        from longthread.admin.transfer import backup

        show(f"Wrote {args.file}: {_listed(backup(_settings(args), args.file))}.")
        return 0


class Restore:
    @staticmethod
    def add_arguments(parser: argparse.ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE", help="a file made by `longthread backup`")
        reindex.add_arguments(parser)

    @staticmethod
    def run(args: argparse.Namespace) -> int:
        from longthread.admin.transfer import restore

        settings = _settings(args, existing=False)
        show(f"Restored {_listed(restore(settings, args.file))}.")
        return reindex.finish_indexing(settings, wait=not args.no_wait)


class Move(_OnData):
    @staticmethod
    def run(args: argparse.Namespace) -> int:
        from longthread.admin.transfer import move
        from longthread.cli.progress import progress_bars

        settings = _settings(args, existing=False)
        with progress_bars() as bars:
            bars.live.transient = True
            task = bars.add_task("Copying", total=None)
            counts = move(settings, lambda points: bars.update(task, description=f"Copying ({points:,} points)"))
        show(f"Copied {_listed(counts)}. Delete {settings.data_dir} once the new installation serves.")
        return 0


class Purge(_OnData):
    @staticmethod
    def run(args: argparse.Namespace) -> int:
        from longthread.admin.maintenance import purge
        from longthread.facade.core import open_core

        settings = _settings(args)
        with ExitStack() as closing:
            show(f"Purged; {purge(open_core(closing, settings, None, None, None)):,} points remain.")
        if settings.qdrant_url:
            show(
                "The Qdrant server drops deleted points from its disk in its own time. `longthread reindex` forces it."
            )
        return 0


class Delete:
    @staticmethod
    def add_arguments(parser: argparse.ArgumentParser) -> None:
        _OnUser.add_arguments(parser)
        what = parser.add_mutually_exclusive_group(required=True)
        what.add_argument("--session", metavar="S", help="erase this session, or with --message one message of it")
        what.add_argument("--everything", action="store_true", help="erase the user")
        parser.add_argument("--message", metavar="ID", help="the message's id")

    @staticmethod
    def run(args: argparse.Namespace) -> int:
        from longthread.facade.longthread import Longthread

        if args.everything and args.message is not None:
            raise InvalidInputError("--message needs --session")
        with Longthread(settings=_settings(args), worker=False) as opened:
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


class Export(_OnUser):
    @staticmethod
    def run(args: argparse.Namespace) -> int:
        from longthread.facade.longthread import Longthread

        with Longthread(settings=_settings(args), worker=False) as memory:
            show_json(memory.for_tenant(args.tenant).export_user(args.user))
        return 0


class Import:
    @staticmethod
    def add_arguments(parser: argparse.ArgumentParser) -> None:
        parser.add_argument("file", metavar="FILE", help="made by `longthread export`; - for standard input")
        _OnUser.add_arguments(parser)
        parser.add_argument("--no-wait", action="store_true", help="leave the indexing to the server or the workers")

    @staticmethod
    def run(args: argparse.Namespace) -> int:
        from longthread.cli.progress import wait_for_indexing
        from longthread.facade.longthread import Longthread

        archive = _read_archive(args.file)
        with Longthread(settings=_settings(args, existing=False), worker=not args.no_wait) as opened:
            memory = opened.for_tenant(args.tenant)
            show(f"Added {', '.join(f'{name} {count:,}' for name, count in memory.import_user(args.user, archive))}.")
            return 0 if args.no_wait else int(wait_for_indexing(memory, args.user).failed > 0)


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


COMMANDS: dict[str, tuple[Any, str]] = {
    "worker": (worker, "run background jobs, apart from the server"),
    "delete": (Delete, "erase a message, a session or a user"),
    "purge": (Purge, "rewrite the stores without what was deleted, vectors included"),
    "export": (Export, "print a user's whole memory as JSON"),
    "import": (Import, "store a user's exported memory"),
    "backup": (Backup, "copy all data to one file, also while serving"),
    "restore": (Restore, "fill an empty installation from a backup"),
    "reindex": (reindex, "rebuild the index from the stored messages"),
    "move": (Move, "copy a data folder to PostgreSQL and a Qdrant server"),
}
