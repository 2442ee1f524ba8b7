"""Where the hooks of one user and one store keep their own files. It imports little, as every hook needs it."""

import hashlib
import json
import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs

_LOG_BYTES = 1_000_000


def digest(*parts: object) -> str:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=10).hexdigest()


def data_folder(given: str | None) -> Path:
    """The same as `Settings.data_dir`, which takes longer to import than a hook may take in all."""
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
        return self.data_dir / "hooks" / digest(self.user, self.url, self.tenant)

    @property
    def inbox(self) -> Path:
        """Holds a file for each event that is not stored yet."""
        return self.path / "inbox"

    def left_out_mark(self, session: str) -> Path:
        return self.path / f"{digest(session)}.left-out"

    def make(self) -> None:
        _make_private(self.data_dir, self.path.parent, self.path, self.inbox)


def log_file(data_dir: Path) -> Path:
    return data_dir / "hooks" / "log"


def log(data_dir: Path, text: str) -> None:
    _make_private(data_dir, (file := log_file(data_dir)).parent)
    if file.exists() and file.stat().st_size > _LOG_BYTES:
        file.replace(file.with_suffix(".old"))
    with file.open("a", encoding="utf-8", errors="backslashreplace") as lines:
        lines.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {text}\n")


def _make_private(*folders: Path) -> None:
    for each in folders:
        each.mkdir(mode=0o700, parents=True, exist_ok=True)


def socket_name() -> str:
    """Other settings, or another installation, get a resident of their own."""
    settings = sorted(pair for pair in os.environ.items() if pair[0].startswith("LONGTHREAD_"))
    return f"{digest(settings, sys.prefix, __file__, Path(__file__).stat().st_mtime)}.socket"


def write_whole(file: Path, value: Any) -> None:
    draft = file.with_name(f".{file.name}.draft")
    draft.write_text(json.dumps(value), encoding="ascii")
    draft.replace(file)
