"""Log lines for a long-running process: structured, tied to their request, and free of what people wrote."""

import json
import logging
import os
import queue
import sys
import threading
import time
import traceback
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from logging.handlers import QueueHandler, QueueListener
from pathlib import Path
from typing import Any

from longthread.errors import LongthreadError
from longthread.settings import Settings

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)

_TRUSTED = ("longthread", "uvicorn")
_MOST_WAITING = 10_000
_DRAIN_SECONDS = 2


def configure_logging(settings: Settings) -> None:
    """Take over the process's logging, warnings and uncaught errors in threads included."""
    lines: queue.Queue[logging.LogRecord] = queue.Queue(_MOST_WAITING)
    _Writer(lines).start()
    handler = _Queued(lines)
    logging.raiseExceptions = False  # a line that finds the queue full is dropped, and its arguments are not printed
    handler.setFormatter(
        Lines(as_json=settings.log_format == "json" or not (settings.log_format or sys.stderr.isatty()))
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("longthread").setLevel(settings.log_level.upper())
    logging.captureWarnings(True)
    threading.excepthook = lambda crash: logging.getLogger(__name__).error("A thread ended.", exc_info=crash.exc_value)


class Lines(logging.Formatter):
    """Makes one line of each record, with whatever it carries in `extra={"fields": {...}}`.

    Exceptions and other libraries' messages may quote their input, so only their types and places are shown.
    """

    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        when = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        level, message = record.levelname.lower(), _message(record)
        given: dict[str, Any] = {"request_id": request_id.get(), **getattr(record, "fields", {})}
        if record.exc_info and (error := record.exc_info[1]):
            given["error"] = _described(error)
            given["stack"] = [
                f"{_place(frame.f_code.co_filename, line)} {frame.f_code.co_name}"
                for frame, line in traceback.walk_tb(error.__traceback__)
            ]
        fields = {name: value for name, value in given.items() if value is not None}
        if self._as_json:
            return json.dumps({"time": when, "level": level, "logger": record.name, "message": message, **fields})
        pairs = (f"{name}={json.dumps(value)}" for name, value in fields.items())
        return " ".join([when, level, message if message.isprintable() else json.dumps(message), *pairs])


def _message(record: logging.LogRecord) -> str:
    if record.name.partition(".")[0] not in _TRUSTED:
        return f"A library logged a message at {_place(record.pathname, record.lineno)}."
    if not (record.args and isinstance(record.args, tuple)):
        return record.getMessage().strip()
    return str(record.msg) % tuple(_described(arg) if isinstance(arg, BaseException) else arg for arg in record.args)


def _described(error: BaseException) -> str:
    """Our own errors about a store or a model are written for the operator. One about a field may quote its value."""
    return str(error) if isinstance(error, LongthreadError) and error.field is None else type(error).__name__


def _place(file: str, line: int) -> str:
    return f"{'/'.join(Path(file).parts[-2:])}:{line}"


class _Queued(QueueHandler):
    """A pipe that nobody reads must cost log lines, and neither stop the server nor keep it from exiting."""

    queue: queue.Queue[logging.LogRecord]

    def flush(self) -> None:
        deadline = time.monotonic() + _DRAIN_SECONDS
        while self.queue.unfinished_tasks and time.monotonic() < deadline:
            time.sleep(0.01)


class _Writer(QueueListener):
    def handle(self, record: logging.LogRecord) -> None:
        """It holds no stream's lock while it waits, since the interpreter needs those to exit."""
        with suppress(OSError):
            os.write(2, f"{record.msg}\n".encode(errors="backslashreplace"))
