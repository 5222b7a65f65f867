"""Progress and messages on standard error: bars on a terminal, sparse lines in a log."""

import logging
import sys
import time
import warnings
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any, Self

from gemmgen.base.progress import Progress

#: How long a stage runs before a log gets a line about it, and between such lines.
_LOG_SECONDS = 5.0
_BAR = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"


def say(message: str) -> None:
    """Prints to standard error, whose loss is no reason to stop."""
    with suppress(OSError):
        print(message, file=sys.stderr or sys.__stderr__, flush=True)


class _LogHandler(logging.Handler):
    def __init__(self, progress: Progress) -> None:
        super().__init__()
        self._progress = progress

    def emit(self, record: logging.LogRecord) -> None:
        self._progress(record.getMessage(), 0, 0)


class Console:
    """Gives `progress` to a command, shows its warnings and log, and asks before a download."""

    def __init__(self, quiet: bool, clock: Callable[[], float] = time.monotonic) -> None:
        self._quiet = quiet
        self._clock = clock
        self._on_terminal = bool(sys.stderr and sys.stderr.isatty())
        self._stage: str | None = None
        self._bar: Any = None
        self._last_line = clock()
        self._undo = ExitStack()

    def __enter__(self) -> Self:
        self._undo.enter_context(warnings.catch_warnings())
        warnings.showwarning = lambda message, *_, **__: self._message(f"note: {message}")
        log, handler = logging.getLogger("gemmgen"), _LogHandler(self.progress)
        self._undo.callback(log.setLevel, log.level)
        self._undo.callback(log.removeHandler, handler)
        log.setLevel(logging.INFO)
        log.addHandler(handler)
        if self._on_terminal and sys.stdin and sys.stdin.isatty():
            from gemmgen.base.toolchain import consent

            self._undo.callback(consent.reset, consent.set(self.ask))
        return self

    def __exit__(self, *_: object) -> None:
        self._close_bar()
        self._undo.close()

    def progress(self, stage: str, done: int, total: int) -> None:
        if self._quiet:
            return
        if total == 0:
            self._message(stage)
        elif self._on_terminal:
            self._draw(stage, done, total)
        elif self._clock() - self._last_line >= _LOG_SECONDS:
            self._message(f"{stage}: {100 * done // total}%")

    def ask(self, question: str) -> bool:
        """Yes by default, but no at the end of the input."""
        self._close_bar()
        print(f"{question} [Y/n] ", end="", file=sys.stderr, flush=True)
        return sys.stdin.readline().lower().strip(" \t") in ("\n", "y\n", "yes\n")

    def _message(self, text: str) -> None:
        self._close_bar()
        self._last_line = self._clock()
        say(text)

    def _draw(self, stage: str, done: int, total: int) -> None:
        from tqdm import tqdm

        if stage != self._stage or done < self._bar.n:
            self._close_bar()
            self._stage = stage
            self._bar = tqdm(desc=stage, total=total, initial=done, leave=False, bar_format=_BAR)
        self._bar.total = max(total, done)
        self._bar.update(done - self._bar.n)

    def _close_bar(self) -> None:
        if self._stage is not None:
            self._bar.close()
            self._stage = None
