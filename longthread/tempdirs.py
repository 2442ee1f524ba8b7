"""Folders for files in the making, which do not outlast the next attempt even if their process is killed."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

_PREFIX = ".longthread-draft-"
_LOCK = "lock"


@contextmanager
def temporary_folder(parent: Path) -> Iterator[Path]:
    """A new folder in `parent`, locked while in use. Those there that no process has locked are removed first."""
    for lock in parent.glob(f"{_PREFIX}*/{_LOCK}"):
        with suppress(Timeout, OSError), FileLock(lock, blocking=False):
            shutil.rmtree(lock.parent)
    with tempfile.TemporaryDirectory(dir=parent, prefix=_PREFIX) as folder, FileLock(Path(folder, _LOCK)):
        yield Path(folder)
