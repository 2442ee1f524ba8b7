"""`longthread mcp`"""

import argparse

from longthread.cli.target import open_target
from longthread.records.base import check_id
from longthread.server.grants import Grant
from longthread.server.tools import Caller, create_server


def run(args: argparse.Namespace) -> int:
    user_id = None if args.user is None else check_id(args.user, "--user")
    with open_target(args) as memory:
        caller = Caller(memory, Grant(read_only=args.read_only), user_id, args.project or None, args.also_from)
        create_server(lambda _: caller).run()
    return 0
