"""Imports files, folders, archives and streams into anything that can add messages."""

import codecs
import io
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from longthread.errors import InvalidInputError, UnavailableError
from longthread.importer import sources
from longthread.importer.documents import as_text, detect_encoding, read_entries
from longthread.importer.entries import Scratch
from longthread.importer.formats import agently, recognise, speakers, tables
from longthread.importer.formats.opencode import open_database
from longthread.importer.limits import MAX_LISTED, UnknownShapeError, UnreadableError
from longthread.importer.readers import Conversation, FileImport, InputFile, Tally, Target
from longthread.importer.session_writer import SessionWriter
from longthread.importer.times import TimeParser, zone_named
from longthread.records.base import check_id, parse, storable
from longthread.records.imports import ImportOptions, ImportProgress, ImportReport

Input = str | os.PathLike[str] | tuple[str, IO[bytes]]
"""The path of a file or folder, or a name with a binary stream."""
Listener = Callable[[ImportProgress], None]

STANDARD_INPUT = "standard input"
_KNOWN_FORMATS = (
    "Longthread reads ChatGPT, Claude.ai, DeepSeek, Open WebUI, LibreChat, Claude Code, Codex, Cursor, Gemini CLI, "
    "OpenCode, OpenAI, Anthropic, Gemini, ShareGPT, LangChain, AutoGen, Agently and OpenManus files, "
    "mem0's memories, its own exports, and tables with a role and a text column"
)
_SQLITE = b"SQLite format 3\0"


def import_files(
    target: Target,
    user_id: str,
    inputs: Input | Iterable[Input],
    *,
    progress: Listener | None = None,
    mask_secrets: bool = True,
    **options: object,
) -> ImportReport:
    """Import chats. `options` are the fields of ImportOptions.

    What is wrong with a file or a record is told in the report, not raised. Importing again adds only what is new.
    """
    check_id(user_id, "user_id")
    if isinstance(options.get("human"), str):
        options["human"] = (options["human"],)
    chosen = parse(ImportOptions, options)
    is_stream = isinstance(inputs, tuple) and len(inputs) == 2 and hasattr(inputs[1], "read")
    listed: list[Input] = [inputs] if is_stream or isinstance(inputs, str | os.PathLike) else list(inputs)  # type: ignore[list-item, arg-type]
    if not listed:
        raise InvalidInputError("paths: name at least one file or folder", field="paths")
    try:
        with closing((scratch := Scratch()).db), ExitStack() as copies:
            if chosen.human:
                listed = _check_speakers(target, user_id, chosen, listed, copies)
            return _Import(target, user_id, chosen, scratch, progress, mask_secrets).run(listed)
    except sqlite3.Error as error:
        raise UnavailableError(
            f"the temporary folder cannot be used ({error}); free some space or set TMPDIR, then import again"
        ) from None


def _check_speakers(
    target: Target, user_id: str, options: ImportOptions, inputs: list[Input], copies: ExitStack
) -> list[Input]:
    """Check the names in `human`, and return the inputs in a form that can be read again, as a pipe cannot."""

    def kept(item: Input) -> Input:
        if not isinstance(item, tuple) and not Path(item).is_fifo():
            return item
        name, given = item if isinstance(item, tuple) else (os.fspath(item), None)
        return name, copies.enter_context(sources.opened(InputFile(name), given))

    inputs = [kept(item) for item in inputs]
    with closing((scratch := Scratch()).db):
        _SpeakerSearch(target, user_id, options.model_copy(update={"dry_run": True}), scratch).check(inputs)
    for item in inputs:
        if isinstance(item, tuple):
            item[1].seek(0)
    return inputs


