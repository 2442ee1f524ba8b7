"""Checks a set-up of the hooks, and names the remedy for each fault."""

import shutil
import subprocess
import time
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from longthread.coding.folder import PING, Folder, log_file
from longthread.coding.hook import WAIT_SECONDS, ask
from longthread.coding.setup import AGENTS, installed
from longthread.coding.state import Memory
from longthread.errors import LongthreadError
from longthread.models.int8_embedder import is_prepared
from longthread.records.base import every_item
from longthread.settings import DEFAULT_MODEL, load_settings

_RECENT_SECONDS = 3600


class Check(NamedTuple):
    found: str
    remedy: str | None = None
    """It is None if all is well."""


def check_hooks() -> Iterator[Check]:
    found = {agent: commands for agent in AGENTS if (commands := installed(agent))}
    if not found:
        yield Check("No agent has the hooks.", "Run `longthread setup claude-code` or `longthread setup codex`.")
    for agent, commands in found.items():
        remedy, missing = f"Run `longthread setup {agent}` again.", WAIT_SECONDS.keys() - commands.keys()
        yield (
            Check(f"{agent} lacks the hooks {', '.join(sorted(missing))}.", remedy)
            if missing
            else Check(f"{agent} has the hooks.")
        )
        words = next(iter(commands.values()))
        program = [*words[: words.index("hook")], "--version"]
        runs = shutil.which(words[0]) and not subprocess.run(program, capture_output=True, check=False).returncode
        yield (
            Check(f"They run with {words[0]}.") if runs else Check(f"{words[0]} is gone, or lacks Longthread.", remedy)
        )


def check_daemon(folder: Folder) -> Iterator[Check]:
    """A daemon that has ended, as an idle one does, is started."""
    settings = load_settings()
    if not (folder.url or settings.embedding_base_url) and settings.embedding_model == DEFAULT_MODEL:
        prepared = is_prepared(settings.cache_dir)
        yield (
            Check("The model is prepared.")
            if prepared
            else Check("The model is not prepared.", "Run `longthread fetch`.")
        )
    try:
        folder.make()
        problems = ask({"hook_event_name": PING, "session_id": ""}, folder, WAIT_SECONDS["SessionStart"])["problems"]
        yield Check("The daemon answers.")
    except (LongthreadError, OSError) as error:
        problems = [str(error)]
    for problem in problems:
        yield Check(problem, "Mend that cause. The turns that wait in the inbox are then stored.")


def check_store(folder: Folder, memory: Memory) -> Iterator[Check]:
    sessions = [each for each in every_item(partial(memory.sessions.list, folder.user)) if each.project]
    if latest := max(sessions, key=lambda each: each.last_message_at or each.created_at, default=None):
        when = (latest.last_message_at or latest.created_at).astimezone()
        yield Check(f"The last turn was stored on {when:%Y-%m-%d at %H:%M}, in {latest.project}.")
    else:
        yield Check("No turn has been stored.", "Start a new session. In Codex, first trust the hooks with /hooks.")
    if failed := memory.status(folder.user).errors:
        yield Check(f"Indexing failed: {failed[0]}", f"Run `longthread status --user {folder.user} --wait`.")


def check_log(folder: Folder) -> Iterator[Check]:
    """An old error is shown, but is no fault."""
    file = log_file(folder.data_dir)
    if lines := file.read_text(errors="replace").strip().splitlines() if file.exists() else []:
        is_recent = time.time() - file.stat().st_mtime < _RECENT_SECONDS
        yield Check(f"The log's last error: {lines[-1]}", f"Mend that cause. {file} has more." if is_recent else None)
    else:
        yield Check("The log has no error.")
