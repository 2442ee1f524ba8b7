"""Checks a set-up of the hooks, and names the remedy for each fault."""

import shutil
import subprocess
import time
from collections.abc import Iterator
from typing import NamedTuple

from longthread.coding.folder import PING, Folder, log_file
from longthread.coding.hook import WAIT_SECONDS, ask
from longthread.coding.setup import AGENTS, installed, transcripts
from longthread.errors import LongthreadError
from longthread.facade.target import Target
from longthread.models.int8_embedder import is_prepared
from longthread.settings import DEFAULT_MODEL, load_settings

_RECENT_SECONDS, _DAY = 3600, 86_400


class Check(NamedTuple):
    found: str
    remedy: str | None = None
    """It is None if all is well."""


def check_hooks() -> Iterator[Check]:
    found = {agent: commands for agent in AGENTS if (commands := installed(agent))}
    if not found:
        yield Check("No agent has the hooks.", "Run `longthread setup claude-code` or `longthread setup codex`.")
    for agent, commands in found.items():
        remedy, words = f"Run `longthread setup {agent}` again.", next(iter(commands.values()))
        missing = ", ".join(sorted(WAIT_SECONDS.keys() - commands.keys()))
        yield Check(f"{agent} lacks the hooks {missing}.", remedy) if missing else Check(f"{agent} has the hooks.")
        program = [*words[: words.index("hook")], "--version"]
        runs = shutil.which(words[0]) and not subprocess.run(program, capture_output=True, check=False).returncode
        yield Check(f"They run with {words[0]}.") if runs else Check(f"{words[0]} is gone or broken.", remedy)


def check_daemon(folder: Folder) -> Iterator[Check]:
    """A daemon that has ended, as an idle one does, is started."""
    settings = load_settings()
    if not (folder.url or settings.embedding_base_url) and settings.embedding_model == DEFAULT_MODEL:
        remedy = None if is_prepared(settings.cache_dir) else "Run `longthread fetch`."
        yield Check(f"The model is {'not ' if remedy else ''}prepared.", remedy)
    try:
        folder.make()
        problems = ask({"hook_event_name": PING, "session_id": ""}, folder, WAIT_SECONDS["SessionStart"])["problems"]
        yield Check("The daemon answers.")
    except (LongthreadError, OSError) as error:
        problems = [str(error)]
    for problem in problems:
        yield Check(problem, "Mend that cause. The turns that wait in the inbox are then stored.")


def check_store(folder: Folder, memory: Target) -> Iterator[Check]:
    """The agents' own transcripts tell whether there has been a later turn."""
    projects = [each for each in memory.sessions.projects(folder.user) if each.last_message_at]
    remedy = "Start a new session. In Codex, first trust the hooks with /hooks."
    if projects and (when := projects[0].last_message_at):
        written = (each.stat().st_mtime for agent in AGENTS if installed(agent) for each in transcripts(agent))
        yield Check(f"The last turn was stored on {when.astimezone():%Y-%m-%d at %H:%M}, in {projects[0].id}.")
        if max(written, default=0) > when.timestamp() + _DAY:
            yield Check("An agent has worked since.", f"That is right if its project is left out. If not: {remedy}")
    else:
        yield Check("No turn has been stored.", remedy)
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
