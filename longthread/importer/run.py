"""Imports files, folders, archives and streams into anything that can add messages."""

import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import IO, Any

from longthread.errors import UnavailableError, refusal
from longthread.importer import sources
from longthread.importer.documents import as_text, detect_encoding, read_entries
from longthread.importer.entries import Scratch
from longthread.importer.formats import FORMATS, agently, recognise, speakers, tables
from longthread.importer.formats.opencode import open_database
from longthread.importer.limits import UnknownShapeError, UnreadableError
from longthread.importer.readers import Conversation, FileImport, InputFile, Tally
from longthread.importer.session_writer import SessionWriter
from longthread.importer.times import TimeParser, zone_named
from longthread.records.base import check_id, parse
from longthread.records.imports import ImportOptions, ImportReport

Input = str | os.PathLike[str] | tuple[str, IO[bytes]]
"""The path of a file or folder, or a name with a binary stream."""
Listener = Callable[[str, int, int], object]
"""It is told what is being done, how many bytes have been read, and how many there are."""

STANDARD_INPUT = "standard input"
_KNOWN_FORMATS = f"Longthread reads tables with a role and a text column, and: {', '.join(f.name for f in FORMATS)}"


def import_files(
    target: Any,
    user_id: str,
    inputs: Input | Iterable[Input],
    *,
    progress: Listener = lambda *_: None,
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
    try:
        b" ".decode(chosen.encoding or "utf-8", "replace")
    except (LookupError, ValueError):
        raise refusal("encoding", f"{chosen.encoding!r} is not a known name") from None
    is_stream = isinstance(inputs, tuple) and len(inputs) == 2 and hasattr(inputs[1], "read")
    listed: list[Any] = [inputs] if is_stream or isinstance(inputs, str | os.PathLike) else list(inputs)
    if not listed:
        raise refusal("paths", "name at least one file or folder")
    try:
        with ExitStack() as copies:
            given = [sources.given(item, copies) for item in listed]
            if chosen.human:
                _check_speakers(_Import(target, user_id, chosen.model_copy(update={"dry_run": True})), given)
            return _Import(target, user_id, chosen, progress, mask_secrets).run(given, _store)
    except sqlite3.Error as error:
        raise UnavailableError(
            f"the temporary folder cannot be used ({error}); free some space or set TMPDIR, then import again"
        ) from None


def _store(conversation: Conversation, file: FileImport) -> None:
    if not (conversation.title or conversation.name or file.source.name == STANDARD_INPUT):
        conversation.title = PurePosixPath(file.source.name).name.split(".")[0]
    agently.store_memo(conversation.memo, SessionWriter(conversation, file).write(), file)


def _check_speakers(trial: "_Import", inputs: list[InputFile]) -> None:
    """Read the files without writing. With a wrong name in `human`, the user would become a bot."""
    found: dict[str, str] = {}

    def note_speakers(conversation: Conversation, file: FileImport) -> None:
        bodies = (draft.body for draft in conversation.drafts if draft.body.get("role") in ("user", "assistant"))
        found.update({(name := str(body.get("name") or body["role"]).strip()).casefold(): name for body in bodies})

    trial.run(inputs, note_speakers)
    missing = [name for name in trial.options.human if name.strip().casefold() not in found]
    if missing and found:
        names = speakers.listed(missing), speakers.listed(found.values())
        raise refusal("human", "no speaker is called {}; found {}".format(*names))


@dataclass
class _Import:
    target: Any
    user_id: str
    options: ImportOptions
    progress: Listener = lambda *_: None
    mask_secrets: bool = True

    def run(self, inputs: list[InputFile], take: Callable[[Conversation, FileImport], None]) -> ImportReport:
        self._zone = zone_named(self.options.timezone) if self.options.timezone else None
        self._take, self._tally, self._scratch = take, Tally(), Scratch()
        with closing(self._scratch.db):
            planned = [(item, sources.files_in(item, self._tally)) for item in inputs]
            self._done_bytes, self._total_bytes = 0, sum(file.size for _, files in planned for file in files)
            for item, files in planned:
                before, known = self._tally.outcomes, self._tally.formats.total()
                for file in files:
                    self._unpack(file)
                # Among an agent's many transcripts, some always hold nothing.
                if before == self._tally.outcomes and (len(inputs) == 1 or known == self._tally.formats.total()):
                    self._tally.fail(item.name, None, f"holds no messages to import. {_KNOWN_FORMATS}")
        return self._tally.report(dry_run=self.options.dry_run)

    def _unpack(self, file: InputFile) -> None:
        @contextmanager
        def watched() -> Iterator[IO[bytes]]:
            with file.open() as stream:
                self._tally.on_stored = lambda: self._advance(start + stream.tell())
                yield stream

        start = self._done_bytes
        sources.Unpacker(file.size, self._tally, self._read).unpack(replace(file, open=watched))
        self._advance(start + file.size)

    def _advance(self, done_bytes: int) -> None:
        self._done_bytes = max(self._done_bytes, done_bytes)
        doing = f"Reading ({self._tally.added + self._tally.duplicates:,} messages)"
        self.progress(doing, self._done_bytes, self._total_bytes)

    def _read(self, source: InputFile, stream: IO[bytes]) -> None:
        times, tally = TimeParser(self.options.date_order, self._zone), self._tally
        file = FileImport(source, self.target, self.user_id, self.options, times, tally, self._scratch)
        file.mask_secrets = self.mask_secrets
        before, passed_over = tally.outcomes, tally.skipped_by_reason + tally.left_out
        with ExitStack() as opened:
            opened.callback(self._scratch.clear_spools)
            if (found := _open(stream, file, opened)) is None:
                tally.skip_file(source.name)
                return
            name, conversations, may_be_silent = found
            tally.formats[name] += 1
            for conversation in conversations:
                self._take(conversation, file)
        if before == tally.outcomes and (file.puzzled or not may_be_silent):
            gave = "; ".join(list(tally.skipped_by_reason + tally.left_out - passed_over)[:5]) or "nothing"
            file.fail(None, f"holds no messages that can be read. As {name}, it gave only: {gave}")
        elif before == tally.outcomes:
            tally.skip_file(source.name, "file without messages")


def _open(stream: IO[bytes], file: FileImport, opened: ExitStack) -> tuple[str, Iterator[Conversation], bool] | None:
    """Return the file's format, its conversations, and whether it may have none. None is for a file that is no chat."""
    source, head, encoding = file.source, "", file.options.encoding
    suffix = PurePosixPath(source.name.lower()).suffix
    stream.seek(0)
    try:
        if (start := stream.read(1 << 20)).startswith(b"SQLite format 3\0"):
            return "opencode", opened.enter_context(open_database(source.path, file)), True
        text = opened.enter_context(as_text(stream, guess := encoding or detect_encoding(start)))
        if not (head := text.read(1 << 16)).strip() and not text.read(1):
            return "empty", iter(()), True
        # A heading row is a weak signature: notes and source code that lie among chats can have one too.
        if (source.expected or suffix in (".txt", ".tab")) and (table := tables.open_table(text, file)):
            found = "table", table, False
        else:
            chosen, entries = recognise(read_entries(text, file))
            found = chosen.name, chosen.read(entries, file), chosen.may_be_silent
    except UnknownShapeError as error:
        if source.expected or (suffix in sources.CHAT_SUFFIXES and speakers.looks_like_chat(head)):
            raise UnreadableError(str(error) if error.line else f"{error}. {_KNOWN_FORMATS}", error.line) from None
        return None
    if not encoding and not guess.startswith("utf"):
        file.notice(f"is not UTF-8 and was read as {guess}; if that is wrong, pass --encoding")
    return found
