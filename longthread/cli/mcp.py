"""`longthread mcp`"""

import argparse
from pathlib import Path

from longthread.facade.target import open_target
from longthread.importer.projects import project_of
from longthread.records.base import check_id
from longthread.server.grants import Grant
from longthread.server.mcp_server import Caller, ToolServer


def run(args: argparse.Namespace) -> None:
    user_id = None if args.user is None else check_id(args.user, "--user")
    project, read_only = args.project or None, args.read_only
    if args.here:
        project, is_left_out = project_of(Path.cwd())
        read_only |= is_left_out
    with open_target(args) as memory:
        caller = Caller(memory, Grant(read_only=read_only), user_id, project, args.also_from, is_local=True)
        ToolServer(lambda _: caller).run()
