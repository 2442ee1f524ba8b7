"""`longthread sessions`, `longthread messages` and `longthread status`"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from longthread.cli.target import add_reader_arguments, open_target
from longthread.cli.terminal import show, show_json, show_notices


class Sessions:
    add_arguments = staticmethod(add_reader_arguments)

    @staticmethod
    def run(args: argparse.Namespace) -> int:
        with open_target(args, worker=False) as target:
            sessions = list(_all(partial(target.sessions.list, args.user)))
        if args.json:
            show_json({"sessions": sessions, "next_cursor": None})
            return 0
        show_notices([] if sessions else [f"The user {args.user!r} has no sessions."])
        for each in sessions:
            latest, title = each.last_message_at or each.created_at, " ".join((each.title or "").split())
            show(f"{latest:%Y-%m-%d}  {each.messages:>6,} messages  {each.id}  {title}".rstrip())
        return 0


class Messages:
    @staticmethod
    def add_arguments(parser: argparse.ArgumentParser) -> None:
        add_reader_arguments(parser)
        parser.add_argument("--session", required=True, metavar="S", help="the session to list")

    @staticmethod
    def run(args: argparse.Namespace) -> int:
        from longthread.records.messages import speaker_of, text_of

        with open_target(args, worker=False) as target:
            messages = _all(partial(target.messages, args.user, args.session))
            if args.json:
                show_json({"messages": list(messages), "next_cursor": None})
            for each in messages:
                show(
                    f"{each.created_at:%Y-%m-%d %H:%M} {speaker_of(each.body())} ({each.id})\n{text_of(each.body())}\n"
                )
        return 0


class Status:
    @staticmethod
    def add_arguments(parser: argparse.ArgumentParser) -> None:
        add_reader_arguments(parser)
        parser.add_argument("--wait", action="store_true", help="finish the pending work first, retrying what failed")

    @staticmethod
    def run(args: argparse.Namespace) -> int:
        from longthread.cli.progress import wait_for_indexing

        with open_target(args, worker=args.wait) as target:
            status = wait_for_indexing(target, args.user) if args.wait else target.status(args.user)
        if args.json:
            show_json(status)
        else:
            show(f"{status.messages:,} messages; {status.pending:,} jobs pending, {status.failed:,} failed")
            show_notices([*status.errors, *status.notices])
        return 0


def _all(read_page: Callable[..., Any]) -> Iterator[Any]:
    cursor = None
    while True:
        page = read_page(limit=500, cursor=cursor)
        yield from page.items
        if (cursor := page.next_cursor) is None:
            return
