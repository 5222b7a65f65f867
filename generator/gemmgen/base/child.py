"""A child process that stays alive, to be talked to through its standard input and output."""

import os
import subprocess
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from gemmgen.base.errors import ToolError
from gemmgen.base.process import Command, Finished, Group


class Child:
    """Like any child of `process.run`, it never outlives this process."""

    def __init__(
        self, command: Command, *, cwd: Path | None = None, env: Mapping[str, str] | None = None
    ) -> None:
        self._program = Path(command[0]).name
        with ExitStack() as stack:
            group = stack.enter_context(Group())
            self._errors = stack.enter_context(tempfile.TemporaryFile())
            try:
                self._child = subprocess.Popen(
                    command,
                    cwd=cwd,
                    env={**os.environ, **(env or {})},
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=self._errors,
                    process_group=group.id,
                )
            except OSError as error:
                raise ToolError(f"cannot run {command[0]}: {error.strerror}") from error
            self._stack = stack.pop_all()

    def send(self, data: bytes) -> None:
        """Raises `EOFError` if the child has ended."""
        assert self._child.stdin
        try:
            self._child.stdin.write(data)
            self._child.stdin.flush()
        except BrokenPipeError:
            raise EOFError from None

    def receive(self, size: int) -> bytes:
        """Exactly `size` bytes. Raises `EOFError` if the child ends first."""
        assert self._child.stdout
        data = self._child.stdout.read(size)
        if len(data) < size:
            raise EOFError
        return data

    def wait(self) -> Finished:
        """After an `EOFError`: how the child ended, with its standard error as the output."""
        self._child.wait()
        self._errors.seek(0)
        output = self._errors.read().decode(errors="replace")
        return Finished(self._program, self._child.returncode, output)

    def close(self) -> None:
        """Ends the child, whatever it is doing."""
        self._stack.close()
        with suppress(BrokenPipeError), self._child:
            pass
