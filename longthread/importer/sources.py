"""Finds the files behind a path: in folders, and in zip, gzip and tar archives, which are read in place."""

import gzip
import io
import lzma
import mimetypes
import os
import re
import stat
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath
from typing import IO

from longthread.importer import limits
from longthread.importer.limits import UnreadableError
from longthread.importer.tally import Tally

READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError)

_CHUNK = 1 << 20
_DATA_SUFFIXES = {".json", ".jsonl", ".ndjson", ".json5", ".csv", ".tsv"}
_ARCHIVE_SUFFIXES = {".zip", ".gz", ".tgz", ".tar"}
_CONVERSATIONS = re.compile(r"conversations(-\d+)?\.json")
# Names never decide how a file is read, only whether it is a failure that it holds no chat.
_COMPANIONS = re.compile(
    r"(users?|user_settings|projects|memories|message_feedback|model_comparisons|shared_conversations"
    r"|export_manifest|sessions-index|session_index|history|journal|.*\.meta)\.jsonl?"
)
# What was uploaded to a chat or printed by a tool can look like a chat without being the user's.
_NOT_OWN = re.compile(r"(^|/)(__MACOSX/|tool-results/|\._|file[-_][0-9A-Za-z]{20})")


@dataclass(frozen=True)
class Source:
    """One file's bytes. The stream can be rewound."""

    name: str
    stream: IO[bytes]
    modified: datetime | None = None
    named: bool = True
    """The user pointed at this very file, so it is a failure if it yields no message."""
    expected: bool = True
    """Its name and place suggest chats, so it is a failure if its shape is unknown."""
    depth: int = 0

    @property
    def may_be_table(self) -> bool:
        """A heading row is a weak signature: notes and source code that lie among chats can have one too."""
        return self.expected or self.name.lower().endswith((".txt", ".tab"))


@dataclass
class _Allowance:
    """What one file on disk may still expand to."""

    compressed: int
    used: int = 0

    def check(self, size: int) -> None:
        by_ratio = max(limits.EXPANSION_ALLOWANCE, self.compressed * limits.MAX_EXPANSION)
        if self.used + size > min(by_ratio, limits.MAX_EXPANDED_BYTES):
            raise UnreadableError(
                f"expands beyond the limit for an archive ({limits.MAX_EXPANDED_BYTES >> 30} GiB, or "
                f"{limits.MAX_EXPANSION} times its size); if it is sound, unpack it and import the folder"
            )

    def take(self, size: int) -> None:
        self.check(size)
        self.used += size


def files_under(path: Path, tally: Tally) -> list[tuple[Path, int]]:
    """The regular files in a folder with their sizes, in name order. Links to folders are not followed."""
    found = []

    def unreadable(error: OSError) -> None:
        tally.fail(str(error.filename), None, explain(error))

    for folder, subfolders, names in os.walk(path, onerror=unreadable):
        subfolders[:] = sorted(set(subfolders) - {".git", "node_modules"})
        for name in sorted(names):
            try:
                status = (file := Path(folder, name)).stat()
            except OSError as error:
                unreadable(error)
                continue
            if stat.S_ISREG(status.st_mode):
                found.append((file, status.st_size))
    return found


def is_export(names: Sequence[str]) -> bool:
    """These files are a vendor's export, whose other files need not be chats."""
    return any(_CONVERSATIONS.fullmatch(PurePosixPath(name).name) for name in names)


def worth_opening(name: str) -> bool:
    kind = mimetypes.guess_type("/" + name.replace(":", ""))[0] or ""
    media = kind.startswith(("image/", "audio/", "video/", "font/", "text/html", "application/pdf", "application/vnd"))
    return not _NOT_OWN.search(name) and (not media or PurePosixPath(name).suffix.lower() in _DATA_SUFFIXES)


def expects_chats(name: str, *, in_export: bool = False) -> bool:
    path = PurePosixPath(name.lower())
    if in_export:
        return bool(_CONVERSATIONS.fullmatch(path.name))
    return path.suffix in _DATA_SUFFIXES | _ARCHIVE_SUFFIXES and not _COMPANIONS.fullmatch(path.name)


def modified_at(seconds: float) -> datetime | None:
    """A file's date, unless it is one of the placeholders that archivers write."""
    return datetime.fromtimestamp(int(seconds), UTC) if 1e9 < seconds < 1e10 else None


