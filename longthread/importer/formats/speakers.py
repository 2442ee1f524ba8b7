"""Finds the speakers that a file names, and decides which of them is the user."""

import re
from collections.abc import Collection
from itertools import islice

from longthread.importer.readers import FileImport, ParsedMessage

_USUAL_NAMES = re.compile(r"(user|human|admin|用户)([ _-]?proxy)?([ _-]?agent)?|.*user[ _-]?proxy.*")
_PROXY_OUTPUT = re.compile(r"exitcode: -?\d+ \(execution ")
_BEFORE = r"""(?:^[\W_]{0,8}|"(?:role|sender|author|from|speaker|type)": ?"|\d[\]) -]{1,3})"""
_AFTER = r"""(?: said)?[*_\]]{0,3}(?:[ \t]*[:：]|"| \([^()\n]{1,60}\)|[*_ \t\r]*$)"""
_PERSON, _MODEL = (
    re.compile(f"{_BEFORE}(?:{names}){_AFTER}", re.I | re.M)
    for names in (
        "user|human|you|me|prompt|用户|我",
        r'assistant|ai|bot|model(?=")|response|(?:chat)?gpt[\w.-]{0,12}|claude|gemini|copilot|cursor|deepseek|助手',
    )
)
# A messenger's export: each line has a date, a time and a name.
_DATED_LINE = re.compile(r"^\W{0,2}\d{1,4}[./-]\d\d?[./-]\d{1,4},? \d\d?:\d\d[^\n]{0,12}(?:\]| -) [^:\n]{1,40}: ", re.M)


def looks_like_chat(text: str) -> bool:
    """A chat that no reader takes must be refused, and not mistaken for notes or a table."""
    return bool(_PERSON.search(text) and _MODEL.search(text)) or bool(_DATED_LINE.match(text))


def is_human(name: str, file: FileImport) -> bool:
    name = name.strip().casefold()[:200]
    return name in file.humans if file.humans else bool(_USUAL_NAMES.fullmatch(name))


def listed(names: Collection[str]) -> str:
    more = f" and {len(names) - 20} more" if len(names) > 20 else ""
    return ", ".join(repr(name[:40]) for name in islice(names, 20)) + more


class RolesByName:
    """Sets the roles of one conversation by its speakers' names.

    AutoGen 0.2 calls `assistant` whatever the owner of the history sent, even if that is the human's proxy.
    """

    def __init__(self, file: FileImport) -> None:
        self._file = file
        self.relative = False
        self._opened = False
        self._opener: str | None = None

    def assign(self, draft: ParsedMessage) -> None:
        body = draft.body
        name, calls = body.get("name"), body.get("tool_calls") or body.get("function_call")
        if body["role"] not in ("user", "assistant"):
            return
        if not self._opened:
            self._opened = True
            if name and not calls and not self._file.humans:
                self._open(name, body["role"])
        if name and not calls and (self.relative or self._file.humans):
            body["role"] = "user" if name == self._opener or is_human(name, self._file) else "assistant"
            draft.machine_written |= body["role"] == "user" and bool(_PROXY_OUTPUT.match(str(body["content"])))

    def _open(self, name: str, role: str) -> None:
        if is_human(name, self._file):
            self.relative |= role == "assistant" or "proxy" in name.casefold()
        elif self.relative:
            self._opener = name
            self._file.notice(f"took {name[:40]!r}, who speaks first, for the user; if not, pass --human NAME")
        elif role == "assistant" and name.casefold() != "assistant":
            self._file.notice(f"{name[:40]!r} speaks first, as the assistant; if that is you, pass --human NAME")
