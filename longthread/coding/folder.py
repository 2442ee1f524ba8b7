"""Where the hooks keep their own files. Every hook needs it, so it is light."""

import os
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from longthread.errors import ConfigurationError, InvalidInputError
from longthread.importer.projects import digest

PING = "Ping"
"""The name of an event that only asks the daemon to store what waits, and to say what goes wrong."""
_LOG_BYTES = 1_000_000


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
    """Other settings, or another installation, get a daemon of their own. An upgrade by uv keeps a file's mtime."""
    settings = sorted(pair for pair in os.environ.items() if pair[0].startswith("LONGTHREAD_"))
    return f"{digest(settings, sys.prefix, __file__, Path(__file__).stat().st_ctime)}.socket"
