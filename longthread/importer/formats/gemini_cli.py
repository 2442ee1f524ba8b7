"""Gemini CLI's recorded chats: one object in older versions, and lines that revise each other in newer ones.

`$patch` lines, and the messages that `$set` repeats, trim what the model is shown. They do not change what was said.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice

from longthread.errors import InvalidInputError
from longthread.importer.entries import Entry, Json, entries_of, object_in
from longthread.importer.formats import content
from longthread.importer.formats.content import blocks_of, holds_text, is_call, is_result, keys_of, text_in, typed
from longthread.importer.readers import Conversation, FileImport, Format, ParsedMessage, fingerprint, with_origin
from longthread.importer.redaction import Redactor

_NOTES = (
    "<session_context>",
    "<hook_context>",
    "This is the Gemini CLI. We are setting up",
    "System: Please continue.",
    "Got it. Thanks for the additional context!",
)
_WORKSPACE = re.compile(r"(?:\*\*Workspace Directories:\*\*\n +- |I'm currently working in the directory: )(.+)")
_RECAP = "<state_snapshot>"
_REFERENCED = "--- Content from referenced files ---"


def _claims(value: Json) -> bool:
    return {"sessionId", "projectHash"} <= value.keys()


def _read(entries: Iterator[Entry], file: FileImport) -> Iterator[Conversation]:
    chat = _Chat(file)
    for entry in entries:
        with file.record(entry.line):
            line = object_in(entry)
            if _claims(line) and chat.about.get("sessionId") not in (None, line["sessionId"]):
                yield chat.conversation()
                chat = _Chat(file)
            chat.take(line, entry.line)
    yield chat.conversation()


class _Chat:
    def __init__(self, file: FileImport) -> None:
        self._file = file
        self._messages: dict[str, Entry] = {}
        self._run = 0
        self.about: Json = {}

    def take(self, line: Json, number: int) -> None:
        self._run += "id" not in line
        if "$rewindTo" in line:
            while line["$rewindTo"] in self._messages:
                self._file.abandoned.append(self._messages.popitem()[0])
                self._file.skip("message on an abandoned branch")
        elif "id" in line and not _claims(line):
            self._messages[str(line["id"])] = Entry(line, number, self._run)
        elif "$set" in line or _claims(line):
            fields = line.get("$set", line)
            self.about |= {key: value for key, value in fields.items() if key != "messages"}
            for entry in entries_of(fields.get("messages"), number):
                with self._file.record(entry.line):
                    self._messages.setdefault(str(object_in(entry)["id"]), replace(entry, array=self._run))
        elif "$patch" not in line:
            raise InvalidInputError(f"this line is of an unknown shape (its keys: {keys_of(line)})")

    def conversation(self) -> Conversation:
        self._file.puzzled |= holds_text(self.about)
        own, started = self.about.get("sessionId"), self.about.get("startTime")
        about = {"title": self.about.get("summary"), "directories": [self._directory()], "redactor": Redactor()}
        return self._file.conversation("gemini-cli", own, started, self._drafts(), **about)

    def _directory(self) -> object:
        """A chat names it in its opening note, if it has one. Newer versions also write it beside the chats."""
        for entry in islice(self._messages.values(), 1):
            for part in blocks_of(entry.value.get("content")):
                if (note := text_in(part) or "").startswith(_NOTES) and (found := _WORKSPACE.search(note)):
                    return found[1].strip()
        folders = self._file.source.path.absolute().parents if self._file.source.path else ()
        for chats in (folder for folder in folders[:2] if folder.name == "chats"):
            with suppress(OSError, ValueError):
                return chats.with_name(".project_root").read_text(encoding="utf-8").strip()
        return None

    def _drafts(self) -> Iterator[ParsedMessage]:
        file, run_of_recap = self._file, None
        seen: set[str] = set()
        for own, entry in self._messages.items():
            with file.record(entry.line):
                time = file.times.parse(entry.value.get("timestamp"), entry.line)
                for draft in with_origin(self._from_message(entry.value), entry.line, own, time):
                    # A result is recorded with its call, and again as the user's next turn.
                    # After a recap, the turns that it spared are recorded again under new ids, in one run.
                    if call_id := draft.body.get("tool_call_id"):
                        draft.id = f"{call_id}.result"
                    if (key := call_id or fingerprint(draft.body)) in seen and (call_id or entry.array == run_of_recap):
                        file.skip("repeated line", not call_id)
                        continue
                    seen.add(key)
                    run_of_recap = entry.array if draft.body.get("name") == "summary" else run_of_recap
                    draft.earlier_states = partial(_before_its_calls, draft)
                    yield draft

    def _from_message(self, message: Json) -> list[ParsedMessage]:
        file, kind = self._file, message["type"]
        if kind in ("info", "warning", "error"):
            file.skip("note written by the agent's program")
            return []
        role = content.role_of(kind)
        if message.keys().isdisjoint(("content", "toolCalls")):
            raise InvalidInputError(f'this message has no "content" (its keys: {keys_of(message)})')
        parts = [typed(part) for part in blocks_of(message.get("displayContent") or message.get("content"))]
        texts = [(text_in(part) or "").strip() for part in parts]
        if role == "user" and texts and (texts[0].startswith(_RECAP) or texts[0].endswith("</state_snapshot>")):
            return [content.recap_message(content.flatten(parts, file))]
        if _REFERENCED in texts:
            parts = parts[: texts.index(_REFERENCED)]
        parts = [part for part, text in zip(parts, texts, strict=False) if not text.startswith(_NOTES)]
        if calls := message.get("toolCalls"):
            parts = [part for part in parts if not is_call(part)]
            parts += [{**call, "type": "tool_use"} for call in calls]
            parts += [result for call in calls for result in _result_of(call)]
        file.leave_out("reasoning", bool(message.get("thoughts")))
        delegated = self.about.get("kind") == "subagent"
        return content.of_agent(content.split_blocks(role, parts, file), file, delegated=delegated)


def _result_of(call: Json) -> list[Json]:
    """The `result` may hold those of the turn's other calls too."""
    parts = [typed(part) for part in blocks_of(call.get("result"))]
    if answers := [part for part in parts if is_result(part)]:
        own = next((part for part in answers if part.get("tool_use_id") == call.get("id")), answers[0])
        return [{**own, "tool_use_id": call.get("id")}]
    return content.call_with_result(call.get("id"), call.get("name"), None, parts or None)[1:]


def _before_its_calls(draft: ParsedMessage) -> Iterator[tuple[ParsedMessage, ParsedMessage]]:
    """A reply is recorded first with its text alone, and may have been imported so."""
    if draft.body.get("tool_calls") and draft.body["content"]:
        said = content.text_message("assistant", draft.body["content"])
        called = content.call_message(draft.body["tool_calls"])
        with_origin([said, called], draft.line, draft.id, draft.time)
        yield said, called


FORMAT = Format("gemini cli", _claims, _read, may_be_silent=True)
