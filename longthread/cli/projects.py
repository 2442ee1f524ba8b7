"""`longthread projects`"""

import argparse

from longthread.cli.target import open_target
from longthread.cli.terminal import show, show_json, show_notices
from longthread.errors import InvalidInputError


def run(args: argparse.Namespace) -> int:
    if (args.move is None) != (args.to is None):
        raise InvalidInputError('--move and --to go together. For no project, write --to "".')
    with open_target(args, worker=False) as target:
        if args.move is not None:
            target.sessions.move(args.user, args.move, args.to)
        found = target.sessions.projects(args.user)
    if args.json:
        show_json({"projects": found})
        return 0
    show_notices([] if found else [f"The user {args.user!r} has no projects."])
    for each in found:
        latest = f"{each.last_message_at:%Y-%m-%d}" if each.last_message_at else ""
        show(f"{latest:<10}  {each.sessions:>5,} sessions  {each.memories:>5,} memories  {each.id}")
    return 0
