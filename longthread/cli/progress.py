"""Progress bars, on standard error."""

from collections.abc import Callable

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from longthread.cli.target import Target
from longthread.records.messages import Status
from longthread.waiting import wait_until_done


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
    with progress_bars() as progress:
        bar = progress.add_task("Indexing", total=(total := max(sum(status.backlog.values()), 1)))

        def draw(status: Status) -> None:
            progress.update(bar, completed=max(total - sum(status.backlog.values()), 0))

        draw(status := wait_until_done(ask, watch=draw))
    return status
