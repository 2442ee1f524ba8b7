"""The commands and their flags. A command's own module is imported only when it runs, so help is quick."""

import argparse
import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

CHECK_FAILED = 3
"""The exit status of a run that worked but fell short. 1 is an error, and 2 a wrong command line."""

_Command = Callable[[str, str, str], argparse.ArgumentParser]
"""It adds a command, given its name, the "module:function" in `cli` that runs it, and its summary."""

_DATA_DIR_HELP = "the data folder (default: LONGTHREAD_DATA_DIR, or one in your home folder)"
_METADATA_FILTER = {
    "action": "append",
    "metavar": "KEY=VALUE",
    "help": "only what has this value; repeat a key to allow several",
}
_USERS: dict[str, Any] = {"action": "append", "default": [], "metavar": "U"}
_NO_WAIT_HELP = "leave the indexing to the server or the workers"


def build_parser(version: str = "") -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="longthread", description="A self-hosted memory server for LLM agents.")
    parser.add_argument("--version", action="version", version=f"longthread {version}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, run: str, summary: str) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        subparser.set_defaults(run=f"longthread.cli.{run}")
        return subparser

    command("demo", "demo:run", "run the main job on a bundled history, in a temporary folder")
    _serve(command("serve", "serve:run", "serve the HTTP API"))
    _ingest(command("ingest", "ingest:run", "import chat files"))
    _user_data(command)
    _eval(command("eval", "evaluate:run", "measure evidence recall on labelled data, or on your own history"))
    _mcp(command("mcp", "mcp:run", "serve MCP over standard input and output"))
    _hooks(command)
    command("fetch", "operations:fetch", "fetch and prepare the models ahead of time")
    _keys(command("keys", "operations:keys", "create, list and revoke API keys"))
    _operations(command)
    return parser


def _serve(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--host", default="127.0.0.1", metavar="H", help="the address to listen on (%(default)s)")
    add("--port", type=int, default=8765, metavar="P", help="the port (%(default)s); 0 picks a free one")
    add("--data-dir", metavar="DIR", help=_DATA_DIR_HELP)
    add("--workers", type=_positive, default=1, metavar="N", help="the processes that answer requests (%(default)s)")
    add("--no-worker", action="store_true", help="leave background work to `longthread worker`")
    add(
        "--allow-keyless",
        action="store_true",
        help="listen beyond loopback though no API key exists: whoever reaches the port can read and change everything",
    )


def _target(parser: argparse.ArgumentParser) -> None:
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--data-dir", metavar="DIR", help=_DATA_DIR_HELP)
    where.add_argument("--url", help="a running server, such as http://127.0.0.1:8765")
    parser.add_argument("--tenant", metavar="T", help="the user's tenant (default); with --url, the key decides")


def _ingest(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", metavar="PATH", help="files, folders, zip, gzip or tar archives; - for standard input")
    add("--user", required=True, help="whose history this is")
    _target(parser)
    add("--json", action="store_true", help="print the report as JSON")
    add("--dry-run", action="store_true", help="print the report, and write nothing")
    add("--no-wait", action="store_true", help="store now, and leave indexing to the server or the next command")
    add("--session", dest="session_id", metavar="ID", help="put everything into this one session")
    add("--project", metavar="P", help="the project of the new sessions (default: a coding agent's folder, or none)")

    add = parser.add_argument_group("where a file leaves something open").add_argument
    add("--human", action="append", default=[], metavar="NAME", help="the named speaker who is the user; repeatable")
    add("--date-order", choices=["dmy", "mdy", "ymd"], help="how to read 03/04/2025")
    add("--timezone", metavar="ZONE", help="of times that state none, as Asia/Shanghai or +08:00 (default: UTC)")
    add("--encoding", metavar="NAME", help="as gbk, big5 or cp1252 (default: detected)")
    add("--include-do-not-remember", action="store_true", help='take ChatGPT chats marked "do not remember" too')


def _user_data(command: _Command) -> None:
    def of_user(name: str, summary: str) -> Callable[..., object]:
        parser = command(name, f"user_data:{name}", summary)
        parser.add_argument("--user", required=True, metavar="U", help="whose data it is")
        _target(parser)
        parser.add_argument("--json", action="store_true", help="print JSON, as the HTTP API would answer")
        return parser.add_argument

    add = of_user("context", "build the context for an input")
    add("input", metavar="TEXT", help="the new input; - for standard input")
    add("--session", dest="session_id", metavar="S", help="the session that the input continues")
    add("--project", metavar="P", help="only this project's things and those of none (default: the session's project)")
    add("--metadata", **_METADATA_FILTER)
    add("--also-from", action="append", metavar="U", help="another user to draw on, such as a team's; repeatable")
    add("--budget", type=int, metavar="N", help="the most tokens to use (32000)")
    add("--system", metavar="TEXT", help="the system text")
    add("--now", metavar="TIME", help='the moment against which "last week" is read, in ISO 8601')
    add("--agent", dest="agent_id", metavar="A", help="add this agent's private memories and state")
    add("--encoding", choices=["o200k_base", "cl100k_base"], help="the vocabulary to count with")
    add("--effort", choices=["sparing", "fast", "thorough"], help="how much to recall; thorough fills the budget")
    add("--format", choices=["default", "alternating"], help="alternating never repeats a role")
    add("--trace", action="store_true", help="explain the rewrite, the route and each candidate")

    add = of_user("search", "search a user's history")
    add("query", metavar="TEXT", help="what to look for; - for standard input")
    add("--limit", type=int, metavar="N", help="the most results (10)")
    add("--session", dest="session_id", metavar="S", help="only this session")
    add("--project", metavar="P", help="only this project's history and that of none")
    add("--metadata", **_METADATA_FILTER)
    add("--role", help="only messages with this role")
    add("--effort", choices=["fast", "thorough"], help="thorough searches more deeply")
    add("--exact", action="store_true", help="every message that has the text as typed, oldest first")
    add("--cursor", metavar="C", help="go on where an exact search ended")
    add_to_timeline = of_user("timeline", "list what was asked, done and left open, session by session")
    add_to_timeline("--project", metavar="P", help="only this project's sessions and those of none")
    for each in (add, add_to_timeline):
        each("--since", metavar="TIME", help="only what was said from this day or time on, in ISO 8601")
        each("--until", metavar="TIME", help="only what was said up to the end of this day, or before this time")

    add = of_user("sessions", "list a user's sessions")
    add("--project", metavar="P", help="only those of this project")
    add = of_user("projects", "list a user's projects, or move a session to one")
    add("--move", metavar="S", help="the session to move first")
    add("--to", metavar="P", help='its new project; "" for none')
    add = of_user("messages", "list a session's messages")
    add("--session", required=True, metavar="S", help="the session to list")
    add("--around", metavar="ID", help="only this message and five on each side, without secrets")
    add = of_user("status", "show how far a user's background work has come")
    add("--wait", action="store_true", help="finish the pending work first, retrying what failed")
    add = of_user("forget", "erase what is held on a subject")
    add("about", metavar="TEXT", help='the subject, such as "my address"')
    add("--dry-run", action="store_true", help="list what would go, and erase nothing")


def _eval(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="+",
        type=Path,
        metavar="PATH",
        help="files or folders of LoCoMo, REALTALK, BEAM, LongMemEval or labelled JSON Lines; or one saved run",
    )
    add = parser.add_argument_group("what to ask").add_argument
    add("--budgets", type=_budgets, default=(2000, 8000), metavar="N,N", help="token ceilings (default: 2000,8000)")
    add("--in-session", action="store_true", help="ask inside the last session, unless a question names its own")
    add("--cases", type=_positive, metavar="N", help="take the first N histories only")
    add("--plant", action="store_true", help="plant facts in the history and ask about those; works on any chat file")
    add("--language", choices=["auto", "en", "zh", "both"], default="auto", help="of planted facts (default: auto)")
    add("--seed", type=int, default=0, metavar="N", help="for planting (default: 0)")

    add = parser.add_argument_group("what to run").add_argument
    add("--baselines", type=_names, metavar="A,B", help="of recent, bm25, dense and hybrid (default: all), or none")
    add("--without", type=_names, action="extend", default=[], metavar="STAGE", help="switch stages off throughout")
    add("--ablate", action="store_true", help="also run once without each stage")
    add("--effort", choices=["fast", "thorough"], default="fast", help="thorough searches deeply and fills the budget")
    add("--answer", action="store_true", help="have the configured LLM answer and judge: two calls for each context")
    add("--pipeline-llm", action="store_true", help="let indexing and rewriting use the configured LLM")

    add = parser.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print JSON in place of the tables")
    add("--output", type=Path, metavar="FILE", help="save the run as JSON")
    add("--html", type=Path, metavar="FILE", help="save a self-contained report with plots")
    add("--svg", type=Path, metavar="FILE", help="save the plot of recall against budget")

    add = parser.add_argument_group(
        "checks", f"A failed check exits with status {CHECK_FAILED}, as does forbidden text in a context."
    ).add_argument
    add("--compare", type=Path, metavar="FILE", help="a saved run that this one must not fall behind")
    add("--tolerance", type=_share, default=0.01, metavar="X", help="the fall in recall to allow (default: 0.01)")
    add("--at-least", type=_share, default=0.0, metavar="X", help="the recall that every budget must reach")
    add("--tokens-at-most", type=_positive, metavar="N", help="the mean tokens that no budget may use more than")


def _mcp(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--user", metavar="U", help="the only user whom the tools reach (default: each call names one)")
    _target(parser)
    project = parser.add_mutually_exclusive_group().add_argument
    project("--project", metavar="P", help="the project of the calls that name none")
    project("--here", action="store_true", help="take that project from the working directory, as the hooks do")
    parser.add_argument("--also-from", **_USERS, help="another user for contexts to draw on; repeatable")
    parser.add_argument("--read-only", action="store_true", help="refuse the tools that write")


def _hooks(command: _Command) -> None:
    setup = command("setup", "setup:run", "install the hooks and the MCP server in a coding agent")
    add = setup.add_argument
    add("agent", choices=["claude-code", "codex"], help="whose settings to change")
    add("--user", default="me", metavar="U", help="whose memory it is (%(default)s)")
    add("--dry-run", action="store_true", help="show the changes, and write nothing")
    add("--remove", action="store_true", help="take them out again; what was stored is kept")
    add("--import", dest="past", action=argparse.BooleanOptionalAction, help="its earlier sessions (default: ask)")
    brief = command("brief", "setup:brief", "show the briefing that a coding agent gets in this folder")
    doctor = command("doctor", "setup:check", "check the hooks' set-up, and name the remedy for each fault")
    for parser in (brief, doctor):
        parser.add_argument("--user", metavar="U", help="whose memory it is (default: as the installed hooks say)")
    hook = command("hook", "main:hook", "handle a coding agent's event, given as JSON on standard input")
    hook.add_argument("--user", required=True, metavar="U", help="whose memory it is")
    for parser in (setup, brief, doctor, hook):
        _target(parser)


def _keys(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", dest="action", metavar="ACTION", required=True)
    create = actions.add_parser("create", help="make a key and print it, once; from then on the server asks for keys")
    create.add_argument("--tenant", default="default", metavar="T", help="whose users the key reaches (%(default)s)")
    create.add_argument("--user", metavar="U", help="narrow the key to this user")
    create.add_argument("--also-reads", **_USERS, help="with --user, another user whom the key may read; repeatable")
    create.add_argument("--read-only", action="store_true", help="narrow the key to reading")
    create.add_argument("--label", metavar="TEXT", help="a note on what the key is for")
    listing = actions.add_parser("list", help="list the keys, without their secrets")
    revoke = actions.add_parser("revoke", help="revoke a key; running servers refuse it within a second")
    revoke.add_argument("id", metavar="ID", help="the key's id, or the key itself")
    for action in (create, listing, revoke):
        action.add_argument("--data-dir", metavar="DIR", help=_DATA_DIR_HELP)
        action.add_argument("--json", action="store_true", help="print JSON")


def _operations(command: _Command) -> None:
    def operation(name: str, run: str, summary: str, *, of_user: bool = False) -> argparse.ArgumentParser:
        add = (parser := command(name, f"operations:{run}", summary)).add_argument
        if of_user:
            add("--user", required=True, metavar="U", help="the user's id")
            add("--tenant", default="default", metavar="T", help="the user's tenant (%(default)s)")
        add("--data-dir", metavar="DIR", help=_DATA_DIR_HELP)
        return parser

    add = operation("worker", "work", "run background jobs, apart from the server").add_argument
    add("--metrics-port", type=int, metavar="P", help="serve Prometheus metrics, without a key")
    add("--metrics-host", default="127.0.0.1", metavar="H", help="on this address (%(default)s)")

    delete = operation("delete", "delete", "erase a message, a session or a user", of_user=True)
    add = delete.add_mutually_exclusive_group(required=True).add_argument
    add("--session", metavar="S", help="erase this session, or with --message one message of it")
    add("--everything", action="store_true", help="erase the user")
    delete.add_argument("--message", metavar="ID", help="the message's id")
    operation("purge", "purge", "rewrite the stores without what was deleted, vectors included")

    operation("export", "export_user", "print a user's whole memory as JSON", of_user=True)
    add = operation("import", "import_user", "store a user's exported memory", of_user=True).add_argument
    add("file", metavar="FILE", help="made by `longthread export`; - for standard input")
    add("--no-wait", action="store_true", help=_NO_WAIT_HELP)

    add = operation("backup", "backup", "copy all data to one file, also while serving").add_argument
    add("file", type=Path, metavar="FILE", help="the new file to write")
    add = operation("restore", "restore", "fill an empty installation from a backup").add_argument
    add("file", type=Path, metavar="FILE", help="a file made by `longthread backup`")
    add("--no-wait", action="store_true", help=_NO_WAIT_HELP)
    add = operation("reindex", "reindex", "rebuild the index from the stored messages").add_argument
    add("--no-wait", action="store_true", help=_NO_WAIT_HELP)
    operation("move", "move", "copy a data folder to PostgreSQL and a Qdrant server")


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _budgets(text: str) -> tuple[int, ...]:
    return tuple(sorted(set(map(_positive, _names(text)))))


def _share(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= float(text) <= 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 to 1")
