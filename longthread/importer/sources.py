"""Finds the files behind a path: in folders, and in zip, gzip and tar archives, which are read in place."""
# os.path answers False for a path that cannot be examined, where pathlib raises. Opening it then tells the cause.
# ruff: noqa: PTH110, PTH112, PTH113, PTH123, PTH202, PTH204

import gzip
import lzma
import mimetypes
import os
import re
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO, Any

from longthread.importer import limits
from longthread.importer.limits import UnreadableError
from longthread.importer.readers import InputFile, Tally

_CHUNK = 1 << 20
_DATA_SUFFIXES = {".json", ".jsonl", ".ndjson", ".json5", ".csv", ".tsv"}
_PROSE_SUFFIXES = {"", ".md", ".markdown", ".txt", ".log"}
_ARCHIVE_SUFFIXES = {".zip", ".gz", ".tgz", ".tar"}
_CONVERSATIONS = re.compile(r"conversations(-\d+)?\.json")
# Names never decide how a file is read, only whether it is a failure that it holds no chat.
_COMPANIONS = re.compile(
    r"(users?|user_settings|projects|memories|message_feedback|model_comparisons|shared_conversations"
    r"|export_manifest|sessions-index|session_index|journal|logs|.*\.meta)\.jsonl?|history\.jsonl"
)
# What was uploaded to a chat or printed by a tool can look like a chat without being the user's.
_NOT_OWN = re.compile(r"(^|/)(__MACOSX/|tool-results/|\._|file[-_][0-9A-Za-z]{20})")


def may_be_chat(name: str) -> bool:
    """A chat could be saved under this name, as it would not be under that of a program."""
    return PurePosixPath(name.lower()).suffix in _DATA_SUFFIXES | _PROSE_SUFFIXES


def files_at(path: str, tally: Tally) -> list[InputFile]:
    """Return the file itself, or those of a folder in name order. Links to folders are not followed."""
    if not os.path.isdir(path):
        return [_on_disk(path)]
    found: list[Path] = []
    for folder, subfolders, names in os.walk(path, onerror=lambda error: _fail(tally, str(error.filename), error)):
        subfolders[:] = sorted(set(subfolders) - {".git", "node_modules"})
        paths = (Path(folder, name) for name in sorted(names))
        found += [file for file in paths if os.path.isfile(file) or not os.path.exists(file)]
    exports = {file.parent for file in found if file.name in ("chat.html", "user.json", "users.json")}
    exports &= {file.parent for file in found if _CONVERSATIONS.fullmatch(file.name)}
    files = []
    for file in found:
        if _worth_opening(file.relative_to(path).as_posix()):
            expected = _expects_chats(file.name, in_export=not exports.isdisjoint(file.parents))
            files.append(replace(_on_disk(str(file)), named=False, expected=expected))
        else:
            tally.skip_file(str(file))
    return files


def _on_disk(path: str) -> InputFile:
    if not os.path.isfile(path):
        return InputFile(path)
    return InputFile(path, _modified_at(os.path.getmtime(path)), os.path.getsize(path), path=Path(path))


def _worth_opening(name: str) -> bool:
    kind = mimetypes.guess_type("/" + name.replace(":", ""))[0] or ""
    media = kind.startswith(("image/", "audio/", "video/", "font/", "text/html", "application/pdf", "application/vnd"))
    return not _NOT_OWN.search(name) and (not media or PurePosixPath(name).suffix.lower() in _DATA_SUFFIXES)


def _expects_chats(name: str, *, in_export: bool) -> bool:
    """The other files of a vendor's export need not be chats."""
    path = PurePosixPath(name.lower())
    if in_export:
        return bool(_CONVERSATIONS.fullmatch(path.name))
    return path.suffix in _DATA_SUFFIXES | _ARCHIVE_SUFFIXES and not _COMPANIONS.fullmatch(path.name)


def _modified_at(seconds: float) -> datetime | None:
    """Return a file's date, unless it is one of the placeholders that archivers write."""
    return datetime.fromtimestamp(int(seconds), UTC) if 1e9 < seconds < 1e10 else None


@contextmanager
def reporting(tally: Tally, name: str) -> Iterator[None]:
    """A file that cannot be read is one failure, and does not stop the others."""
    try:
        yield
    except UnreadableError as error:
        tally.fail(name, error.line, str(error))
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError) as error:
        _fail(tally, name, error)


def _fail(tally: Tally, name: str, error: Exception) -> None:
    if isinstance(error, OSError) and error.strerror:
        tally.fail(name, None, f"cannot be read: {error.strerror}")
    else:
        tally.fail(name, None, f"the archive is damaged or incomplete ({error}); download or pack it again")


@contextmanager
def opened(file: InputFile, given: IO[bytes] | None) -> Iterator[IO[bytes]]:
    """Yield the caller's stream, or else the file on disk, in a form that can be read again from the start."""
    if not given and "\0" in file.name:
        raise UnreadableError("is not a valid path")
    with (
        nullcontext(given) if given else open(file.name, "rb") as stream,
        nullcontext(stream) if stream.seekable() and stream.tell() == 0 else _copy(stream) as rewindable,
    ):
        yield rewindable


@contextmanager
def _copy(stream: IO[bytes]) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile() as copy:
        while chunk := stream.read(_CHUNK):
            _check_size(copy.tell() + len(chunk), limits.MAX_EXPANDED_BYTES)
            copy.write(chunk)
        copy.seek(0)
        yield copy


