"""Imports files, folders, archives and streams into anything that can add messages."""

import codecs
import io
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path, PurePosixPath
from typing import IO

from longthread.errors import InvalidInputError, UnavailableError
from longthread.importer import sources
from longthread.importer.formats import speakers
from longthread.importer.limits import MAX_LISTED, UnknownShapeError
from longthread.importer.memos import store_memo
from longthread.importer.opening import KNOWN_FORMATS, open_conversations
from longthread.importer.readers import Conversation, FileImport
from longthread.importer.scratch import Scratch
from longthread.importer.session_writer import SessionWriter
from longthread.importer.sources import InputFile
from longthread.importer.tally import Tally
from longthread.importer.target import Target
from longthread.importer.times import TimeParser, zone_named
from longthread.records.base import check_id, parse, storable
from longthread.records.imports import ImportOptions, ImportProgress, ImportReport

Input = str | os.PathLike[str] | tuple[str, IO[bytes]]
"""The path of a file or folder, or a name with a binary stream."""
Listener = Callable[[ImportProgress], None]

STANDARD_INPUT = "standard input"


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
    """Returns the inputs in a form that can be read again, as a pipe cannot."""

    def kept(item: Input) -> Input:
        if not isinstance(item, tuple) and not Path(item).is_fifo():
            return item
        name, given = item if isinstance(item, tuple) else (os.fspath(item), None)
        return name, copies.enter_context(sources.opened(InputFile(name), given))

    inputs = [kept(item) for item in inputs]
    with closing((scratch := Scratch()).db):
        _SpeakerSearch(target, user_id, options.model_copy(update={"dry_run": True}), scratch, None).check(inputs)
    for item in inputs:
        if isinstance(item, tuple):
            item[1].seek(0)
    return inputs


class _Import:
    def __init__(
        self,
        target: Target,
        user_id: str,
        options: ImportOptions,
        scratch: Scratch,
        progress: Listener | None,
        mask_secrets: bool = True,
    ) -> None:
        self._mask_secrets = mask_secrets
        self._target = target
        self._user_id = user_id
        self._options = options
        self._zone = zone_named(options.timezone) if options.timezone else None
        self._encoding = _text_encoding(options.encoding) if options.encoding else None
        self._scratch = scratch
        self._tally = Tally()
        self._progress = progress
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
                self._tally.fail(name, None, f"holds no messages to import. {KNOWN_FORMATS}")
        return self._tally.report(dry_run=self._options.dry_run)

    def _plan(self, item: Input) -> tuple[str, list[InputFile], IO[bytes] | None]:
        if isinstance(item, tuple):
            return item[0], [InputFile(item[0])], item[1]
        path = os.path.expanduser(item)  # noqa: PTH111
        return path, sources.files_at(path, self._tally), None

    def _unpack(self, file: InputFile, stream: IO[bytes]) -> None:
        start, size = self._done_bytes, stream.seek(0, io.SEEK_END)
        stream.seek(0)
        self._total_bytes += size - file.size
        # What waits on disk has been read, but most of the work on it is still to come.
        self._tally.on_stored = lambda: self._advance(file, start + int(stream.tell() * self._scratch.share_read))
        with sources.reporting(self._tally, file.name):
            sources.Unpacker(size, self._tally, self._read).unpack(file, stream)
        self._advance(file, start + size)

    def _advance(self, file: InputFile, done_bytes: int) -> None:
        self._done_bytes = max(self._done_bytes, done_bytes)
        if self._progress:
            sizes = {"done_bytes": self._done_bytes, "total_bytes": self._total_bytes}
            messages = self._tally.added + self._tally.duplicates
            self._progress(ImportProgress(file=storable(file.name), messages=messages, **sizes))

    def _read(self, source: InputFile, stream: IO[bytes]) -> None:
        times = TimeParser(self._options.date_order, self._zone)
        file = FileImport(source, self._target, self._user_id, self._options, times, self._tally, self._scratch)
        file.mask_secrets = self._mask_secrets
        before, passed_over = self._tally.outcomes, self._tally.passed_over
        try:
            with open_conversations(stream, self._encoding, file) as opened:
                self._tally.formats[opened.format] += 1
                self._take(opened.conversations, file)
        except UnknownShapeError:
            self._tally.skip_file(source.name)
        else:
            if before < self._tally.outcomes:
                return
            if file.puzzled or not opened.may_be_silent:
                found = "; ".join(list(self._tally.passed_over - passed_over)[:5]) or "nothing"
                file.fail(None, f"holds no messages that can be read. As {opened.format}, it gave only: {found}")
            elif not source.named:
                self._tally.skip_file(source.name, "file without messages")
        finally:
            self._scratch.clear_spools()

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
        self._missing = {name.strip().casefold(): name for name in self._options.human}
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


def _write(conversation: Conversation, file: FileImport) -> None:
    if not (conversation.title or conversation.name or file.source.name == STANDARD_INPUT):
        conversation.title = PurePosixPath(file.source.name).name.split(".")[0]
    if session_id := SessionWriter(conversation, file).write():
        store_memo(conversation.memo, session_id, file)
    elif conversation.memo:
        file.skip("memo of a conversation without messages")


def _text_encoding(name: str) -> str:
    try:
        b" ".decode(name, "replace")
        return codecs.lookup(name).name
    except (LookupError, ValueError):
        raise InvalidInputError(f"encoding: {name!r} is unknown; try gbk, big5 or cp1252", field="encoding") from None
