"""Reads the task's state off the agent's own tool calls: its to-do list, and the files that it changes.

Text comes only from new calls and from the store, so what the user has erased is not derived again.
"""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from longthread.coding.events import Body, masks_secrets
from longthread.coding.state import Memory
from longthread.errors import NotFoundError
from longthread.importer.redaction import redacted

_PATCHED = re.compile(r"\*\*\* (?:Add|Update) File: ([^\n\\\"]{1,300})")
_EDITORS = ("Edit", "MultiEdit", "Write", "NotebookEdit")
_MOST_ITEMS, _ITEM_CHARS = 20, 200


class Tasks:
    def __init__(self, created: dict[str, list[str]]) -> None:
        """`created` is `Progress.tasks`, which is kept up to date. Claude Code numbers those tasks from 1."""
        self._created, self._created_changed = created, False
        self._listed: list[tuple[object, object]] | None = None
        self._files: list[str] = []

    def observe(self, message_id: str, body: Body, *, is_new: bool) -> None:
        """Take the session's messages in order. The last few may come again."""
        for call in body.get("tool_calls") or ():
            tool, arguments = call["function"]["name"], call["function"]["arguments"]
            with suppress(ValueError, TypeError, LookupError, AttributeError, RecursionError):  # A model wrote them.
                if tool == "TaskCreate":
                    self._created.setdefault(call["id"], [message_id, call["id"], "pending"])
                elif tool == "TaskUpdate":
                    task = list(self._created.values())[int((change := json.loads(arguments))["taskId"]) - 1]
                    task[:2] = [message_id, call["id"]] if "subject" in change else task[:2]
                    task[2] = str(change.get("status", task[2]))[:20]
                elif is_new and tool in ("TodoWrite", "update_plan"):
                    steps = json.loads(arguments)["todos" if tool == "TodoWrite" else "plan"]
                    self._listed = [(it.get("content") or it.get("step"), it.get("status", "pending")) for it in steps]
                elif is_new and tool in _EDITORS:
                    self._files.append((given := json.loads(arguments)).get("file_path") or given["notebook_path"])
                elif is_new:
                    self._files += _PATCHED.findall(arguments)
                self._created_changed |= is_new and tool in ("TaskCreate", "TaskUpdate")

    def store(self, memory: Memory, user: str, session_id: str) -> None:
        changes: dict[str, Any] = {}
        steps = self._listed
        if self._created_changed:
            steps = [(_subject(memory, user, session_id, *ids), status) for *ids, status in self._created.values()]
        if steps is not None:
            plan = _notes(text for text, status in steps if status in ("pending", "in_progress"))
            started = _notes(text for text, status in steps if status == "in_progress")
            changes = {"plan": plan[:_MOST_ITEMS], "next_action": next(iter(started or plan), None)}
            changes["completed"] = _notes(text for text, status in steps if status == "completed")[-_MOST_ITEMS:]
        if self._files:
            files = [*memory.state.get(user, session_id).important_files, *_notes(self._files)]
            changes["important_files"] = list(dict.fromkeys(reversed(files)))[:_MOST_ITEMS][::-1]
        if changes:
            memory.state.update(user, session_id, **changes)


def _subject(memory: Memory, user: str, session_id: str, message_id: str, call_id: str) -> object:
    with suppress(NotFoundError, ValueError, LookupError, TypeError):
        calls = {call["id"]: call for call in memory.message(user, session_id, message_id).tool_calls or ()}
        return json.loads(calls[call_id]["function"]["arguments"])["subject"]
    return None


def _notes(texts: Iterable[object]) -> list[str]:
    kept = (redacted(text, mask_secrets=masks_secrets()) for text in texts if isinstance(text, str))
    return [note for text in kept if (note := " ".join(text.split())[:_ITEM_CHARS])]
