"""Progress bars, on standard error."""

import time

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn, TimeRemainingColumn

from longthread.cli.target import Target
from longthread.errors import UnavailableError
from longthread.records.messages import Status

# Each bar, with the kinds of job that a message has to pass before it counts there.
_BARS = {
    "Keywords": ("index",),
    "Vectors, the user's turns": ("index", "embed_user"),
    "Vectors, the rest": ("index", "embed_rest"),
    "Entities": ("index", "link"),
}


def progress_bars() -> Progress:
    console = Console(stderr=True)
    label = TextColumn("{task.description}", markup=False)
    columns = (label, BarColumn(), TaskProgressColumn(), TimeRemainingColumn(elapsed_when_finished=True))
    return Progress(*columns, console=console, refresh_per_second=4, speed_estimate_period=120, redirect_stdout=False)


def wait_for_indexing(target: Target, user_id: str) -> Status:
    """Until the user's background work is done. Interrupting it loses nothing."""
    status = target.status(user_id)
    if not status.pending:
        return status
    total = max(1, *(_left(status, kinds) for kinds in _BARS.values()))
    with progress_bars() as progress:
        bars: dict[TaskID, tuple[str, ...]] = {progress.add_task(name, total=total): k for name, k in _BARS.items()}
        while True:
            for bar, kinds in bars.items():
                progress.update(bar, completed=max(total - _left(status, kinds), 0))
            if not status.pending:
                return status
            if status.stalled:
                raise UnavailableError(f"The messages are stored, but indexing waits. {' '.join(status.errors)}")
            time.sleep(0.2)
            status = target.status(user_id)


def _left(status: Status, kinds: tuple[str, ...]) -> int:
    return sum(status.backlog.get(kind, 0) for kind in kinds)
