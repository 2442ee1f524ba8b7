"""Tables with one message a row: CSV, TSV and their semicolon and bar variants."""

import csv
import io
import re
import unicodedata
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TextIO

from longthread.errors import InvalidInputError
from longthread.importer import limits
from longthread.importer.formats import content, lists, speakers
from longthread.importer.json_stream import Entry
from longthread.importer.limits import UnreadableError
from longthread.importer.reading import Conversation, Draft, Json, Reading
from longthread.importer.scratch import Groups
from longthread.importer.times import clock_only

# Within each column, the earlier heading wins.
_HEADINGS = {
    "role": "role authorrole senderrole sendertype 角色 身份",
    "speaker": "speaker speakername sender sendername author from who name username user participant "
    "说话人 发言人 发言者 说话者 发送者 发送人 发信人 作者 姓名 昵称 用户名 用户",
    "text": "text content message messagetext messagecontent body utterance msg "
    "内容 消息内容 消息 文本 正文 对话内容 聊天内容 发言内容 发言 信息",
    "time": "createdat timestamp datetime time sentat createtime created ts "
    "时间 发送时间 创建时间 时间戳 日期时间 消息时间",
    "date": "date day 日期",
    "session": "sessionid session conversationid conversation threadid thread chatid chat dialogueid dialogid "
    "会话id 会话 会话编号 对话id 对话 对话编号",
    "id": "messageid msgid 消息id 消息编号",
}
_DELIMITERS = ",\t;|，"
_HEAD_LINES = 30


@dataclass(frozen=True)
class _Layout:
    delimiter: str
    header: list[str]
    line: int
    columns: dict[str, int]


def open_table(text: TextIO, reading: Reading) -> Iterator[Conversation] | None:
    """The table's conversations, or None if no heading row is found near the top."""
    head = text.read(1 << 16)
    if re.match(r'\s*+(?:\{|\[\s*+[\[{"])', head):
        return None
    for number, line in enumerate(islice(io.StringIO(head), _HEAD_LINES), 1):
        for delimiter in _DELIMITERS:
            header = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            columns = _columns(header)
            if "text" in columns and ("role" in columns or "speaker" in columns):
                text.seek(0)
                return _conversations(text, _Layout(delimiter, header, number, columns), reading)
    return None


def _columns(header: list[str]) -> dict[str, int]:
    plain = (unicodedata.normalize("NFKC", cell[:100]).casefold() for cell in header)
    names = [re.sub(r"\([^()]*\)|[\W_]", "", cell) for cell in plain]
    columns = {}
    for column, headings in _HEADINGS.items():
        if found := [heading for heading in headings.split() if heading in names]:
            columns[column] = names.index(found[0])
    return columns


def _conversations(text: TextIO, layout: _Layout, reading: Reading) -> Iterator[Conversation]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_RECORD_CHARS))
    sessions = Groups(reading.scratch)
    for line, cells in _Rows(text, layout):
        if isinstance(cells, list) and (cells in (layout.header, ["```"]) or not any(map(str.strip, cells))):
            continue
        try:
            row, fault = _row(cells, layout, reading), None
        except InvalidInputError as error:
            row, fault = {}, str(error)
        reading.clock.observe(row.get("time"), line)
        # A spreadsheet with merged cells names the session on its first row only.
        sessions.add(row.pop("session", None) or sessions.latest, (row, line, 0, fault))
    reading.clock.require_order()
    for name, rows in sessions:
        alike = re.sub(r"[\s.]", "", unicodedata.normalize("NFKC", name or "")).casefold()
        if not reading.scratch.first_time("session name", reading.file, alike):
            reading.notice(f"the session {name!r} is spelt almost like another, and was kept apart from it")
        entries = (Entry(*row) for row in rows)
        yield Conversation(lists.drafts_of(entries, reading, lambda row: _drafts(row, reading)), name)


def _row(cells: list[str] | str, layout: _Layout, reading: Reading) -> Json:
    if isinstance(cells, str):
        raise InvalidInputError(cells)
    if any(map(str.strip, cells[len(layout.header) :])) or len(cells) <= layout.columns["text"]:
        raise InvalidInputError(
            f"this row has {len(cells)} cells and the heading row {len(layout.header)}; "
            f"put double quotes around text that holds {layout.delimiter!r} or a line break"
        )
    row = {column: cells[index].strip() for column, index in layout.columns.items() if index < len(cells)}
    date, time = row.pop("date", ""), row.get("time", "")
    if clock_only(time) or not time:
        row["time"] = f"{date} {time}".strip()
    return row


def _drafts(row: Json, reading: Reading) -> list[Draft]:
    label, name = row.get("role") or row.get("speaker"), row.get("speaker")
    if not label:
        raise InvalidInputError("this row has no role or speaker")
    role = content.known_role(label)
    if role is None or label.casefold() in reading.humans:
        name = name or label
        role = "user" if not reading.humans or speakers.is_human(name, reading) else "assistant"
        if not reading.humans:
            reading.notice("named speakers were all imported as users; pass --human NAME to say which one is you")
    elif not row.get("role"):
        name = None
    return lists.unless_empty([content.said(role, row["text"], name)] if row["text"] else [], reading)


class _Rows:
    """The rows below the heading, each with its line. For a malformed row, the cause stands in place of its cells."""

    def __init__(self, text: TextIO, layout: _Layout) -> None:
        self._text = text
        self._layout = layout
        self._taken: list[str] = []
        self._size = 0
        self._line = layout.line + 1
        self._returned: deque[str] = deque()

    def __iter__(self) -> Iterator[tuple[int, list[str] | str]]:
        for _ in range(self._layout.line):
            self._text.readline()
        reread = 0
        rows = csv.reader(iter(self._take, None), delimiter=self._layout.delimiter, skipinitialspace=True, strict=True)
        while True:
            self._taken, self._size = [], 0
            cells: list[str] | str
            try:
                cells = next(rows)
            except StopIteration:
                return
            except csv.Error:
                # An unclosed quote must not swallow the rows after it, so those are read again.
                reread += len(self._taken) - 1
                if reread > 100_000 + 100 * self._line:
                    raise UnreadableError("too many double quotes are not closed; save it again", self._line) from None
                self._returned.extendleft(reversed(self._taken[1:]))
                del self._taken[1:]
                cells = self._unquoted(self._taken[0])
                rows = csv.reader(iter(self._take, None), rows.dialect)
            yield self._line, cells
            self._line += len(self._taken)

    def _take(self) -> str | None:
        line = self._returned.popleft() if self._returned else self._text.readline(limits.MAX_RECORD_CHARS + 1)
        self._size += len(line)
        if self._size > limits.MAX_RECORD_CHARS:
            raise UnreadableError(f"{limits.record_too_large()}, or close its quotes", self._line)
        if line:
            self._taken.append(line)
        return line or None

    def _unquoted(self, line: str) -> list[str] | str:
        """Tab-separated files often do not quote at all, so that a quotation mark is only text."""
        cells = line.rstrip("\n").split(self._layout.delimiter)
        if self._layout.delimiter == "\t" and len(cells) == len(self._layout.header):
            return cells
        return 'a double quote in this row is not closed, or is not doubled as ""'
