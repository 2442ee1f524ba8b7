"""Reads off a coding agent's tool calls which files it has changed, and how its to-do list stands."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import pyjson5

from longthread.records.messages import call_arguments, calls_of, text_of

TO_DO_WORDS = ("TodoWrite", "todowrite", "update_plan", "TaskCreate", "TaskUpdate", "Task #")
"""A call or a result that bears on the to-do list has one of these."""

_EDITOR = re.compile(
    r"(?:multi|notebook)?_?(?:edit|write|replace)(?:_?(?:to_)?file)?|(?:search|str)_replace", re.IGNORECASE
)
_PATH_FIELDS = ("file_path", "notebook_path", "filePath", "path", "target_file")
_PATCHED = re.compile(r"\*\*\* (?:Add|Update|Delete) File: ([^\n\\\"`]{1,300})")
_FAILED = re.compile(r"\s*(?:<tool_use_error>|Error\b|The user doesn't want|apply_patch verification failed)")
_NUMBERED = re.compile(r"Task #(\w+) created")
_SCRIPTED_PLAN = re.compile(r"\bupdate_plan\(\s*(?=\{)")
_FAULTS = (ValueError, TypeError, LookupError, AttributeError, RecursionError, pyjson5.Json5Exception)

Body = Mapping[str, Any]


def changed_files(bodies: Iterable[Body]) -> list[str]:
    """Return each file once, with the latest edited last. An edit that failed or was refused does not count."""
    edits: dict[str, list[str]] = {}
    for body in bodies:
        if body["role"] == "tool" and _FAILED.match(text_of(body)):
            edits.pop(body.get("tool_call_id") or "", None)
        for call_id, tool, arguments in _calls(body):
            edits[call_id] = _PATCHED.findall(arguments)
            with suppress(*_FAULTS):  # A model wrote the arguments.
                if _EDITOR.fullmatch(tool):
                    edits[call_id] = [path for path in map(json.loads(arguments).get, _PATH_FIELDS) if path][:1]
    paths = [path for each in edits.values() for path in each if isinstance(path, str)]
    return list(dict.fromkeys(reversed(paths)))[::-1]


def to_do_list(bodies: Iterable[Body]) -> list[tuple[str, str]]:
    """Return the text and the status of each item. Claude Code numbers the tasks that it creates, from 1 as a rule."""
    items: list[dict[str, Any]] = []
    created: dict[str, dict[str, Any]] = {}
    numbered: dict[str, dict[str, Any]] = {}
    for body in bodies:
        if body.get("tool_call_id") in created and (number := _NUMBERED.match(text_of(body))):
            task = created[body["tool_call_id"]]
            numbered = {key: each for key, each in numbered.items() if each is not task} | {number[1]: task}
        for call_id, tool, arguments in _calls(body):
            with suppress(*_FAULTS):
                if tool == "TaskCreate":
                    created[call_id] = dict(json.loads(arguments))
                    numbered.setdefault(str(len(created)), created[call_id])
                    items = list(created.values())
                elif tool == "TaskUpdate":
                    numbered[str(json.loads(arguments)["taskId"])] |= json.loads(arguments)
                elif tool in TO_DO_WORDS:
                    items = list(map(dict, json.loads(arguments)["plan" if tool == "update_plan" else "todos"]))
                elif scripted := [*_SCRIPTED_PLAN.finditer(arguments)]:  # Codex calls its tools from JavaScript.
                    items = list(map(dict, pyjson5.decode(arguments[scripted[-1].end() :], some=True)["plan"]))
    named = ((each.get("subject") or each.get("content") or each.get("step"), each) for each in items)
    return [(text, str(each.get("status", "pending"))) for text, each in named if isinstance(text, str)]


def _calls(body: Body) -> Iterator[tuple[str, str, str]]:
    return ((call_id or "", str(target.get("name")), call_arguments(target)) for call_id, target in calls_of(body))
