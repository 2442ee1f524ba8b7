"""Finds the files behind a path: in folders, and in zip, gzip and tar archives, which are read in place."""
# os.path answers False for a path that cannot be examined, where pathlib raises. Opening it then tells the cause.
# ruff: noqa: PTH110, PTH111, PTH112, PTH113, PTH123, PTH202, PTH204

import calendar
import gzip
import lzma
import mimetypes
import os
import re
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO, Any, cast

from longthread.importer import limits
from longthread.importer.limits import UnreadableError
from longthread.importer.readers import InputFile, Tally

_CHUNK = 1 << 20
_DATA_SUFFIXES = {".json", ".jsonl", ".ndjson", ".json5", ".csv", ".tsv"}
CHAT_SUFFIXES = _DATA_SUFFIXES | {"", ".md", ".markdown", ".txt", ".log"}
_ARCHIVE_SUFFIXES = {".zip", ".gz", ".tgz", ".tar"}
_ARCHIVE = re.compile(rb"(?P<zip>PK\x03\x04|PK\x05\x06)|(?P<gzip>\x1f\x8b)|.{257}ustar(\x0000|  \x00)", re.DOTALL)
_MEDIA = ("image/", "audio/", "video/", "font/", "text/html", "application/pdf", "application/vnd")
_TOO_LARGE = "expands beyond the limit for an archive; if it is sound, unpack it and import the folder"
_CONVERSATIONS = re.compile(r"conversations(-\d+)?\.json")
# Names never decide how a file is read, only whether it is a failure that it holds no chat.
_COMPANIONS = re.compile(
    r"(users?|user_settings|projects|memories|message_feedback|model_comparisons|shared_conversations"
    r"|export_manifest|sessions-index|session_index|journal|logs|.*\.meta)\.jsonl?|history\.jsonl"
)
# What was uploaded to a chat or printed by a tool can look like a chat without being the user's.
_NOT_OWN = re.compile(r"(^|/)(__macosx/|tool-results/|\._|file[-_][0-9a-z]{20})")


def given(item: str | os.PathLike[str] | tuple[str, IO[bytes]], copies: ExitStack) -> InputFile:
    """Return a file or folder that the user named, in a form that can be read more than once, as a pipe cannot."""
    if isinstance(item, tuple):
        name, stream = item
    elif os.path.exists(name := os.path.expanduser(item)) and Path(name).is_fifo():
        stream = copies.enter_context(open(name, "rb"))  # noqa: SIM115
    else:
        return _on_disk(name)
    if not stream.seekable() or stream.tell():
        stream = copies.enter_context(_copy(stream))
    return InputFile(name, size=stream.seek(0, os.SEEK_END), open=lambda: nullcontext(stream))


def files_in(folder: InputFile, tally: Tally) -> list[InputFile]:
    """Return the files of a folder in name order, or else the file itself. Links to folders are not followed."""
    if not folder.path or not os.path.isdir(folder.path):
        return [folder]
    found = []
    for parent, subfolders, names in os.walk(folder.name, onerror=lambda error: _fail(tally, error.filename, error)):
        subfolders[:] = sorted(set(subfolders) - {".git", "node_modules"})
        paths = (str(Path(parent, name)) for name in sorted(names))
        found += [_on_disk(path) for path in paths if os.path.isfile(path) or not os.path.exists(path)]
    return list(_worth_opening(folder, found, tally))


def _on_disk(name: str) -> InputFile:
    modified, size = (os.path.getmtime(name), os.path.getsize(name)) if os.path.isfile(name) else (0, 0)
    return InputFile(name, _date(modified), size, path=Path(name), open=partial(_open, open, name, "rb"))


def _worth_opening(holder: InputFile, members: list[InputFile], tally: Tally) -> Iterator[InputFile]:
    """Skip the media of a folder or archive, and mark the members whose names and places suggest chats."""
    paths = [PurePosixPath(member.name.removeprefix(str(holder.path or holder.name)).lower()) for member in members]
    exports = {path.parent for path in paths if path.name in ("chat.html", "user.json", "users.json")}
    exports &= {path.parent for path in paths if _CONVERSATIONS.fullmatch(path.name)}
    for member, path in zip(members, paths, strict=True):
        kind = mimetypes.guess_type(f"/a{path.suffix}")[0] or ""
        if (kind.startswith(_MEDIA) and path.suffix not in _DATA_SUFFIXES) or _NOT_OWN.search(str(path)):
            tally.skip_file(member.name)
        elif exports.isdisjoint(path.parents):
            expected = path.suffix in _DATA_SUFFIXES | _ARCHIVE_SUFFIXES and not _COMPANIONS.fullmatch(path.name)
            yield replace(member, expected=holder.expected and expected)
        else:
            yield replace(member, expected=holder.expected and bool(_CONVERSATIONS.fullmatch(path.name)))


