"""Progress bars, on standard error."""

from collections.abc import Callable

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from longthread.cli.target import Target
from longthread.records.messages import Status
from longthread.waiting import wait_until_done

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
    return wait_with_bars(lambda: target.status(user_id))


def wait_with_bars(ask: Callable[[], Status]) -> Status:
    """Wait until the background work is done. Interrupting it loses nothing."""
    if not (status := ask()).pending:
        return status
    total = max(1, *(_left(status, kinds) for kinds in _BARS.values()))
    with progress_bars() as progress:
        bars = {progress.add_task(name, total=total): kinds for name, kinds in _BARS.items()}

        def draw(status: Status) -> None:
            for bar, kinds in bars.items():
                progress.update(bar, completed=max(total - _left(status, kinds), 0))

        draw(status := wait_until_done(ask, watch=draw))
    return status


def _left(status: Status, kinds: tuple[str, ...]) -> int:
    return sum(status.backlog.get(kind, 0) for kind in kinds)