@dataclass
class _Import:
    target: Target
    user_id: str
    options: ImportOptions
    scratch: Scratch
    progress: Listener | None = None
    mask_secrets: bool = True

    def __post_init__(self) -> None:
        self._zone = zone_named(self.options.timezone) if self.options.timezone else None
        self._encoding = _text_encoding(self.options.encoding) if self.options.encoding else None
        self._tally = Tally()
        self._done_bytes = self._total_bytes = 0

    def run(self, inputs: list[Input]) -> ImportReport:
        planned = [self._plan(item) for item in inputs]
        self._total_bytes = sum(file.size for _, files, _ in planned for file in files)
        for name, files, given in planned:
            before = self._tally.outcomes
            for file in files:
                with sources.reporting(self._tally, file.name), sources.opened(file, given) as stream:
                    self._unpack(file, stream)
            if before == self._tally.outcomes:
                self._tally.fail(name, None, f"holds no messages to import. {_KNOWN_FORMATS}")
        return self._tally.report(dry_run=self.options.dry_run)

    def _plan(self, item: Input) -> tuple[str, list[InputFile], IO[bytes] | None]:
        if isinstance(item, tuple):
            return item[0], [InputFile(item[0])], item[1]
        path = os.path.expanduser(item)  # noqa: PTH111
        return path, sources.files_at(path, self._tally), None

    def _unpack(self, file: InputFile, stream: IO[bytes]) -> None:
        start, size = self._done_bytes, stream.seek(0, io.SEEK_END)
        stream.seek(0)
        self._total_bytes += size - file.size
        self._tally.on_stored = lambda: self._advance(file, start + stream.tell())
        with sources.reporting(self._tally, file.name):
            sources.Unpacker(size, self._tally, self._read).unpack(file, stream)
        self._advance(file, start + size)

    def _advance(self, file: InputFile, done_bytes: int) -> None:
        self._done_bytes = max(self._done_bytes, done_bytes)
        if self.progress:
            sizes = {"done_bytes": self._done_bytes, "total_bytes": self._total_bytes}
            messages = self._tally.added + self._tally.duplicates
            self.progress(ImportProgress(file=storable(file.name), messages=messages, **sizes))

    def _read(self, source: InputFile, stream: IO[bytes]) -> None:
        times, tally = TimeParser(self.options.date_order, self._zone), self._tally
        file = FileImport(source, self.target, self.user_id, self.options, times, tally, self.scratch)
        file.mask_secrets = self.mask_secrets
        before, passed_over = tally.outcomes, tally.passed_over
        with ExitStack() as opened:
            opened.callback(self.scratch.clear_spools)
            if (found := _open(stream, self._encoding, file, opened)) is None:
                tally.skip_file(source.name)
                return
            name, conversations, may_be_silent = found
            tally.formats[name] += 1
            self._take(conversations, file)
        if before < tally.outcomes:
            return
        if file.puzzled or not may_be_silent:
            gave = "; ".join(list(tally.passed_over - passed_over)[:5]) or "nothing"
            file.fail(None, f"holds no messages that can be read. As {name}, it gave only: {gave}")
        elif not source.named:
            tally.skip_file(source.name, "file without messages")

    def _take(self, conversations: Iterator[Conversation], file: FileImport) -> None:
        for conversation in conversations:
            _write(conversation, file)
        if file.humans and file.speakers and file.humans.isdisjoint(map(str.casefold, file.speakers)):
            file.notice(f"--human names none of {speakers.listed(file.speakers)}, who were all imported as assistants")


class _AllFoundError(Exception):
    """Ends the search for speakers early."""


class _SpeakerSearch(_Import):
    """Reads without writing until each name in `human` has spoken. With a wrong name, the user would become a bot."""

    def check(self, inputs: list[Input]) -> None:
        self._found: dict[str, None] = {}
        self._missing = {name.strip().casefold(): name for name in self.options.human}
        with suppress(_AllFoundError):
            self.run(inputs)
        if self._missing and self._found:
            missing, found = speakers.listed(self._missing.values()), speakers.listed(self._found)
            raise InvalidInputError(f"human: no speaker is called {missing}; found {found}", field="human")

    def _take(self, conversations: Iterator[Conversation], file: FileImport) -> None:
        for body in (draft.body for conversation in conversations for draft in conversation.drafts):
            if body.get("role") in ("user", "assistant"):
                name = str(body.get("name") or body["role"]).strip()
                self._missing.pop(name.casefold(), None)
                if not self._missing:
                    raise _AllFoundError
                if len(self._found) < MAX_LISTED:
                    self._found[name] = None


def _open(
    stream: IO[bytes], encoding: str | None, file: FileImport, opened: ExitStack
) -> tuple[str, Iterator[Conversation], bool] | None:
    """Return the file's format, its conversations, and whether it may have none. None is for a file that is no chat."""
    source, head, is_database = file.source, "", stream.read(len(_SQLITE)) == _SQLITE
    stream.seek(0)
    try:
        if is_database:
            return "opencode", opened.enter_context(open_database(source.path, file)), True
        text = opened.enter_context(as_text(stream, guess := encoding or detect_encoding(stream)))
        if not (head := text.read(1 << 16)).strip() and not text.read(1):
            return "empty", iter(()), True
        # A heading row is a weak signature: notes and source code that lie among chats can have one too.
        may_be_table = source.expected or source.name.lower().endswith((".txt", ".tab"))
        if may_be_table and (table := tables.open_table(text, file)):
            found = "table", table, False
        else:
            chosen, entries = recognise(read_entries(text, file.scratch))
            found = chosen.name, chosen.read(entries, file), chosen.may_be_silent
    except UnknownShapeError as error:
        if source.expected or (sources.may_be_chat(source.name) and speakers.looks_like_chat(head)):
            raise UnreadableError(str(error) if error.line else f"{error}. {_KNOWN_FORMATS}", error.line) from None
        return None
    if not encoding and not guess.startswith("utf"):
        file.notice(f"is not UTF-8 and was read as {guess}; if that is wrong, pass --encoding")
    return found


def _write(conversation: Conversation, file: FileImport) -> None:
    if not (conversation.title or conversation.name or file.source.name == STANDARD_INPUT):
        conversation.title = PurePosixPath(file.source.name).name.split(".")[0]
    if session_id := SessionWriter(conversation, file).write():
        agently.store_memo(conversation.memo, session_id, file)
    elif conversation.memo:
        file.skip("memo of a conversation without messages")


def _text_encoding(name: str) -> str:
    try:
        b" ".decode(name, "replace")
        return codecs.lookup(name).name
    except (LookupError, ValueError):
        raise InvalidInputError(f"encoding: {name!r} is unknown; try gbk, big5 or cp1252", field="encoding") from None
