"""Imports files, folders, archives and streams into anything that can add messages."""

import codecs
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import IO, TextIO

from longthread.errors import InvalidInputError, UnavailableError
from longthread.importer import sources
from longthread.importer.decoding import as_text, encoding_of
from longthread.importer.documents import read_entries
from longthread.importer.formats import recognise, tables
from longthread.importer.limits import UnknownShapeError, UnreadableError
from longthread.importer.meter import Meter
from longthread.importer.reading import Conversation, Reading
from longthread.importer.restoring import load_archive, load_snapshot, store_memo
from longthread.importer.scratch import Scratch
from longthread.importer.sessions import SessionWriter
from longthread.importer.sources import Source
from longthread.importer.tally import Tally
from longthread.importer.target import Target
from longthread.importer.times import Clock, zone_named
from longthread.records.base import check_id, parse
from longthread.records.imports import ImportOptions, ImportProgress, ImportReport

Input = str | os.PathLike[str] | tuple[str, IO[bytes]]
"""The path of a file or folder, or a name with a binary stream."""

STANDARD_INPUT = "standard input"

_FORMATS = (
    "Longthread reads ChatGPT, Claude.ai, Claude Code, Codex, OpenAI, Anthropic, ShareGPT, LangChain, AutoGen, "
    "Agently and OpenManus files, its own exports, and tables with a role and a text column"
)


def import_files(
    target: Target,
    user_id: str,
    inputs: Input | Iterable[Input],
    *,
    progress: Callable[[ImportProgress], None] | None = None,
    **options: object,
) -> ImportReport:
    """Import chats. `options` are the fields of ImportOptions.

    What is wrong with a file or a record is told in the report, not raised. Importing again adds only what is new.
    """
    check_id(user_id, "user_id")
    if isinstance(options.get("human"), str):
        options["human"] = (options["human"],)
    chosen = parse(ImportOptions, options)
    single = isinstance(inputs, str | os.PathLike) or (isinstance(inputs, tuple) and _is_stream(inputs))
    listed: list[Input] = [inputs] if single else list(inputs)  # type: ignore[list-item, arg-type]
    try:
        with closing(Scratch()) as scratch:
            return _Import(target, user_id, chosen, scratch, progress).run(listed)
    except sqlite3.Error as error:
        raise UnavailableError(
            f"the temporary folder cannot be used ({error}); free some space or set TMPDIR, then import again"
        ) from None


def _is_stream(item: object) -> bool:
    return isinstance(item, tuple) and len(item) == 2 and hasattr(item[1], "read")


@dataclass(frozen=True)
class _File:
    name: str
    size: int = 0
    stream: IO[bytes] | None = None
    named: bool = True
    expected: bool = True


