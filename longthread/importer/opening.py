"""Finds the reader for one file, or says why there is none."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, NamedTuple, TextIO

from longthread.importer.decoding import as_text, encoding_of
from longthread.importer.documents import read_entries
from longthread.importer.formats import prose, recognise, tables
from longthread.importer.formats.opencode_database import open_database
from longthread.importer.limits import UnknownShapeError, UnreadableError
from longthread.importer.readers import Conversation, FileImport

KNOWN_FORMATS = (
    "Longthread reads ChatGPT, Claude.ai, DeepSeek, Open WebUI, LibreChat, Claude Code, Codex, Cursor, Gemini CLI, "
    "OpenCode, OpenAI, Anthropic, Gemini, ShareGPT, LangChain, AutoGen, Agently and OpenManus files, "
    "mem0's memories, its own exports, and tables with a role and a text column"
)

_HEAD_CHARS = 1 << 16
_SQLITE = b"SQLite format 3\0"


class Opened(NamedTuple):
    format: str
    conversations: Iterator[Conversation]
    may_be_silent: bool


@contextmanager
def open_conversations(stream: IO[bytes], encoding_name: str | None, file: FileImport) -> Iterator[Opened]:
    """Raises UnknownShapeError for a file that need not be a chat, and UnreadableError for one that should be."""
    source, head, doubt = file.source, "", None
    is_database = stream.read(len(_SQLITE)) == _SQLITE
    stream.seek(0)
    try:
        if is_database:
            with open_database(source.path, file) as conversations:
                yield Opened("opencode", conversations, may_be_silent=True)
            return
        encoding = encoding_of(stream, encoding_name)
        with as_text(stream, encoding.name) as text:
            head, doubt = text.read(_HEAD_CHARS), encoding.doubt
            opened = _from_text(text, head, file)
            if doubt:
                raise UnreadableError(doubt)
            if encoding.note:
                file.notice(encoding.note)
            yield opened
    except UnknownShapeError as error:
        if source.expected or (source.may_be_chat and prose.looks_like_chat(head)):
            reason = doubt or (str(error) if error.line else f"{error}. {KNOWN_FORMATS}")
            raise UnreadableError(reason, error.line) from None
        raise


def _from_text(text: TextIO, head: str, file: FileImport) -> Opened:
    if len(head) < _HEAD_CHARS and not head.strip():
        return Opened("empty", iter(()), may_be_silent=True)
    # A heading row is a weak signature: notes and source code that lie among chats can have one too.
    may_be_table = file.source.expected or file.source.name.lower().endswith((".txt", ".tab"))
    if may_be_table and (table := tables.open_table(text, file)):
        return Opened("table", table, may_be_silent=False)
    chosen, entries = recognise(read_entries(text, file.scratch))
    return Opened(chosen.name, chosen.read(entries, file), chosen.may_be_silent)
