"""Tables with one message a row: CSV, TSV and their semicolon and bar variants.

The delimiter is the one that yields known headings. csv.Sniffer gives up on a title above them or on one ragged row,
and both it and CleverCSV take an apostrophe for the quotation mark.
"""

import csv
import re
import unicodedata
from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple, TextIO

from longthread.errors import InvalidInputError
from longthread.importer import limits
from longthread.importer.entries import Entry, Json, Spool
from longthread.importer.formats import content, lists, speakers
from longthread.importer.limits import UnreadableError
from longthread.importer.readers import Conversation, FileImport, ParsedMessage
from longthread.importer.times import CLOCK_ONLY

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
    "mine": "iscreatedbyuser isuser isfromme",
    "id": "messageid msgid 消息id 消息编号",
}
_FLAGS = {"true": "user", "1": "user", "false": "assistant", "0": "assistant"}
_DELIMITERS = ",\t;|，"
_HEAD_LINES = 30
_RULE = re.compile(r"(?=.*\|)(?=.*-)[\s|:-]+")


class _Layout(NamedTuple):
    delimiter: str
    header: list[str]
    line: int
    columns: dict[str, int]


def open_table(text: TextIO, file: FileImport) -> Iterator[Conversation] | None:
    """Return the table's conversations, or None if no heading row is found near the top."""
    text.seek(0)
    head = text.read(1 << 16)
    if re.match(r'\s*+(?:\{|\[\s*+[\[{"])', head):
        return None
    lines = head.split("\n")
    for number, line in enumerate(lines[:_HEAD_LINES], 1):
        for delimiter in _DELIMITERS:
            header = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            columns = _columns(header)
            if "text" in columns and ("role" in columns or "speaker" in columns):
                if _is_quoted(lines, number - 1):
                    return None
                text.seek(0)
                return _conversations(text, _Layout(delimiter, header, number, columns), file)
    return None


def _is_quoted(lines: list[str], heading: int) -> bool:
    """Tell whether the table stands in a transcript or a Markdown document, and is not what the file is."""
    if not _RULE.fullmatch("".join(lines[heading + 1 : heading + 2])):
        return speakers.looks_like_chat("\n".join(lines[:heading]))
    above = [line for line in lines[:heading] if line.strip()]
    return len(above) > 1 or any(line.strip() and "|" not in line for line in lines[heading:-1])


def _columns(header: list[str]) -> dict[str, int]:
    plain = (unicodedata.normalize("NFKC", cell[:100]).casefold() for cell in header)
    names = [re.sub(r"\([^()]*\)|[\W_]", "", cell) for cell in plain]
    found = {key: [names.index(each) for each in known.split() if each in names] for key, known in _HEADINGS.items()}
    return {key: places[0] for key, places in found.items() if places}


def _conversations(text: TextIO, layout: _Layout, file: FileImport) -> Iterator[Conversation]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_RECORD_CHARS))
    sessions: Spool[Entry] = Spool(file.scratch)
    for entry in _rows(text, layout):
        file.times.observe(entry.value.get("time"), entry.line)
        # A spreadsheet with merged cells names the session on its first row only.
        sessions.append(entry, entry.value.get("session") or sessions.last_key)
    yield from lists.gathered(sessions, file, lambda file: partial(_drafts, file=file))


def _entry(cells: list[str], line: int, layout: _Layout) -> Entry:
    if any(map(str.strip, cells[len(layout.header) :])) or len(cells) <= layout.columns["text"]:
        fault = (
            f"this row has {len(cells)} cells and the heading row {len(layout.header)}; "
            f"put double quotes around text that holds {layout.delimiter!r} or a line break"
        )
        return Entry({}, line, fault=fault)
    row = {column: cells[index].strip() for column, index in layout.columns.items() if index < len(cells)}
    date, time = row.pop("date", ""), row.get("time", "")
    if CLOCK_ONLY.fullmatch(time) or not time:
        row["time"] = f"{date} {time}".strip()
    return Entry(row, line)


def _drafts(row: Json, file: FileImport) -> list[ParsedMessage]:
    label, name = row.get("role") or row.get("speaker"), row.get("speaker")
    if not label:
        raise InvalidInputError("this row has no role or speaker")
    role = content.known_role(label)
    if mine := _FLAGS.get(row.get("mine", "").casefold()):
        role, name = mine, None if role else label
    elif role is None or label.casefold() in file.humans:
        name = name or label
        role = "user" if not file.humans or speakers.is_human(name, file) else "assistant"
        if not file.humans:
            file.notice("named speakers were all imported as users; pass --human NAME to say which one is you")
    elif not row.get("role"):
        name = None
    return lists.unless_empty([content.text_message(role, row["text"], name)] if row["text"] else [], file, {})


def _rows(text: TextIO, layout: _Layout) -> Iterator[Entry]:
    """Yield the rows below the heading."""
    taken: list[str] = []
    returned: deque[str] = deque()
    number, reread = layout.line + 1, 0

    def lines_of_row() -> Iterator[str]:
        size = 0
        while line := returned.popleft() if returned else text.readline(limits.MAX_RECORD_CHARS + 1):
            if (size := size + len(line)) > limits.MAX_RECORD_CHARS:
                raise UnreadableError(f"{limits.record_too_large()}, or close its quotes", number)
            taken.append(line)
            yield line

    for _ in range(layout.line):
        text.readline()
    while True:
        number += len(taken)
        taken.clear()
        try:
            cells = next(csv.reader(lines_of_row(), delimiter=layout.delimiter, skipinitialspace=True, strict=True))
        except StopIteration:
            return
        except csv.Error:
            # An unclosed quote must not swallow the rows after it, so those are read again.
            if (reread := reread + len(taken) - 1) > 100_000 + 100 * number:
                raise UnreadableError("too many double quotes are not closed; save it again", number) from None
            returned.extendleft(reversed(taken[1:]))
            del taken[1:]
            # Tab-separated files often do not quote at all, so that a quotation mark is only text.
            cells = taken[0].rstrip("\n").split(layout.delimiter)
            if layout.delimiter != "\t" or len(cells) != len(layout.header):
                yield Entry({}, number, fault='a double quote in this row is not closed, or is not doubled as ""')
                continue
        if cells not in (layout.header, ["```"]) and any(map(str.strip, cells)) and not _RULE.fullmatch(taken[0]):
            yield _entry(cells, number, layout)
