"""What the resident does for each event."""

import json
import socket
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from filelock import FileLock

from longthread.cli.target import Target
from longthread.client import Client
from longthread.coding.briefing import Briefer, Briefing
from longthread.coding.capture import capture
from longthread.coding.events import Event, Inbox
from longthread.coding.folder import Folder, log
from longthread.coding.ledger import Ledger
from longthread.errors import InvalidInputError, LongthreadError
from longthread.records.base import check_id


@contextmanager
def open_keeper(folder: Folder) -> Iterator["Keeper"]:
    check_id(folder.user, "--user")
    if folder.url and folder.tenant is not None:
        raise InvalidInputError("--tenant cannot go with --url: there, the key in LONGTHREAD_API_KEY names the tenant")
    if folder.url:
        with Client(folder.url, timeout=30, retries=0) as client:  # the inbox is the way to try again
            yield Keeper(client, folder)
    else:
        from longthread.facade.longthread import Longthread

        with Longthread(folder.data_dir) as memory:
            yield Keeper(memory if folder.tenant is None else memory.for_tenant(folder.tenant), folder)


class Keeper:
    def __init__(self, memory: Target, folder: Folder) -> None:
        self._memory = memory
        self._folder = folder
        self._inbox = Inbox(folder.inbox)
        self._ledger = Ledger(folder.path / "ledger.db")
        self._briefer = Briefer(memory, folder.user, self._ledger)
        self._storing = FileLock(folder.path / "inbox.lock")
        self._logged: list[str] = []

    def warm_up(self) -> None:
        self.catch_up()
        with self._noting([]):
            if not isinstance(self._memory, Client):
                self._memory.prepare()

    def answer(self, line: socket.socket) -> None:
        event = {}
        with line, suppress(OSError, ValueError):  # the hook did not wait
            briefing, problems = self.handle(event := json.loads(line.makefile("rb").readline()))
            line.sendall(json.dumps({"text": briefing.text, "problems": problems}).encode())
            self._ledger.note_given(event["session_id"], briefing.keys)
        if event.get("hook_event_name") in (None, "UserPromptSubmit"):
            self.catch_up()

    def handle(self, event: dict[str, Any]) -> tuple[Briefing, list[str]]:
        """The text to add, and what went wrong."""
        name, briefing = event["hook_event_name"], Briefing()
        # A session that was interrupted and then killed has had no closing event, and may be the one to pick up.
        problems = [] if name in ("UserPromptSubmit", "PostToolUse") else self.catch_up(name == "SessionStart")
        with self._noting(problems):
            if name == "PostToolUse":
                with self._storing:
                    self._inbox.mask_new()
            elif name == "PostCompact":
                self._ledger.note_compaction(event["session_id"], event["time"])
            elif name == "SessionStart":
                briefing = self._briefer.at_start(event)
            elif name == "UserPromptSubmit":
                briefing = self._briefer.for_prompt(event)
        return briefing, problems

    def catch_up(self, open_turns_too: bool = False) -> list[str]:
        """Store each turn that has ended. What cannot be stored stays in the inbox."""
        problems: list[str] = []
        with self._noting(problems), self._storing:
            for events in self._inbox.by_session():
                if open_turns_too or any(each.closes for each in events):
                    with self._noting(problems):
                        self._store(events, problems)
        return problems

    def _store(self, events: list[Event], problems: list[str]) -> None:
        if not self._folder.left_out_mark(events[0].session).exists():
            for fault in capture(self._memory, self._folder.user, events, self._ledger):
                self._note(fault, problems)
        self._inbox.remove(events)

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
        if problem not in self._logged:  # each retry would log it again
            self._logged = [*self._logged[-4:], problem]
            with suppress(OSError):
                log(self._folder.data_dir, problem)
