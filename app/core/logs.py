"""Logs on standard error: one JSON object a line, or plain text in a terminal."""

import json
import logging
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from types import MappingProxyType
from typing import Literal

from app.core.settings import EnvironmentSettings

_labels: ContextVar[Mapping[str, object]] = ContextVar("labels", default=MappingProxyType({}))
_NOT_LABELS = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


class LogSettings(EnvironmentSettings):
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["json", "text"] | None = None


@contextmanager
def labelled(labels: Mapping[str, object]) -> Iterator[None]:
    """Add these fields to everything that is logged inside the block."""
    token = _labels.set(labels)
    try:
        yield
    finally:
        _labels.reset(token)


def _labels_of(record: logging.LogRecord) -> dict[str, object]:
    extra = {name: value for name, value in vars(record).items() if name not in _NOT_LABELS}
    labels = {**_labels.get(), **extra}
    return {name: value for name, value in labels.items() if value not in (None, "")}


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **_labels_of(record),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


class TextFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802 - the base's name
        labels = [f"{name}={value}" for name, value in _labels_of(record).items()]
        return " ".join([self.formatTime(record, "%X"), record.levelname, record.message, *labels])


def configure_logs() -> None:
    chosen = LogSettings()
    is_text = chosen.log_format == "text" if chosen.log_format else sys.stderr.isatty()
    handler = logging.StreamHandler()
    handler.setFormatter(TextFormatter() if is_text else JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for name in ("app", "worker", "uvicorn"):
        logging.getLogger(name).setLevel(chosen.log_level.upper())