def explain(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"cannot be read: {error.strerror}"
    return f"the archive is damaged or incomplete ({error}); download or pack it again"


@contextmanager
def rewindable(stream: IO[bytes]) -> Iterator[IO[bytes]]:
    """The stream itself if it can be read again from the start, else a temporary copy."""
    if stream.seekable() and stream.tell() == 0:
        yield stream
    else:
        with _copy(stream, _Allowance(limits.MAX_EXPANDED_BYTES)) as copy:
            yield copy


@contextmanager
def _copy(stream: IO[bytes], allowance: _Allowance) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile() as copy:
        while chunk := stream.read(_CHUNK):
            allowance.check(copy.tell() + len(chunk))
            copy.write(chunk)
        copy.seek(0)
        yield copy


class Unpacker:
    """Hands each plain file inside one source to `read`. One bad member does not stop the others."""

    def __init__(self, size: int, tally: Tally, read: Callable[[Source], None]) -> None:
        self._allowance = _Allowance(size)
        self._tally = tally
        self._read = read

    def unpack(self, source: Source) -> None:
        with self._reporting(source.name):
            head = source.stream.read(265)
            source.stream.seek(0)
            if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
                self._zip(_deeper(source))
            elif head.startswith(b"\x1f\x8b"):
                self._gzip(_deeper(source))
            elif head[257:265] in (b"ustar\x0000", b"ustar  \x00"):
                self._tar(_deeper(source))
            else:
                self._read(source)

    @contextmanager
    def _reporting(self, name: str) -> Iterator[None]:
        try:
            yield
        except UnreadableError as error:
            self._tally.fail(name, error.line, str(error))
        except READ_ERRORS as error:
            self._tally.fail(name, None, explain(error))

    def _gzip(self, source: Source) -> None:
        # Gzip states no size that can be trusted. Measuring it first refuses a bomb before anything is written.
        with gzip.GzipFile(fileobj=source.stream, mode="rb") as expanded:
            while chunk := expanded.read(_CHUNK):
                self._allowance.take(len(chunk))
            expanded.seek(0)
            self.unpack(replace(source, stream=expanded))  # type: ignore[arg-type]

    def _zip(self, source: Source) -> None:
        if source.depth == 1:
            self._zip_members(source)
            return
        # A zip is read from its end and by jumps, and each jump back in a compressed stream starts it over.
        with _copy(source.stream, _Allowance(limits.MAX_EXPANDED_BYTES)) as copy:
            self._zip_members(replace(source, stream=copy))

    def _zip_members(self, source: Source) -> None:
        with _zip_faults():
            archive = zipfile.ZipFile(source.stream)
        with archive:
            members = sorted((info for info in archive.infolist() if info.filename[-1:] != "/"), key=_member_name)
            _check_count(len(members))
            names = [_member_name(info) for info in members]
            if "[Content_Types].xml" in names:
                raise UnreadableError("is an Office document; save a spreadsheet as CSV and import that")
            self._allowance.take(sum(info.file_size for info in members if worth_opening(_member_name(info))))
            in_export = is_export(names)
            for name, info in zip(names, members, strict=True):
                with self._reporting(f"{source.name}/{name}"):
                    if self._wanted(source, name):
                        with _zip_faults():
                            stream = archive.open(info)
                        with stream:
                            self.unpack(_member(source, name, stream, _zip_time(info), in_export))

    def _tar(self, source: Source) -> None:
        with tarfile.open(fileobj=source.stream, mode="r:") as archive:
            members = []
            for number, info in enumerate(archive, 1):
                _check_count(number)
                if info.isreg() and not info.issparse():
                    members.append(info)
            in_export = is_export([info.name for info in members])
            for info in members:
                if self._wanted(source, info.name) and (stream := archive.extractfile(info)):
                    with _copy(stream, _Allowance(limits.MAX_EXPANDED_BYTES)) as copy:
                        self.unpack(_member(source, info.name, copy, modified_at(info.mtime), in_export))

    def _wanted(self, archive: Source, name: str) -> bool:
        if not (wanted := worth_opening(name)):
            self._tally.skip_file(f"{archive.name}/{name}")
        return wanted


def _member(archive: Source, name: str, stream: IO[bytes], modified: datetime | None, in_export: bool) -> Source:
    expected = archive.expected and expects_chats(name, in_export=in_export)
    return Source(f"{archive.name}/{name}", stream, modified or archive.modified, False, expected, archive.depth)


def _deeper(source: Source) -> Source:
    if source.depth == limits.MAX_ARCHIVE_DEPTH:
        raise UnreadableError(f"archives are nested more than {limits.MAX_ARCHIVE_DEPTH} deep; unpack the outer ones")
    return replace(source, depth=source.depth + 1)


def _check_count(members: int) -> None:
    if members > limits.MAX_ARCHIVE_MEMBERS:
        raise UnreadableError(f"holds more than {limits.MAX_ARCHIVE_MEMBERS:,} files; unpack it and import the folder")


@contextmanager
def _zip_faults() -> Iterator[None]:
    """zipfile reports passwords, unknown methods and garbled names with general-purpose exceptions."""
    try:
        yield
    except (RuntimeError, ValueError, OverflowError) as error:
        cause = "is protected by a password" if "password" in str(error) else f"cannot be unpacked ({error})"
        raise UnreadableError(f"{cause}; unpack it yourself and import the folder") from None


def _member_name(info: zipfile.ZipInfo) -> str:
    return info.filename.replace("\\", "/")


def _zip_time(info: zipfile.ZipInfo) -> datetime | None:
    with suppress(ValueError):
        return modified_at(datetime(*info.date_time, tzinfo=UTC).timestamp())
    return None


def size_of(stream: IO[bytes]) -> int:
    size = stream.seek(0, io.SEEK_END)
    stream.seek(0)
    return size
