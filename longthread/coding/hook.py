"""What a hook's own process does. The user waits for it, so it imports little and has a deadline."""

import json
import os
import socket
import sys
import time
from contextlib import chdir
from pathlib import Path
from typing import Any

from longthread.coding.events import masks_secrets, write_event
from longthread.coding.folder import Folder, log_file, socket_name
from longthread.errors import InvalidInputError, UnavailableError
from longthread.importer.projects import project_of
from longthread.importer.redaction import redacted, reports_in

WAIT_SECONDS = {
    "SessionStart": 10, "UserPromptSubmit": 4, "PostToolUse": 0, "Stop": 5, "PostCompact": 5, "SessionEnd": 0.5,
}  # fmt: skip
"""The events that are used, and how long each waits for the daemon."""
COLD_FACTOR = 4
"""The hook that starts the daemon waits this many times as long, unless the agent allows it only a second."""
_MOST_BYTES = 64_000_000


def run_hook(folder: Folder) -> None:
    """Put the event on standard input into the inbox, and print the text that the daemon has for the agent."""
    folder.check()
    folder.make()
    if not (event := _event(folder)):
        return
    write_event(folder.inbox, event, f"{time.time_ns()}-{os.getpid()}")
    if not (seconds := WAIT_SECONDS[name := event["hook_event_name"]]):
        return
    request = {field: event.get(field) for field in ("hook_event_name", "session_id", "project", "time", "source")}
    if isinstance(prompt := event.get("prompt"), str):
        request["prompt"] = redacted(prompt, mask_secrets=masks_secrets(), typed=True, quick=True)
    answer = ask(request, folder, seconds)
    for problem in answer.get("problems", ()):
        print(f"longthread: {problem}", file=sys.stderr)
    if text := answer.get("text"):
        print(json.dumps({"hookSpecificOutput": {"hookEventName": name, "additionalContext": text}}), flush=True)


def _event(folder: Folder) -> dict[str, Any] | None:
    """Read the event and add its project. Return None if it is to be passed over."""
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
    if event["hook_event_name"] not in WAIT_SECONDS or event.get("agent_id"):  # A subagent reports by a tool.
        return None
    project, is_left_out = project_of(Path(event["cwd"]))
    # A session stays left out when it moves on to another folder, since its transcript holds all of it.
    mark = folder.left_out_mark(event["session_id"])
    if is_left_out:
        mark.touch()
    if mark.exists():
        return None
    if isinstance(event.get("prompt"), str):  # Another agent's words come as a prompt too. The transcript has them.
        event["prompt"] = reports_in(event["prompt"])[1]
    path = event.get("transcript_path")
    transcript = str(Path(path).expanduser().absolute()) if path and isinstance(path, str) else None
    return {**event, "project": project, "transcript_path": transcript, "time": time.time()}


def ask(event: dict[str, Any], folder: Folder, seconds: float) -> dict[str, Any]:
    """Return the answer of the daemon. An event that gets none is in the inbox, so it is stored all the same."""
    started, urgent = time.monotonic(), seconds < 1
    try:
        if (line := _connect(folder)) is None:
            seconds *= 1 if urgent else COLD_FACTOR
            line = _start_daemon(folder, started + seconds)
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
        raise UnavailableError(f"The daemon gave no answer: see {log_file(folder.data_dir)}.")
    return dict(json.loads(answer))


def _connect(folder: Folder) -> socket.socket | None:
    line = socket.socket(socket.AF_UNIX)
    line.settimeout(0.2)
    try:
        with chdir(folder.path):  # A socket's address has room for about 100 bytes.
            line.connect(socket_name())
    except (FileNotFoundError, ConnectionRefusedError):
        line.close()
        return None
    return line


def _start_daemon(folder: Folder, deadline: float) -> socket.socket:
    import subprocess

    where = json.dumps([socket_name(), str(folder.data_dir), folder.user, folder.url, folder.tenant])
    with log_file(folder.data_dir).open("a") as output:
        # -P keeps the working directory out of the module path.
        command = [sys.executable, "-P", "-m", "longthread.coding.daemon", where]
        child = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        )
    while (line := _connect(folder)) is None:
        if child.poll():
            raise UnavailableError(f"The daemon could not start: see {log_file(folder.data_dir)}.")
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.02)
    return line
