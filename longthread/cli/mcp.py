"""`longthread mcp`"""

import argparse

from longthread.cli.target import add_target_arguments, open_target


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--user", metavar="U", help="the only user whom the tools reach (default: each call names one)")
    add_target_arguments(parser)
    parser.add_argument("--read-only", action="store_true", help="refuse the tools that write")


def run(args: argparse.Namespace) -> int:
    from longthread.records.base import check_id
    from longthread.server.grants import Grant
    from longthread.server.tools import Caller, create_server

    user_id = None if args.user is None else check_id(args.user, "--user")
    with open_target(args) as memory:
        caller = Caller(memory, Grant(read_only=args.read_only), user_id)
        create_server(lambda _: caller).run()
    return 0