class Unpacker:
    """Hands each plain file inside one file to `read`. One that cannot be read fails, and does not stop the others."""

    def __init__(self, size: int, tally: Tally, read: Callable[[InputFile, IO[bytes]], None]) -> None:
        self._room = min(max(limits.EXPANSION_ALLOWANCE, size * limits.MAX_EXPANSION), limits.MAX_EXPANDED_BYTES)
        self._tally = tally
        self._read = read

    def unpack(self, file: InputFile, depth: int = 0) -> None:
        try:
            with file.open() as stream, ExitStack() as opened:
                if (members := self._members(file, stream, opened, depth)) is None:
                    return self._read(file, stream)
                for member in members:
                    self.unpack(member, depth + 1)
        except UnreadableError as error:
            self._tally.fail(file.name, error.line, str(error))
        except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError) as error:
            _fail(self._tally, file.name, error)

    def _members(self, file: InputFile, stream: IO[bytes], opened: ExitStack, depth: int) -> list[InputFile] | None:
        """Return the members of an archive, and None for any other file."""
        stream.seek(0)
        if not (signature := _ARCHIVE.match(stream.read(265))):
            return None
        if depth == limits.MAX_ARCHIVE_DEPTH:
            raise UnreadableError(f"archives are nested more than {depth} deep; unpack the outer ones")
        stream.seek(0)
        if signature["gzip"]:
            expanded = opened.enter_context(gzip.open(stream))  # noqa: SIM115
            # Gzip states no size that can be trusted. Measuring it first refuses a bomb before anything is written.
            while chunk := expanded.read(_CHUNK):
                self._expand_by(len(chunk))
            return [replace(file, path=None, open=lambda: nullcontext(cast(IO[bytes], expanded)))]
        # A zip is read from its end and by jumps, and each jump back in a compressed stream starts it over.
        stream = opened.enter_context(_copy(stream)) if depth and signature["zip"] else stream
        listed = (_zip_members if signature["zip"] else _tar_members)(stream, opened)
        if len(members := list(islice(listed, most := limits.MAX_ARCHIVE_MEMBERS))) == most and next(listed, None):
            raise UnreadableError(f"holds more than {most:,} files; unpack it and import the folder")
        members = [replace(m, name=f"{file.name}/{m.name}", modified=m.modified or file.modified) for m in members]
        members = list(_worth_opening(replace(file, path=None), members, self._tally))
        self._expand_by(sum(member.size for member in members))
        return members

    def _expand_by(self, size: int) -> None:
        if size > self._room:
            raise UnreadableError(_TOO_LARGE)
        self._room -= size


def _zip_members(stream: IO[bytes], opened: ExitStack) -> Iterator[InputFile]:
    archive = opened.enter_context(_open(zipfile.ZipFile, stream))
    if "[Content_Types].xml" in archive.namelist():
        raise UnreadableError("is an Office document; save a spreadsheet as CSV and import that")
    for info in sorted(archive.infolist(), key=lambda info: info.filename):
        if not (name := info.filename.replace("\\", "/")).endswith("/"):
            modified = _date(calendar.timegm(info.date_time)) if 1 <= info.date_time[1] <= 12 else None
            yield InputFile(name, modified, info.file_size, open=partial(_open, archive.open, info))


def _tar_members(stream: IO[bytes], opened: ExitStack) -> Iterator[InputFile]:
    """A member is copied, since it is read more than once and the archive may be compressed."""
    archive = opened.enter_context(tarfile.open(fileobj=stream, mode="r:"))  # noqa: SIM115
    for info in archive:
        if info.isreg() and not info.issparse() and (member := archive.extractfile(info)):
            yield InputFile(info.name, _date(info.mtime), open=partial(_copy, member))


@contextmanager
def _copy(stream: IO[bytes]) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile() as copy:
        while chunk := stream.read(_CHUNK):
            if copy.write(chunk) + copy.tell() > limits.MAX_EXPANDED_BYTES:
                raise UnreadableError(_TOO_LARGE)
        copy.seek(0)
        yield copy


def _open(opener: Callable[..., Any], *arguments: object) -> Any:
    """Passwords, unknown methods of compression and garbled names are all reported by general-purpose exceptions."""
    try:
        return opener(*arguments)
    except (RuntimeError, ValueError, OverflowError) as error:
        locked = "is protected by a password; unpack it yourself and import the folder"
        raise UnreadableError(locked if "password" in str(error) else f"cannot be opened ({error})") from None


def _fail(tally: Tally, name: str, error: Exception) -> None:
    if isinstance(error, OSError) and error.strerror:
        tally.fail(name, None, f"cannot be read: {error.strerror}")
    else:
        tally.fail(name, None, f"the archive is damaged or incomplete ({error}); download or pack it again")


def _date(seconds: float) -> datetime | None:
    """Return a file's date, unless it is one of the placeholders that archivers write."""
    return datetime.fromtimestamp(int(seconds), UTC) if 1e9 < seconds < 1e10 else None
