"""Child processes that never outlive their caller."""

from __future__ import annotations

import os
import signal
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gemmgen.base.errors import ToolError

Command = Sequence[str | os.PathLike[str]]

_KEPT_LINES = 20_000
_QUOTED_LINES = 30


@dataclass(frozen=True)
class Finished:
    """How a child ended. `output` is its standard output and error, interleaved."""

    program: str
    returncode: int
    output: str
    timed_out: bool = False

    @property
    def ending(self) -> str:
        if self.timed_out:
            return "ran out of time"
        if self.returncode < 0:
            return f"was stopped by a signal ({signal.strsignal(-self.returncode)})"
        return f"ended with status {self.returncode}"

    def error(self) -> ToolError:
        """The error for a child that should have succeeded, quoting the end of its output."""
        tail = "\n".join(self.output.splitlines()[-_QUOTED_LINES:])
        return ToolError(f"{self.program} {self.ending}" + (f":\n{tail}" if tail else ""))


class Group:
    """A process group that is killed on leaving the block, or when this process dies.

    Its leader waits on a pipe from this process and kills the group when the pipe closes. That
    covers SIGTERM and SIGKILL, from any thread, without a signal handler.
    """

    def __enter__(self) -> Group:
        self._leader = subprocess.Popen(
            ["/bin/sh", "-c", "read line; kill -s KILL 0"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        self._lock = threading.Lock()
        self.killed = False
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self._leader.communicate()

    @property
    def id(self) -> int:
        return self._leader.pid

    def kill(self) -> None:
        with self._lock, suppress(ProcessLookupError, PermissionError):
            self.killed = True
            os.killpg(self._leader.pid, signal.SIGKILL)

    def run(
        self,
        command: Command,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        on_line: Callable[[str], None] | None = None,
    ) -> Finished:
        """Runs one command in the group, from any thread."""
        program = Path(command[0]).name
        with self._lock:
            if self.killed:
                return Finished(program, -signal.SIGKILL, "", timed_out=True)
            try:
                child = subprocess.Popen(
                    command,
                    cwd=cwd,
                    env={**os.environ, **(env or {})},
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    encoding="utf-8",
                    errors="replace",
                    process_group=self._leader.pid,
                )
            except OSError as error:
                raise ToolError(f"cannot run {command[0]}: {error.strerror}") from error
        lines: deque[str] = deque(maxlen=_KEPT_LINES)
        with child:
            try:
                for line in child.stdout or ():
                    lines.append(line)
                    if on_line:
                        on_line(line.rstrip("\n"))
                child.wait()
            except BaseException:
                self.kill()
                child.wait()
                raise
        return Finished(program, child.returncode, "".join(lines), timed_out=self.killed)


def run(
    command: Command,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    on_line: Callable[[str], None] | None = None,
    timeout: float | None = None,
    check: bool = True,
) -> Finished:
    """Runs a command, giving each line of its output to `on_line`.

    `env` adds to this process's environment. With `check`, a failure raises `ToolError`.
    """
    with Group() as group:
        alarm = threading.Timer(timeout or 0, group.kill)
        if timeout is not None:
            alarm.start()
        try:
            finished = group.run(command, cwd, env, on_line)
        finally:
            alarm.cancel()
    if check and finished.returncode != 0:
        raise finished.error()
    return finished


def run_all(
    commands: Sequence[Command],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    on_done: Callable[[int], None] | None = None,
) -> None:
    """Runs commands side by side, one per core, telling `on_done` how many have ended.

    The first failure stops the others and raises `ToolError`.
    """
    with ThreadPoolExecutor(cores()) as pool, Group() as group:
        running = [pool.submit(group.run, command, cwd, env) for command in commands]
        for count, future in enumerate(as_completed(running), 1):
            finished = future.result()
            if finished.returncode != 0:
                raise finished.error()
            if on_done:
                on_done(count)


def cores() -> int:
    """The cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
