"""The log of a long-running process, on standard error, with no identifier in it.

Libraries and exceptions quote headers, URLs and file names. So of a library's message only the
words of its source code are written, and of an exception only its type and places.
"""

import logging
import os
import sys
import threading
import traceback
import warnings
from contextlib import suppress
from contextvars import ContextVar
from logging.handlers import QueueHandler, QueueListener
from pathlib import Path
from queue import SimpleQueue
from types import TracebackType
from typing import Any, Literal

from pythonjsonlogger.core import RESERVED_ATTRS, merge_record_extra
from pythonjsonlogger.json import JsonFormatter

LogFormat = Literal["auto", "json", "text"]
LogLevel = Literal["info", "debug"]
OWN, REQUESTS = "candidscan", "candidscan.requests"
QUOTES_ONLY_SETTINGS = ("streamlit.config", "streamlit.web.server.starlette.starlette_server")
WITHHELD = "The library's words are withheld."
STDERR = 2
MOST_WAITING_LINES, FLUSH_SECONDS = 5000, 1
request_id: ContextVar[str | None] = ContextVar("request_id", default=None)
LOG = logging.getLogger(OWN)


def start_logging(log_format: LogFormat, level: LogLevel = "info") -> None:
    """Send the whole process's log to standard error. `auto` is text on a terminal, else JSON.

    The waiting lines are written at exit. Before `os._exit`, call `logging.shutdown`.
    """
    is_text = log_format == "text" or (log_format == "auto" and sys.stderr.isatty())
    backlog = _Backlog(_TextFormatter() if is_text else _json_formatter())

    def divert(record: logging.LogRecord) -> bool:
        if _is_own(record) or record.levelno >= logging.WARNING:
            backlog.handle(_with_allowed_fields(record, backlog.dropped))
        return False

    def new_record(name: str | None, *args: Any, **kwargs: Any) -> logging.LogRecord:
        # Streamlit, uvicorn and DBOS add loggers and handlers of their own at any time, which
        # never reach the root logger. A logger's filter runs before any of its handlers.
        record = logging.LogRecord(name or "", *args, **kwargs)
        if name:
            logging.getLogger(name).addFilter(divert)
            _remove_identifiers(record)
        return record

    logging.setLogRecordFactory(new_record)
    logging.raiseExceptions = False  # or a message that does not fit its arguments prints them
    LOG.setLevel(level.upper())
    if is_text and level == "info":
        logging.getLogger(REQUESTS).setLevel(logging.WARNING)
    sys.excepthook = _uncaught
    threading.excepthook = lambda each: _uncaught(each.exc_type, each.exc_value, None)
    sys.unraisablehook = lambda each: _uncaught(each.exc_type, each.exc_value, None)
    warnings.showwarning = _warned


class _Backlog(QueueHandler):
    """Lines that wait to be written, so that a full pipe holds up only the listener's thread."""

    queue: SimpleQueue[Any]

    def __init__(self, formatter: logging.Formatter) -> None:
        super().__init__(SimpleQueue())
        self.setFormatter(formatter)
        self.dropped = 0
        _ToStandardError(self.queue).start()

    def enqueue(self, record: logging.LogRecord) -> None:
        if self.queue.qsize() < MOST_WAITING_LINES:
            self.queue.put(record)
        else:
            self.dropped += 1

    def flush(self) -> None:
        reached = threading.Event()
        self.queue.put(reached)
        reached.wait(FLUSH_SECONDS)


class _ToStandardError(QueueListener):
    def handle(self, record: logging.LogRecord | threading.Event) -> None:
        if isinstance(record, threading.Event):
            record.set()
            return
        # Not through sys.stderr, whose lock the interpreter needs in order to exit.
        with suppress(OSError):
            os.write(STDERR, f"{record.msg}\n".encode(errors="replace"))


def _json_formatter() -> logging.Formatter:
    names = {"levelname": "level", "name": "logger"}
    return JsonFormatter(
        ["levelname", "name", "message", "process"], rename_fields=names, timestamp="time"
    )


class _TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = merge_record_extra(record, {}, RESERVED_ATTRS)
        places = fields.pop("exception", None)
        words = [self.formatTime(record, "%H:%M:%S"), record.levelname, record.getMessage()]
        line = " ".join([*words, *(f"{name}={value}" for name, value in fields.items())])
        return f"{line}\n{places}" if places else line


def _is_own(record: logging.LogRecord) -> bool:
    return record.name.partition(".")[0] == OWN


def _remove_identifiers(record: logging.LogRecord) -> None:
    """Change a new record in place, so that it is safe in any handler."""
    if not _is_own(record):
        record.msg, record.args = _library_words(record), ()
    if record.exc_info and record.exc_info[1]:
        record.exc_text = _places(record.exc_info[1])
    record.exc_info = None


def _with_allowed_fields(record: logging.LogRecord, dropped: int) -> logging.LogRecord:
    """Return the record to write: without a library's extra fields, and with the log's own."""
    fields: dict[str, Any]
    if _is_own(record):
        fields = vars(record) | {"exc_text": None}
    else:
        fields = {name: vars(record)[name] for name in ("name", "levelno", "levelname", "msg")}
        fields["at"] = f"{record.filename}:{record.lineno}"
    if record.exc_text:
        fields |= {"error": record.exc_text.rpartition("\n")[2], "exception": record.exc_text}
    if request := request_id.get():
        fields["request"] = request
    if dropped:
        fields["lines_dropped"] = dropped
    return logging.makeLogRecord(fields)


def _library_words(record: logging.LogRecord) -> str:
    """Return the message if it is a constant in the calling code, with no value filled in."""
    if record.name in QUOTES_ONLY_SETTINGS:
        return record.getMessage()
    callers = (frame.f_code for frame, _ in traceback.walk_stack(None))
    if isinstance(record.msg, str) and any(record.msg in code.co_consts for code in callers):
        return record.msg.strip()
    return WITHHELD


def _places(error: BaseException) -> str:
    """A traceback with its causes, and without their messages."""
    chain: list[BaseException] = []
    cause: BaseException | None = error
    while cause is not None and cause not in chain:
        chain.insert(0, cause)
        first = cause.exceptions[0] if isinstance(cause, BaseExceptionGroup) else None
        cause = first or cause.__cause__ or cause.__context__
    return "\n".join(
        "Traceback (most recent call last):\n"
        + "".join(traceback.format_tb(each.__traceback__))
        + type(each).__name__
        for each in chain
    )


def _uncaught(
    kind: type[BaseException], error: BaseException | None, _traceback: TracebackType | None
) -> None:
    if not issubclass(kind, SystemExit | KeyboardInterrupt):
        LOG.error("uncaught exception", exc_info=error)


def _warned(
    message: Warning | str,
    category: type[Warning],
    filename: str,
    lineno: int,
    file: object = None,
    line: str | None = None,
) -> None:
    LOG.warning(category.__name__, extra={"at": f"{Path(filename).name}:{lineno}"})
