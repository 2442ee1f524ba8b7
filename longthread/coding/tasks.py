"""Reads the task's state off the agent's own tool calls: its to-do list, and the files that it changes."""

import json
import re
from contextlib import suppress
from typing import Any

from longthread.cli.target import Target
from longthread.language.secrets import masked

_PATCHED = re.compile(r"\*\*\* (?:Add|Update) File: ([^\n\\\"]{1,300})")
_EDITORS = ("Edit", "MultiEdit", "Write", "NotebookEdit")
_MOST_ITEMS, _ITEM_CHARS = 20, 200


class Tasks:
    def __init__(self) -> None:
        self._steps: dict[str, dict[str, Any]] = {}
        self._files: dict[str, None] = {}
        self._seen: set[str] = set()
        self._created = 0
        self._changed: set[str] = set()

    def observe(self, call_id: str, tool: str, arguments: str, *, is_new: bool) -> None:
        """Takes all calls of the session, in order."""
        if call_id in self._seen:
            return
        self._seen.add(call_id)
        with suppress(ValueError, TypeError, LookupError, AttributeError, RecursionError):  # a model wrote them
            if files := self._edited(tool, arguments):
                self._files = {each: None for each in self._files if each not in files} | dict.fromkeys(files)
                self._changed |= {"files"} if is_new else set()
            elif self._planned(tool, arguments) and is_new:
                self._changed.add("steps")

    def store(self, memory: Target, user: str, session_id: str) -> None:
        changes: dict[str, Any] = {}
        if "steps" in self._changed:
            for field, statuses in {"plan": ("pending", "in_progress"), "completed": ("completed",)}.items():
                changes[field] = self._with_status(*statuses)
            changes["next_action"] = next(iter(self._with_status("in_progress") or changes["plan"]), None)
            changes["plan"], changes["completed"] = changes["plan"][:_MOST_ITEMS], changes["completed"][-_MOST_ITEMS:]
        if "files" in self._changed:
            changes["important_files"] = _notes(list(self._files)[-_MOST_ITEMS:])
        if changes:
            memory.state.update(user, session_id, **changes)

    def _with_status(self, *statuses: str) -> list[str]:
        steps = (each for each in self._steps.values() if each.get("status", "pending") in statuses)
        return _notes([each.get("content") or each.get("step") or each.get("subject") for each in steps])

    def _edited(self, tool: str, arguments: str) -> list[str]:
        if tool in _EDITORS:
            given = json.loads(arguments)
            return [str(given.get("file_path") or given["notebook_path"])]
        return _PATCHED.findall(arguments) if "*** Begin Patch" in arguments else []

    def _planned(self, tool: str, arguments: str) -> bool:
        if tool in ("TodoWrite", "update_plan"):
            listed = json.loads(arguments)["todos" if tool == "TodoWrite" else "plan"]
            self._steps = {str(number): dict(step) for number, step in enumerate(listed, 1)}
        elif tool == "TaskCreate":
            self._created += 1  # Claude Code numbers them from 1
            self._steps[str(self._created)] = dict(json.loads(arguments))
        elif tool == "TaskUpdate":
            self._steps[str((change := json.loads(arguments))["taskId"])].update(change)
        else:
            return False
        return True


def _notes(texts: list[Any]) -> list[str]:
    return [
        note
        for text in texts
        if isinstance(text, str) and (note := " ".join(masked(text, credentials=True).split())[:_ITEM_CHARS])
    ]
