"""Progress bars, on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from longthread.cli.terminal import printable
from longthread.client import wait_until_done
from longthread.records.messages import Status


@contextmanager
def progress_bar(*, transient: bool = False) -> Iterator[Callable[[str, int, int | None], None]]:
    """Yield a function that is told what is being done, how much of it is done, and how much there is."""
    label = TextColumn("{task.description}", markup=False)
    columns = (label, BarColumn(), TaskProgressColumn(), TimeRemainingColumn(elapsed_when_finished=True))
    options: dict[str, Any] = {"refresh_per_second": 4, "speed_estimate_period": 120, "redirect_stdout": False}
    with Progress(*columns, console=Console(stderr=True), transient=transient, **options) as bars:
        task = bars.add_task("Starting", total=None)
        yield lambda doing, done, total: bars.update(task, description=printable(doing), completed=done, total=total)


def wait_for_indexing(ask: Callable[[], Status]) -> Status:
    """Wait until the background work is done. Interrupting it loses nothing."""
    if not (status := ask()).pending:
        return status
    total = max(sum(status.backlog.values()), 1)
    with progress_bar() as draw:
        status = wait_until_done(ask, watch=lambda now: draw("Indexing", total - sum(now.backlog.values()), total))
        draw("Indexing", total, total)
    return status
