"""Where the hooks keep their own files, and which project a folder belongs to. Every hook needs it, so it is light."""

import hashlib
import os
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from longthread.errors import ConfigurationError, InvalidInputError

_LOG_BYTES = 1_000_000
_IGNORE_FILE = ".longthread-ignore"
_MOST_CHARS = 256


def digest(*parts: object) -> str:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=10).hexdigest()


def data_folder(given: str | None) -> Path:
    """Return `Settings.data_dir`, which takes longer to import than a hook may take in all."""
    default = os.environ.get("LONGTHREAD_DATA_DIR") or platformdirs.user_data_path("longthread", appauthor=False)
    return Path(given or default).expanduser().absolute()


@dataclass(frozen=True)
class Folder:
    data_dir: Path
    user: str
    url: str | None
    tenant: str | None

    @property
    def path(self) -> Path:
        """On a server the key names the tenant, so each key has a folder of its own."""
        key = [os.environ.get("LONGTHREAD_API_KEY", "").strip()] if self.url else []
        return self.data_dir / "hooks" / digest(self.user, self.url, self.tenant, *key)

    @property
    def inbox(self) -> Path:
        """This holds a file for each event that is not stored yet."""
        return self.path / "inbox"

    def left_out_mark(self, session: str) -> Path:
        return self.path / f"{digest(session)}.left-out"

    def check(self) -> None:
        if sys.platform == "win32":
            raise ConfigurationError("The hooks need Unix sockets, and do not run on Windows. Use WSL there.")
        if self.url and self.tenant is not None:
            raise InvalidInputError("--tenant cannot go with --url: there, LONGTHREAD_API_KEY names the tenant")

    def make(self) -> None:
        if self.url:  # Release 0.2.0 had one folder for all keys. The first key to come takes it over.
            with suppress(OSError):
                self.path.with_name(digest(self.user, self.url, self.tenant)).rename(self.path)
        for each in (self.data_dir, self.path.parent, self.path, self.inbox):
            each.mkdir(mode=0o700, parents=True, exist_ok=True)


def log_file(data_dir: Path) -> Path:
    return data_dir / "hooks" / "log"


def log(data_dir: Path, text: str) -> None:
    for each in (data_dir, (file := log_file(data_dir)).parent):
        each.mkdir(mode=0o700, parents=True, exist_ok=True)
    if file.exists() and file.stat().st_size > _LOG_BYTES:
        file.replace(file.with_suffix(".old"))
    with file.open("a", encoding="utf-8", errors="backslashreplace") as lines:
        lines.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {text}\n")


def socket_name() -> str:
    """Other settings, or another installation, get a daemon of their own."""
    settings = sorted(pair for pair in os.environ.items() if pair[0].startswith("LONGTHREAD_"))
    return f"{digest(settings, sys.prefix, __file__, Path(__file__).stat().st_mtime)}.socket"


def project_root(folder: Path) -> Path:
    """Return the root of the repository, or of a linked worktree's main one. Outside any, return the folder."""
    for each in (folder, *folder.parents):
        if (git := each / ".git").is_file():
            own = each / git.read_text(errors="surrogateescape").removeprefix("gitdir:").strip()
            if (own / "commondir").is_file():  # A submodule has none.
                common = (own / (own / "commondir").read_text(errors="surrogateescape").strip()).resolve()
                return common.parent if common.name == ".git" else common
        if git.exists():
            return each
    return folder


def project_name(root: Path) -> str:
    """Return the path itself, where it can be an id."""
    if len(path := str(root)) <= _MOST_CHARS and path.isprintable():
        return path
    return f"{''.join(filter(str.isprintable, path[-200:]))}-{digest(path)}"


def is_left_out(*folders: Path) -> bool:
    return any((each / _IGNORE_FILE).exists() for folder in folders for each in (folder, *folder.parents))
