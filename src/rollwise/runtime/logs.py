"""Log lines, as text or JSON, with the field names that Argo Rollouts' log pipelines expect."""

import json
import logging
import os
import threading
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache

from rollwise.api.meta import format_time
from rollwise.kube.resources import Key

_FIELDS = "fields"
_STDERR = 2
_MOST_BUFFERED_BYTES = 4 * 2**20
_FLUSH_SECONDS = 1.0
_GATHER_SECONDS = 0.05
"""The pause after each write, in which further lines gather. Waking the thread for each costs more than the line."""

_quoted = json.JSONEncoder(ensure_ascii=False).encode
"""Quotes a text as JSON does, so that a line break in a user's text cannot forge a line."""


def object_fields(kind: str, key: Key, **more: str) -> Mapping[str, object]:
    """Returns the `extra` for a line about one object, which gives it fields such as `namespace=shop rollout=web`."""
    return {_FIELDS: {"namespace": key[0], kind.lower(): key[1], **more}}


class _Formatter(logging.Formatter):
    """Formats a record as logrus does, in its text or its JSON form."""

    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        when, level = _format_second(int(record.created)), record.levelname.lower()
        message, fields = super().format(record), getattr(record, _FIELDS, {})
        if self._as_json:
            return json.dumps({"time": when, "level": level, "msg": message, **fields})
        more = "".join(f" {name}={_bare_or_quoted(value)}" for name, value in fields.items())
        return f'time="{when}" level={level} msg={_quoted(message)}{more}'


@lru_cache(maxsize=1)
def _format_second(second: int) -> str:
    return format_time(datetime.fromtimestamp(second, UTC))


def _bare_or_quoted(text: str) -> str:
    return text if text.replace("-", "").replace(".", "").isalnum() else _quoted(text)


class BufferedHandler(logging.Handler):
    """Writes lines from a thread of its own, so that a pipe which nobody reads stops no caller.

    When the buffer is full, lines are dropped, and their number is logged in their place. It writes to the descriptor:
    a thread that blocked inside `sys.stderr` would hold that stream's lock when the interpreter exits.
    """

    def __init__(self, descriptor: int, most_bytes: int = _MOST_BUFFERED_BYTES) -> None:
        super().__init__()
        self._descriptor, self._most_bytes = descriptor, most_bytes
        self._lines: deque[bytes] = deque()
        self._bytes = self._dropped = 0
        self._changed = threading.Condition()
        threading.Thread(target=self._write_for_ever, name="log", daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        """Adds the record's line to the buffer, or counts it as dropped."""
        try:
            line = self._encode(record)
        except Exception:
            self.handleError(record)
            return
        with self._changed:
            # Once lines are lost, more are until the buffer is empty, so that there is one gap and not many.
            if self._lines and (self._dropped or self._bytes + len(line) > self._most_bytes):
                self._dropped += 1
            else:
                self._append(line)

    def flush(self) -> None:
        """Waits for the buffered lines to be written, for a second at most. `logging` calls it at exit."""
        with self._changed:
            self._changed.wait_for(lambda: not self._lines, _FLUSH_SECONDS)

    def _encode(self, record: logging.LogRecord) -> bytes:
        return f"{self.format(record)}\n".encode(errors="backslashreplace")

    def _append(self, line: bytes) -> None:
        self._lines.append(line)
        self._bytes += len(line)
        self._changed.notify_all()

    def _write_for_ever(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._lines)
                batch = list(self._lines)
            self._write(b"".join(batch))
            with self._changed:
                self._bytes -= sum(len(self._lines.popleft()) for _ in batch)
                if self._dropped and not self._lines:
                    message, self._dropped = f"Dropped {self._dropped} lines, since the log was not being read", 0
                    self._append(self._encode(logging.LogRecord(__name__, logging.WARNING, "", 0, message, (), None)))
                self._changed.notify_all()
            time.sleep(_GATHER_SECONDS)

    def _write(self, data: bytes) -> None:
        with suppress(OSError):  # The reader has gone, and there is nowhere left to say so.
            while data:
                data = data[os.write(self._descriptor, data) :]


def configure(level: int, *, as_json: bool, buffered: bool = False) -> None:
    """Sends the log to standard error. With `buffered`, logging never blocks, and may drop lines instead."""
    # No line shows these. See "Optimization" in the logging HOWTO.
    logging._srcfile = None
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    handler = BufferedHandler(_STDERR) if buffered else logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json=as_json))
    logging.basicConfig(handlers=[handler], level=max(level, logging.WARNING))
    logging.getLogger("rollwise").setLevel(level)
