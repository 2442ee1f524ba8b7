"""`longthread mcp`"""

import argparse
from pathlib import Path

from longthread.cli.target import open_target
from longthread.coding.folder import is_left_out, project_name, project_root
from longthread.records.base import check_id
from longthread.server.grants import Grant
from longthread.server.mcp_server import Caller, ToolServer


def run(args: argparse.Namespace) -> None:
    user_id = None if args.user is None else check_id(args.user, "--user")
    project, read_only = args.project or None, args.read_only
    if args.here:
        root = project_root(Path.cwd())
        project, read_only = project_name(root), read_only or is_left_out(Path.cwd(), root)
    with open_target(args) as memory:
        caller = Caller(memory, Grant(read_only=read_only), user_id, project, args.also_from, is_local=True)
        ToolServer(lambda _: caller).run()
