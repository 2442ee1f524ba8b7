"""`longthread hook`. The user waits for it, so it imports little, has a deadline, and always exits with 0."""

import argparse
import io
import json
import os
import socket
import sys
import time
from contextlib import chdir, redirect_stderr, suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from longthread.cli.arguments import build_parser
from longthread.coding import project
from longthread.coding.folder import Folder, data_folder, log, log_file, socket_name, write_whole
from longthread.errors import InvalidInputError, LongthreadError, UnavailableError

WAIT_SECONDS = {
    "SessionStart": 10, "UserPromptSubmit": 4, "PostToolUse": 0, "Stop": 5, "PostCompact": 5, "SessionEnd": 0.5,
}  # fmt: skip
"""The events that are used, and how long each waits for the resident."""
COLD_FACTOR = 4
"""The hook that starts the resident waits this many times as long, unless the agent allows it only a second."""
_MOST_BYTES = 64_000_000


def main(words: list[str]) -> int:
    """On a bad argument argparse exits with 2, upon which a coding agent would reject its user's prompt."""
    try:
        with redirect_stderr(io.StringIO()) as complaint:
            args = build_parser().parse_args(words)
    except SystemExit as stop:
        if stop.code:
            _report(complaint.getvalue().splitlines()[-1].partition("error: ")[2], _data_dir_among(words))
        return 0
    return run(args)


def run(args: argparse.Namespace) -> int:
    try:
        folder = Folder(data_folder(args.data_dir), args.user, args.url, args.tenant)
        folder.make()
        if event := _event(folder):
            _handle(event, folder)
    except Exception as error:
        _report(str(error) if isinstance(error, LongthreadError | OSError) else repr(error), args.data_dir)
    return 0


def _data_dir_among(words: list[str]) -> str | None:
    return next((value for flag, value in pairwise(words) if flag == "--data-dir"), None)


def _report(cause: str, data_dir: str | None) -> None:
    with suppress(Exception):
        print(f"longthread: {cause}", file=sys.stderr)
    with suppress(Exception):
        log(data_folder(data_dir), cause)


def _event(folder: Folder) -> dict[str, Any] | None:
    """With its project. None if it is to be passed over."""
    if sys.stdin is None or sys.stdin.isatty():
        raise InvalidInputError("A hook reads its event from standard input. `longthread setup` installs the hooks.")
    if len(sent := sys.stdin.buffer.read(_MOST_BYTES + 1)) > _MOST_BYTES:
        raise InvalidInputError(f"The event has more than {_MOST_BYTES:,} bytes.")
    try:
        event = json.loads(sent.decode("utf-8-sig", "replace"))
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(f"The event is not JSON: {error}") from None
    for field in ("hook_event_name", "session_id", "cwd"):
        if not isinstance(event, dict) or not isinstance(event.get(field), str) or not event[field]:
            raise InvalidInputError(f'The event must be a JSON object with text as its "{field}".')
    if event["hook_event_name"] not in WAIT_SECONDS or event.get("agent_id"):  # a subagent's report is a tool result
        return None
    cwd = Path(event["cwd"]).resolve()
    root = project.root_of(cwd)
    # A session stays left out when it moves on to another folder, since its transcript holds all of it.
    mark = folder.left_out_mark(event["session_id"])
    if project.is_left_out(cwd, root):
        mark.touch()
    if mark.exists():
        return None
    path = event.get("transcript_path")
    transcript = str(Path(path).expanduser().absolute()) if path and isinstance(path, str) else None
    return {**event, "project": project.name_of(root), "transcript_path": transcript, "time": time.time()}


def _handle(event: dict[str, Any], folder: Folder) -> None:
    name = event["hook_event_name"]
    write_whole(folder.inbox / f"{time.time_ns()}-{os.getpid()}.new", event)
    answer = _ask(event | {"tool_input": None, "tool_response": None}, folder, WAIT_SECONDS[name])
    for problem in answer.get("problems", ()):
        print(f"longthread: {problem}", file=sys.stderr)
    if answer.get("text"):
        print(json.dumps({"hookSpecificOutput": {"hookEventName": name, "additionalContext": answer["text"]}}))
        sys.stdout.flush()


def _ask(event: dict[str, Any], folder: Folder, seconds: float) -> dict[str, Any]:
    """Empty if the event does not wait that long. It is in the inbox, so it is stored all the same."""
    started, urgent = time.monotonic(), seconds < 1
    try:
        if (line := _connect(folder)) is None:
            seconds *= 1 if urgent else COLD_FACTOR
            line = _start_resident(folder, started + seconds)
        with line:
            line.settimeout(max(started + seconds - time.monotonic(), 0.001))
            line.sendall(json.dumps(event).encode() + b"\n")
            answer = line.makefile("rb").read()
    except ConnectionError:
        answer = b""
    except TimeoutError:
        if urgent:
            return {}
        raise UnavailableError(f"No answer within {seconds} seconds. The event will be stored later.") from None
    if not answer:
        raise UnavailableError(f"The resident process gave no answer: see {log_file(folder.data_dir)}.")
    return dict(json.loads(answer))


def _connect(folder: Folder) -> socket.socket | None:
    line = socket.socket(socket.AF_UNIX)
    line.settimeout(0.2)
    try:
        with chdir(folder.path):  # a socket's address has room for about 100 bytes
            line.connect(socket_name())
    except (FileNotFoundError, ConnectionRefusedError):
        line.close()
        return None
    return line


def _start_resident(folder: Folder, deadline: float) -> socket.socket:
    import subprocess

    where = json.dumps([socket_name(), str(folder.data_dir), folder.user, folder.url, folder.tenant])
    with log_file(folder.data_dir).open("a") as output:
        # -P keeps the working directory out of the module path.
        command = [sys.executable, "-P", "-m", "longthread.coding.resident", where]
        child = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        )
    while (line := _connect(folder)) is None:
        if child.poll():
            raise UnavailableError(f"The resident process could not start: see {log_file(folder.data_dir)}.")
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.02)
    return line