class _Import:
    def __init__(
        self,
        target: Target,
        user_id: str,
        options: ImportOptions,
        scratch: Scratch,
        progress: Callable[[ImportProgress], None] | None,
    ) -> None:
        self._target = target
        self._user_id = user_id
        self._options = options
        self._zone = zone_named(options.timezone) if options.timezone else None
        self._encoding = _text_encoding(options.encoding) if options.encoding else None
        self._scratch = scratch
        self._tally = Tally()
        self._meter = Meter(progress, self._tally, scratch)

    def run(self, inputs: list[Input]) -> ImportReport:
        if not inputs:
            raise InvalidInputError("paths: name at least one file or folder", field="paths")
        planned = [self._plan(item) for item in inputs]
        self._meter.total = sum(file.size for _, files in planned for file in files)
        for name, files in planned:
            before = self._tally.messages, self._tally.failed
            for file in files:
                self._open(file)
            if before == (self._tally.messages, self._tally.failed):
                self._tally.fail(name, None, f"holds no messages to import. {_FORMATS}")
        return self._tally.report(dry_run=self._options.dry_run)

    def _plan(self, item: Input) -> tuple[str, list[_File]]:
        if isinstance(item, tuple):
            return item[0], [_File(item[0], stream=item[1])]
        name = os.path.expanduser(item)  # noqa: PTH111
        if not os.path.isdir(name):  # noqa: PTH112
            return name, [_File(name, os.path.getsize(name) if os.path.isfile(name) else 0)]  # noqa: PTH113, PTH202
        found = sources.files_under(Path(name), self._tally)
        exports = {path.parent for path, _ in found if path.name in ("chat.html", "user.json", "users.json")}
        exports &= {path.parent for path, _ in found if sources.is_export([path.name])}
        files = []
        for path, size in found:
            if sources.worth_opening(path.relative_to(name).as_posix()):
                expected = sources.expects_chats(path.name, in_export=not exports.isdisjoint(path.parents))
                files.append(_File(str(path), size, named=False, expected=expected))
            else:
                self._tally.skip_file(str(path))
        return name, files

    def _open(self, file: _File) -> None:
        try:
            if file.stream:
                self._unpack(file, Source(file.name, file.stream))
            elif "\0" in file.name:
                raise UnreadableError("is not a valid path")
            else:
                with open(file.name, "rb") as stream:  # noqa: PTH123
                    modified = sources.modified_at(os.fstat(stream.fileno()).st_mtime) if stream.seekable() else None
                    self._unpack(file, Source(file.name, stream, modified, file.named, file.expected))
        except UnreadableError as error:
            self._tally.fail(file.name, None, str(error))
        except OSError as error:
            self._tally.fail(file.name, None, sources.explain(error))

    def _unpack(self, file: _File, source: Source) -> None:
        with sources.rewindable(source.stream) as stream:
            size = sources.size_of(stream)
            self._meter.begin(file.name, stream, size, planned=file.size)
            sources.Unpacker(size, self._tally, self._read).unpack(replace(source, stream=stream))
            self._meter.finish()

    def _read(self, source: Source) -> None:
        clock = Clock(self._options.date_order, self._zone)
        reading = Reading(source.name, self._options, clock, self._tally, self._scratch)
        before = self._tally.messages, self._tally.failed
        try:
            encoding = encoding_of(source.stream, self._encoding)
            with as_text(source.stream, encoding.name) as text:
                name, conversations = self._conversations(text, reading, source)
                if encoding.ambiguous:
                    raise UnreadableError(str(encoding.note))
                self._tally.formats[name] += 1
                if encoding.note:
                    reading.notice(encoding.note)
                for conversation in conversations:
                    self._write(conversation, reading, source)
        except UnknownShapeError as error:
            if source.expected:
                cause = encoding.note if encoding.ambiguous else None
                reading.fail(error.line, cause or (str(error) if error.line else f"{error}. {_FORMATS}"))
            else:
                self._tally.skip_file(source.name)
        else:
            if before == (self._tally.messages, self._tally.failed) and not source.named:
                self._tally.skip_file(source.name, "file without messages")
        finally:
            self._scratch.clear_shelves()

    def _conversations(self, text: TextIO, reading: Reading, source: Source) -> tuple[str, Iterator[Conversation]]:
        if not text.read(4096).strip() and not text.read(1):
            return "empty", iter(())
        text.seek(0)
        if source.may_be_table and (table := tables.open_table(text, reading)):
            return "table", table
        text.seek(0)
        entries = read_entries(text, self._scratch)
        if entries is None:
            raise UnknownShapeError("is neither JSON nor a table with a heading row such as role,text")
        chosen, entries = recognise(entries)
        return chosen.name, chosen.read(entries, reading)

    def _write(self, conversation: Conversation, reading: Reading, source: Source) -> None:
        if load_archive(self._target, self._user_id, conversation, reading):
            return
        for part in conversation.parts:
            self._write(part, reading, source)
        if load_snapshot(self._target, self._user_id, conversation, reading):
            return
        conversation.drafts = self._meter.watching(conversation.drafts)
        if not (conversation.title or conversation.name or source.name == STANDARD_INPUT):
            conversation.title = PurePosixPath(source.name).name.split(".")[0]
        session_id = SessionWriter(self._target, self._user_id, conversation, reading, source.modified).write()
        if session_id:
            store_memo(self._target, self._user_id, session_id, conversation.memo, reading)
        elif conversation.memo:
            reading.skip("memo of a conversation without messages")


def _text_encoding(name: str) -> str:
    try:
        b" ".decode(name, "replace")
        return codecs.lookup(name).name
    except (LookupError, ValueError):
        raise InvalidInputError(f"encoding: {name!r} is unknown; try gbk, big5 or cp1252", field="encoding") from None
