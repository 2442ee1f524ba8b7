"""The folder through which the processes of one server share their metrics and rate limits."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from longthread.errors import UnavailableError
from longthread.tempdirs import temporary_folder

_MEMORY = Path("/dev/shm")  # where a full disk does not matter, and nothing clears old files away


@dataclass(frozen=True)
class CommonFolder:
    path: Path

    @property
    def buckets(self) -> Path:
        return self.path / "buckets"

    def join(self) -> None:
        """Count this process's metrics in. It must not have imported prometheus_client yet."""
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(self.path)

    def note_process(self, name: str, pid: int | None) -> None:
        """None if it has ended. What it counted stays, but its requests are no longer in flight."""
        from prometheus_client.multiprocess import mark_process_dead

        with suppress(OSError):  # the server matters more than its metrics
            if (before := self.processes().get(name)) is not None:
                (self.path / f"{name}.{before}.pid").unlink()
                mark_process_dead(before, str(self.path))  # type: ignore[no-untyped-call]
            if pid is not None:
                (self.path / f"{name}.{pid}.pid").touch()

    def processes(self) -> dict[str, int]:
        return {name: int(pid) for name, pid in (file.stem.split(".") for file in self.path.glob("*.pid"))}


@contextmanager
def common_folder() -> Iterator[CommonFolder]:
    parent = _MEMORY if os.access(_MEMORY, os.W_OK) else Path(tempfile.gettempdir())
    with ExitStack() as made:
        try:
            path = made.enter_context(temporary_folder(parent))
        except OSError as error:
            raise UnavailableError(f"--workers needs a folder in {parent}: {error.strerror}.") from None
        yield CommonFolder(path)
