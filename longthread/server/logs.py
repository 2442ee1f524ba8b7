"""Log lines for a long-running process: structured, tied to their request, and free of what people wrote."""

import atexit
import json
import logging
import os
import queue
import sys
import threading
import traceback
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime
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
    handler = _Unblocking(sys.stderr.fileno())
    handler.setFormatter(
        Lines(as_json=settings.log_format == "json" or not (settings.log_format or sys.stderr.isatty()))
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("longthread").setLevel(settings.log_level.upper())
    logging.captureWarnings(True)
    threading.excepthook = lambda crash: logging.getLogger(__name__).error("A thread ended.", exc_info=crash.exc_value)
    atexit.register(handler.drain)


class Lines(logging.Formatter):
    """One line for each record, with whatever it carries in `extra={"fields": {...}}`.

    Exceptions and other libraries' messages may quote their input, so only their types and places are shown.
    """

    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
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
            return json.dumps({"time": time, "level": level, "logger": record.name, "message": message, **fields})
        pairs = (f"{name}={json.dumps(value)}" for name, value in fields.items())
        return " ".join([time, level, message if message.isprintable() else json.dumps(message), *pairs])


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


class _Unblocking(logging.Handler):
    """Writes from a thread of its own: a pipe that nobody reads must cost log lines, not stop the server."""

    def __init__(self, descriptor: int) -> None:
        super().__init__()
        self._descriptor = descriptor
        self._lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._dropped = 0
        self._writer = threading.Thread(target=self._write, name="longthread-log", daemon=True)
        self._writer.start()

    def emit(self, record: logging.LogRecord) -> None:
        if self._lines.qsize() >= _MOST_WAITING:
            self._dropped += 1
            return
        if dropped := self._dropped:
            self._dropped = 0
            self.emit(logging.LogRecord(__name__, logging.WARNING, "", 0, "%d lines were dropped.", (dropped,), None))
        with suppress(TypeError, ValueError):  # the default would print the record's arguments
            self._lines.put(self.format(record))

    def drain(self) -> None:
        self._lines.put(None)
        self._writer.join(_DRAIN_SECONDS)

    def _write(self) -> None:
        while (line := self._lines.get()) is not None:
            data = f"{line}\n".encode(errors="backslashreplace")
            with suppress(OSError):
                while data:
                    data = data[os.write(self._descriptor, data) :]