def _check_size(size: int, allowed: int) -> None:
    if size > min(allowed, limits.MAX_EXPANDED_BYTES):
        raise UnreadableError(
            f"expands beyond the limit for an archive ({limits.MAX_EXPANDED_BYTES >> 30} GiB, or "
            f"{limits.MAX_EXPANSION} times its size); if it is sound, unpack it and import the folder"
        )


_Member = tuple[str, datetime | None, Callable[[], AbstractContextManager[IO[bytes]]]]
"""A file in an archive has a name, a date and a way to open it."""


class Unpacker:
    """Hands each plain file inside one file on disk to `read`."""

    def __init__(self, size: int, tally: Tally, read: Callable[[InputFile, IO[bytes]], None]) -> None:
        self._allowed = max(limits.EXPANSION_ALLOWANCE, size * limits.MAX_EXPANSION)
        self._expanded = 0
        self._tally = tally
        self._read = read

    def unpack(self, file: InputFile, stream: IO[bytes], depth: int = 0) -> None:
        head = stream.read(265)
        stream.seek(0)
        if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            unpack = self._zip
        elif head.startswith(b"\x1f\x8b"):
            unpack = self._gzip
        elif head[257:265] in (b"ustar\x0000", b"ustar  \x00"):
            unpack = self._tar
        else:
            return self._read(file, stream)
        if depth == limits.MAX_ARCHIVE_DEPTH:
            raise UnreadableError(f"archives are nested more than {depth} deep; unpack the outer ones")
        return unpack(file, stream, depth + 1)

    def _expand_by(self, size: int) -> None:
        _check_size(self._expanded + size, self._allowed)
        self._expanded += size

    def _gzip(self, file: InputFile, stream: IO[bytes], depth: int) -> None:
        # Gzip states no size that can be trusted. Measuring it first refuses a bomb before anything is written.
        with gzip.GzipFile(fileobj=stream, mode="rb") as expanded:
            while chunk := expanded.read(_CHUNK):
                self._expand_by(len(chunk))
            expanded.seek(0)
            self.unpack(replace(file, path=None), expanded, depth)  # type: ignore[arg-type]

    def _zip(self, file: InputFile, stream: IO[bytes], depth: int) -> None:
        # A zip is read from its end and by jumps, and each jump back in a compressed stream starts it over.
        with _copy(stream) if depth > 1 else nullcontext(stream) as plain, _unzip(zipfile.ZipFile, plain) as archive:
            files = (info for info in archive.infolist() if not info.filename.endswith("/"))
            listed = sorted(((info.filename.replace("\\", "/"), info) for info in files), key=lambda pair: pair[0])
            _check_count(len(listed))
            if "[Content_Types].xml" in archive.namelist():
                raise UnreadableError("is an Office document; save a spreadsheet as CSV and import that")
            self._expand_by(sum(info.file_size for name, info in listed if _worth_opening(name)))
            members = [(name, _zip_time(info), partial(_unzip, archive.open, info)) for name, info in listed]
            self._unpack_members(file, members, depth)

    def _tar(self, file: InputFile, stream: IO[bytes], depth: int) -> None:
        with tarfile.open(fileobj=stream, mode="r:") as archive:
            _check_count(len(listed := list(islice(archive, limits.MAX_ARCHIVE_MEMBERS + 1))))
            files = (info for info in listed if info.isreg() and not info.issparse())
            members = [(each.name, _modified_at(each.mtime), partial(_untar, archive, each)) for each in files]
            self._unpack_members(file, members, depth)

    def _unpack_members(self, archive: InputFile, members: Sequence[_Member], depth: int) -> None:
        in_export = any(_CONVERSATIONS.fullmatch(PurePosixPath(inner).name) for inner, _, _ in members)
        for inner, modified, open_member in members:
            name = f"{archive.name}/{inner}"
            if not _worth_opening(inner):
                self._tally.skip_file(name)
                continue
            expected = archive.expected and _expects_chats(inner, in_export=in_export)
            member = InputFile(name, modified or archive.modified, named=False, expected=expected)
            with reporting(self._tally, name), open_member() as stream:
                self.unpack(member, stream, depth)


def _check_count(members: int) -> None:
    if members > limits.MAX_ARCHIVE_MEMBERS:
        raise UnreadableError(f"holds more than {limits.MAX_ARCHIVE_MEMBERS:,} files; unpack it and import the folder")


def _untar(archive: tarfile.TarFile, info: tarfile.TarInfo) -> AbstractContextManager[IO[bytes]]:
    return _copy(archive.extractfile(info))  # type: ignore[arg-type]  # a regular file always has a stream


def _unzip(opener: Callable[[Any], Any], what: object) -> Any:
    """zipfile reports passwords, unknown methods and garbled names with general-purpose exceptions."""
    try:
        return opener(what)
    except (RuntimeError, ValueError, OverflowError) as error:
        cause = "is protected by a password" if "password" in str(error) else f"cannot be unpacked ({error})"
        raise UnreadableError(f"{cause}; unpack it yourself and import the folder") from None


def _zip_time(info: zipfile.ZipInfo) -> datetime | None:
    with suppress(ValueError):
        return _modified_at(datetime(*info.date_time, tzinfo=UTC).timestamp())
    return None
