"""`longthread setup`, `brief` and `doctor`"""

import argparse
import difflib
import sys
from pathlib import Path

from longthread.cli import ingest
from longthread.cli.arguments import CHECK_FAILED, build_parser
from longthread.cli.terminal import show, show_notices
from longthread.coding import doctor, handler
from longthread.coding.folder import Folder, data_folder
from longthread.coding.setup import AGENTS, changes_for, installed, transcripts
from longthread.coding.state import Place
from longthread.errors import LongthreadError
from longthread.facade.target import open_target
from longthread.importer.projects import project_of

_NEXT_STEP = {
    "claude-code": "Start a new Claude Code session.",
    "codex": "Start Codex, and trust the new hooks with /hooks. It skips them until you do.",
}


def run(args: argparse.Namespace) -> int:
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
        return _offer_import(args)
    return 0


def _offer_import(args: argparse.Namespace) -> int:
    if args.past is False or not (files := transcripts(args.agent)):
        return 0
    found = f"{len(files):,} earlier sessions ({sum(each.stat().st_size for each in files) / 1e6:,.0f} MB)"
    if args.past is None and not (sys.stdin and sys.stdin.isatty()):
        show(f"To bring in the {found}, run this again with --import.")
        return 0
    if args.past is None and input(f"Import the {found}? [Y/n] ").strip().lower() not in ("", "y", "yes"):
        return 0
    options = build_parser().parse_args(["ingest", "--no-wait", "--user", args.user, *map(str, files)])
    status = ingest.run(argparse.Namespace(**vars(options) | vars(args)))
    show("They are indexed in the background while you work. Briefings have them at once.")
    return status


def brief(args: argparse.Namespace) -> None:
    folder, (project, is_left_out) = _as_installed(args), project_of(Path.cwd())
    if is_left_out:
        return show_notices(["A .longthread-ignore file leaves this folder out, so an agent is told nothing."])
    with open_target(args, worker=False) as memory:
        text = handler.text_of(handler.at_start(memory, folder.user, None, Place(project, None, None), []))
    return show(text) if text else show_notices([f"The user {folder.user!r} has nothing stored on {project}."])


def check(args: argparse.Namespace) -> int:
    folder = _as_installed(args)
    folder.check()
    checks = [*doctor.check_hooks(), *doctor.check_log(folder), *doctor.check_daemon(folder)]
    try:
        with open_target(args, worker=False) as memory:
            checks += doctor.check_store(folder, memory)
    except LongthreadError as error:
        remedy = "Start the server, and set LONGTHREAD_API_KEY if it asks for keys." if args.url else "Mend that cause."
        checks.append(doctor.Check(str(error), remedy))
    for each in checks:
        show(f"FAULT  {each.found}\n       {each.remedy}" if each.remedy else f"ok     {each.found}")
    return CHECK_FAILED if any(each.remedy for each in checks) else 0


def _as_installed(args: argparse.Namespace) -> Folder:
    """Take what the command line leaves open from the installed hooks, which is what the agent uses."""
    words = next((words for agent in AGENTS for words in installed(agent).values()), ["hook", "--user", "me"])
    hook = build_parser().parse_args(words[words.index("hook") :])
    args.user = args.user or hook.user
    if not (args.url or args.data_dir):
        args.url, args.data_dir, args.tenant = hook.url, hook.data_dir, args.tenant or hook.tenant
    return Folder(data_folder(args.data_dir), args.user, args.url, args.tenant)
