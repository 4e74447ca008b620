"""The log of a long-running process, on standard error, with no identifier in it.

Libraries and exceptions quote headers, URLs and file names. So of a library's message only the
words of its source code are written, and of an exception only its type and places.
"""

import logging
import sys
import threading
import traceback
import warnings
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from types import TracebackType
from typing import Any, Literal

from pythonjsonlogger.core import RESERVED_ATTRS, merge_record_extra
from pythonjsonlogger.json import JsonFormatter

from candidscan.service.monitoring.log_writer import LogWriter

LogFormat = Literal["auto", "json", "text"]
LogLevel = Literal["info", "debug"]
OWN, REQUESTS = "candidscan", "candidscan.requests"
QUOTES_ONLY_SETTINGS = ("streamlit.config", "streamlit.web.server.starlette.starlette_server")
WITHHELD = "The library's words are withheld."
request_id: ContextVar[str | None] = ContextVar("request_id", default=None)
LOG = logging.getLogger(OWN)


def start_logging(log_format: LogFormat, level: LogLevel = "info") -> None:
    """For the whole process. `auto` is text on a terminal, and JSON anywhere else."""
    is_text = log_format == "text" or (log_format == "auto" and sys.stderr.isatty())
    formatter, writer = _TextFormatter() if is_text else _json_formatter(), LogWriter()

    def write(_logger: logging.Logger, record: logging.LogRecord) -> None:
        if _is_own(record) or record.levelno >= logging.WARNING:
            with suppress(TypeError, ValueError):  # a message that its arguments do not fit
                line = formatter.format(_without_identifiers(record, writer.dropped))
                writer.write(line, wait=record.name != REQUESTS)

    # Streamlit, uvicorn and DBOS add handlers of their own at any time, past the root logger.
    logging.Logger.callHandlers = write  # type: ignore[method-assign, assignment]
    LOG.setLevel(level.upper())
    if is_text and level == "info":
        logging.getLogger(REQUESTS).setLevel(logging.WARNING)
    sys.excepthook = _uncaught
    threading.excepthook = lambda each: _uncaught(each.exc_type, each.exc_value, None)
    sys.unraisablehook = lambda each: _uncaught(each.exc_type, each.exc_value, None)
    warnings.showwarning = _warned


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


def _without_identifiers(record: logging.LogRecord, dropped: int) -> logging.LogRecord:
    fields: dict[str, Any]
    if _is_own(record):
        fields = vars(record) | {"exc_info": None, "exc_text": None}
    else:
        fields = {name: vars(record)[name] for name in ("name", "levelno", "levelname")}
        fields |= {"msg": _library_words(record), "at": f"{record.filename}:{record.lineno}"}
    if record.exc_info and (error := record.exc_info[1]):
        fields |= {"error": type(error).__name__, "exception": _places(error)}
    if request := request_id.get():
        fields["request"] = request
    if dropped:
        fields["lines_dropped"] = dropped
    return logging.makeLogRecord(fields)


def _library_words(record: logging.LogRecord) -> str:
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
