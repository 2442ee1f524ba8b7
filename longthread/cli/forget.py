"""`longthread forget`: erase what is held on a subject."""

import argparse

from longthread.cli.target import open_target
from longthread.cli.terminal import show, show_json, show_notices


def run(args: argparse.Namespace) -> int:
    with open_target(args, worker=False) as target:
        gone = target.forget(args.user, args.about, dry_run=args.dry_run)
    show_notices(gone.notices)
    if args.json:
        show_json(gone)
        return 0
    for each in gone.messages:
        show(f"{each.created_at:%Y-%m-%d} {each.speaker} ({each.session_id}/{each.message_id}): {each.text}")
    for memory in gone.memories:
        show(f"{memory.valid_from:%Y-%m-%d} memory {memory.key}: {str(memory.value)[:300]}")
    done = "Would erase" if gone.dry_run else "Erased"
    show(f"{done} messages: {len(gone.messages):,}; memories: {len(gone.memories):,}.")
    return 0
