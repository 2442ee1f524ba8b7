"""`longthread setup`"""

import argparse
import difflib

from longthread.cli.terminal import show
from longthread.coding.folder import Folder, data_folder
from longthread.coding.setup import changes_for

_NEXT_STEP = {
    "claude-code": "Start a new Claude Code session.",
    "codex": "Start Codex, and trust the new hooks with /hooks. It skips them until you do.",
}


def run(args: argparse.Namespace) -> None:
    folder = Folder(data_folder(args.data_dir), args.user, args.url, args.tenant)
    for change in changes_for(args.agent, None if args.remove else folder):
        if change.after == change.before:
            show(f"Unchanged: {change.file}")
        elif args.dry_run:
            before, after, name = change.before.splitlines(), change.after.splitlines(), str(change.file)
            show("\n".join(difflib.unified_diff(before, after, name, name, n=0, lineterm="")))
        else:
            change.write()
            show(f"Changed: {change.file}")
    if args.dry_run:
        show("Dry run: nothing was written.")
    elif args.remove:
        for address in folder.data_dir.glob("hooks/*/*.socket"):  # A daemon ends when its socket is deleted.
            address.unlink(missing_ok=True)
        show("What was stored is kept.")
    else:
        place = folder.url or folder.data_dir
        show(f"Sessions are stored for the user {args.user!r} at {place}. {_NEXT_STEP[args.agent]}")
