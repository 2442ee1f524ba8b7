"""`longthread search`"""

import argparse

from longthread.cli.target import add_reader_arguments, open_target
from longthread.cli.terminal import show, show_json, show_notices


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("query", metavar="TEXT", help="what to look for")
    add_reader_arguments(parser)
    parser.add_argument("--limit", type=int, metavar="N", help="the most results (10)")
    parser.add_argument("--session", dest="session_id", metavar="S", help="only this session")
    parser.add_argument("--role", help="only messages with this role")
    parser.add_argument("--since", metavar="TIME", help="only what was said at or after this time, in ISO 8601")
    parser.add_argument("--until", metavar="TIME", help="only what was said before this time")
    parser.add_argument("--effort", choices=["fast", "thorough"], help="thorough searches more deeply")


def run(args: argparse.Namespace) -> int:
    from longthread.records.context import SearchRequest

    options = {
        name: value for name, value in vars(args).items() if name in SearchRequest.model_fields and value is not None
    }
    with open_target(args, worker=False) as target:
        found = target.search(args.user, **options)
    show_notices(found.notices if found.results else [*found.notices, f"Nothing was found for the user {args.user!r}."])
    if args.json:
        show_json(found)
        return 0
    for each in found.results:
        show(f"{each.created_at:%Y-%m-%d} {each.speaker} ({each.session_id}/{each.message_id})\n{each.text}\n")
    return 0
