"""ShareGPT dumps, and the training sets that took over their shape."""

import html
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from longthread.errors import InvalidInputError
from longthread.importer.entries import Entry, Json
from longthread.importer.formats import content, lists, openai
from longthread.importer.readers import Conversation, FileImport, Format, ParsedMessage

_PAGE_MARKUP = re.compile(r'\s*+(?:<div class="[^"<>]{0,200}(?:markdown|prose)|<div><p>)')
_PAGE_COUNTER = re.compile(r"\A\d{1,3} / \d{1,3}(?=[^\s\d.,=+*/)-])")
_CODE_HEADER = re.compile(
    r"(?:<span[^<>]{0,200}>([\w+#-]{0,30})</span>)?<button\b(?:(?!</?button).){0,2000}</button>", re.S
)
_TAG = re.compile(r"<(/?)([a-zA-Z][a-zA-Z0-9]*+)[^<>]*+>")
_BREAKS = {"p": "\n\n", "br": "\n", "tr": "\n", "td": " ", "th": " ", "ul": "\n", "ol": "\n"}
_BREAKS |= {f"h{level}": "\n\n" for level in range(1, 7)}


def _is_turn(item: Json) -> bool:
    return "from" in item and "value" in item


def _claims(value: Json) -> bool:
    # "from" and "value" alone could be a payment or a graph's edge.
    return lists.holds(value, lambda item: _is_turn(item) and bool(content.known_role(item["from"])))


def _read(entries: Iterator[Entry], file: FileImport) -> Iterator[Conversation]:
    return lists.read_lists((_with_chosen(entry, file) for entry in entries), file, _Converter)


def _with_chosen(entry: Entry, file: FileImport) -> Entry:
    """A preference set keeps its last reply outside the list."""
    chat = entry.value
    if not isinstance(chat, dict) or not chat.get("chosen") or lists.messages_in(chat) is None:
        return entry
    file.skip("rejected reply", bool(chat.get("rejected")))
    chosen = {"from": "gpt", "value": chat["chosen"]} if isinstance(chat["chosen"], str) else chat["chosen"]
    turns = lists.messages_in(chat)
    about = {key: value for key, value in chat.items() if key not in ("chosen", "rejected") and value is not turns}
    return replace(entry, value={**about, "messages": [*turns, *content.blocks_of(chosen)]})


class _Converter(openai.Converter):
    _calls = 0

    def __call__(self, turn: Json) -> list[ParsedMessage]:
        if "role" in turn and "from" not in turn:
            return super().__call__(turn)
        if not _is_turn(turn):
            raise InvalidInputError('a turn needs "from" and "value"')
        speech = content.known_role(turn["from"]) not in (None, "tool", "function")
        text = (content.flatten if speech else content.output)(turn["value"], self._file)
        if turn["from"] in ("function_call", "tool_call"):
            return [content.call_message(self._calls_in(text))]
        role = content.role_of(turn["from"])
        if role in ("tool", "function"):
            return [content.tool_result(self._pairing.answered(None, None), text)]
        text = _plain(text) if _PAGE_MARKUP.match(text) else text
        text = _PAGE_COUNTER.sub("", text) if role == "user" else text
        return lists.unless_empty(content.split_blocks(role, text, self._file), self._file, {})

    def _calls_in(self, text: str) -> list[Json]:
        """The format has no call ids, so results pair with calls by position."""
        wanted: list[Any] = []
        with suppress(ValueError):
            wanted = [call for call in content.blocks_of(json.loads(text)) if isinstance(call, dict)]
        calls = []
        for call in wanted or [{"arguments": text}]:
            self._calls += 1
            calls.append(openai.as_call({**call, "id": f"call-{self._calls}"}))
        self._pairing.made(calls)
        return calls


def _plain(markup: str) -> str:
    """Return the text of a reply that was scraped from the chat page, without its buttons."""

    def spacing(tag: re.Match[str]) -> str:
        closing, name = tag[1], tag[2].lower()
        if name == "pre":
            return "\n```\n"
        return ("" if closing else "\n- ") if name == "li" else _BREAKS.get(name, "") if closing or name == "br" else ""

    text = html.unescape(_TAG.sub(spacing, _CODE_HEADER.sub("", markup)))
    return re.sub(r"\n{3,}", "\n\n", text).strip()


FORMAT = Format("sharegpt", _claims, _read)
