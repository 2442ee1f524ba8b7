"""Parses the command line, runs the command, and turns an error into one line."""

import argparse
import io
import logging
import os
import sys
from collections.abc import Sequence
from typing import Protocol

from longthread.cli import context, demo, evaluate, fetch, ingest, keys, listings, mcp, operations, search, serve
from longthread.cli.terminal import printable
from longthread.errors import LongthreadError


class Command(Protocol):
    """A module, or a class of static methods."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None: ...

    def run(self, args: argparse.Namespace) -> int: ...


_COMMANDS: dict[str, tuple[Command, str]] = {
    "demo": (demo, "run the main job on a bundled history, in a temporary folder"),
    "serve": (serve, "serve the HTTP API"),
    "ingest": (ingest, "import chat files"),
    "context": (context, "build the context for an input"),
    "search": (search, "search a user's history"),
    "sessions": (listings.Sessions, "list a user's sessions"),
    "messages": (listings.Messages, "list a session's messages"),
    "status": (listings.Status, "show how far a user's background work has come"),
    "eval": (evaluate, "measure evidence recall on labelled data, or on your own history"),
    "mcp": (mcp, "serve MCP over standard input and output"),
    "fetch": (fetch, "fetch and prepare the models ahead of time"),
    "keys": (keys, "create, list and revoke API keys"),
    **operations.COMMANDS,
}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="longthread", description="A self-hosted memory server for LLM agents.")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, (command, summary) in _COMMANDS.items():
        subparser = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        command.add_arguments(subparser)
        subparser.set_defaults(run=command.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a pipe gets UTF-8, whatever the locale
            stream.reconfigure(encoding=stream.encoding if stream.isatty() else "utf-8", errors="backslashreplace")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("longthread").setLevel(logging.INFO)
    try:
        status: int = args.run(args)
        sys.stdout.flush()
    except LongthreadError as error:
        print(f"longthread: {printable(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return status
