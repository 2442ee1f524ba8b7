"""Handles the hooks' events: stores what they bring, and makes the text that they add, all of it in frames."""

import json
import socket
import time
import traceback
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

from filelock import FileLock

from longthread.client import Client
from longthread.coding.capture import Capture
from longthread.coding.events import Event, read_events
from longthread.coding.folder import PING, Folder, log
from longthread.coding.state import HookState, Place
from longthread.errors import LongthreadError
from longthread.facade.target import Target
from longthread.importer.redaction import scanner
from longthread.language.frames import frame
from longthread.language.tokens import token_counter
from longthread.records.base import check_id, storable
from longthread.records.context import Context

_CLOSING = ("Stop", "PostCompact", "SessionEnd")
# A transcript gets this long to catch up with an event, or only the shorter time when a session ends or starts.
_PATIENCE_SECONDS, _GRACE_SECONDS = 5, 0.5


class EventHandler:
    def __init__(self, memory: Target, folder: Folder) -> None:
        check_id(folder.user, "--user")
        self._memory, self._folder = memory, folder
        self._state = HookState(folder.path / "ledger.db")
        self._storing = FileLock(folder.path / "inbox.lock")
        self._logged = deque[str](maxlen=5)
        self._lagging = False

    def warm_up(self) -> None:
        self.catch_up()
        with self._noting([]):
            scanner()
            if not isinstance(self._memory, Client):
                self._memory.prepare()

    def serve(self, line: socket.socket) -> None:
        """Answer one hook, and then store what had to wait."""
        self.answer(line)
        for pause in (0, _GRACE_SECONDS, _PATIENCE_SECONDS):
            if self._lagging:
                time.sleep(pause)
                self.catch_up()

    def answer(self, line: socket.socket) -> None:
        with line, suppress(OSError, ValueError):  # The hook may not have waited.
            event = json.loads(line.makefile("rb").readline())
            name, context = event["hook_event_name"], None
            # A session that was interrupted and then killed has had no closing event, and may be the one to pick up.
            problems = [] if name == "UserPromptSubmit" else self.catch_up(open_turns_too=name == "SessionStart")
            with self._noting(problems):
                context = None if name == PING else self._context_for(name, event["session_id"], event)
            line.sendall(json.dumps({"text": context and text_of(context), "problems": problems}).encode())
            self._state.note_given(event["session_id"], (entry.id for entry in context.entries) if context else ())

    def _context_for(self, name: str, session: str, event: dict[str, Any]) -> Context | None:
        place, source = self._state.place(session, event["project"]), event["source"]
        if name == "PostCompact" or source == "compact":
            self._state.note_compaction(session, event["time"])
        if name == "SessionStart":
            if source != "resume":
                self._state.clear_given(session)
            return at_start(self._memory, self._folder.user, source, place, self._state.given(session))
        if name == "UserPromptSubmit" and (prompt := event.get("prompt", "").strip()):
            return for_prompt(self._memory, self._folder.user, prompt, place, self._state.given(session))
        return None

    def catch_up(self, open_turns_too: bool = False) -> list[str]:
        """Store each turn that has ended. What cannot be stored stays in the inbox."""
        problems: list[str] = []
        with self._noting(problems), self._storing:
            lagging = False
            for events in read_events(self._folder.inbox):
                if open_turns_too or any(each.name in _CLOSING for each in events):
                    with self._noting(problems):
                        lagging |= self._store(events, problems, hurried=open_turns_too)
            self._lagging = lagging
        return problems

    def _store(self, events: list[Event], problems: list[str], *, hurried: bool) -> bool:
        """Return True if some of one session's events still wait for its transcript."""
        waiting: list[Event] = []
        if not self._folder.left_out_mark(events[0].session).exists():
            waiting, faults = Capture(self._memory, self._folder.user, events, self._state).run(last_chance=False)
            age = abs(time.time() - events[-1].file.stat().st_mtime)
            if waiting and (hurried or events[-1].name == "SessionEnd" or age >= _PATIENCE_SECONDS):
                time.sleep(max(_GRACE_SECONDS - age, 0))
                waiting, faults = Capture(self._memory, self._folder.user, events, self._state).run(last_chance=True)
            for fault in faults:
                self._note(fault, problems)
        for event in events[: len(events) - len(waiting)]:
            event.file.unlink()
        return bool(waiting)

    @contextmanager
    def _noting(self, problems: list[str]) -> Iterator[None]:
        try:
            yield
        except (LongthreadError, OSError) as error:
            self._note(str(error), problems)
        except Exception:
            self._note(traceback.format_exc(), problems)

    def _note(self, problem: str, problems: list[str]) -> None:
        problems.append(problem)
        if problem not in self._logged:  # Each retry would log it again.
            self._logged.append(problem)
            with suppress(OSError):
                log(self._folder.data_dir, problem)


# Claude Code takes 10,000 characters, and Codex about 2,500 tokens, which it may reckon as 4 bytes each.
MOST_BYTES, MOST_TOKENS = 9500, 2300
_PROMPT_CHARS = 2000
_TOOLS = (
    "To learn more, use its tools: search_history (by meaning), search_exact (every mention of a name or an error), "
    "get_timeline (sessions by date) and read_around (a session's messages). Keep a rule or a decision with remember."
)


def at_start(memory: Target, user: str, source: str | None, place: Place, given: list[str]) -> Context:
    """Give the standing rules and the project's last sessions, or after a compaction the session's own digest."""
    # The agent has the conversation that it resumes or forks.
    own = place.stored_as if source == "compact" else None
    without = ["summaries"] if source in ("resume", "fork") or (source == "compact" and not own) else []
    options = {"session_id": own, "project": place.project, "without": without, "held": {"entries": given}}
    return _fitted(memory, user, "", briefing=True, **options)


def for_prompt(memory: Target, user: str, prompt: str, place: Place, given: list[str]) -> Context:
    if len(prompt) > 2 * _PROMPT_CHARS:  # People ask before or after what they paste.
        prompt = f"{prompt[:_PROMPT_CHARS]}\n{prompt[-_PROMPT_CHARS:]}"
    since = datetime.fromtimestamp(place.compacted_at, UTC) if place.compacted_at else None
    return _fitted(
        memory,
        user,
        storable(prompt),
        session_id=place.stored_as,
        project=place.project,
        effort="sparing",
        without=["follow_up", "summaries", "state"],
        held={"entries": given, "since": since},
    )


def text_of(context: Context) -> str:
    """Past sessions come with a line on how to learn more of them."""
    more = [frame("memory_tools", _TOOLS)] if context.sections.get("summaries") else []
    return "\n\n".join(message["content"] for message in [*context.messages[:-1], *more])


def _fitted(memory: Target, user: str, prompt: str, **options: Any) -> Context:
    """Return a context whose frames are within both limits."""
    asked = token_counter().messages([{"content": prompt}])
    room = MOST_TOKENS - token_counter().message(frame("memory_tools", _TOOLS))
    while True:
        context = memory.context(user, prompt, budget=asked + room, encoding="o200k_base", **options)
        if (size := len(text_of(context).encode())) <= MOST_BYTES:
            return context
        room = (context.tokens - asked) * (MOST_BYTES - 500) // size
