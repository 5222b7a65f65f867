"""Runs one command, and turns its result or failure into output and an exit status."""

import json
import math
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout
from typing import Any

from gemmgen.base.errors import DesignError, GemmgenError, InputError, ToolError
from gemmgen.base.files import guarding_inputs
from gemmgen.cli.console import Console, say
from gemmgen.cli.options import Result
from gemmgen.cli.parser import parse_arguments

#: Set to 1, this variable lets an internal error show its traceback.
DEBUG = "GEMMGEN_DEBUG"


class _Stopped(KeyboardInterrupt):
    """A signal, raised like Ctrl-C so that the same clean-up runs."""

    def __init__(self, number: int) -> None:
        self.number = number


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command line, by default this process's, and returns its exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    as_json = "--json" in words
    try:
        result = _run(words)
        text = _json(result.to_dict()) if as_json else str(result)
        _print(text)
        return 0 if getattr(result, "ok", True) else 1
    except SystemExit:  # argparse has printed the help or the version
        return 0
    except KeyboardInterrupt as stop:
        failure = GemmgenError("interrupted")
        failure.exit_status = 128 + (stop.number if isinstance(stop, _Stopped) else signal.SIGINT)
    except GemmgenError as error:
        failure = error
    except MemoryError:
        failure = InputError("out of memory; try a smaller problem or design")
    except Exception as error:
        if os.environ.get(DEBUG, "0") != "0":
            raise
        failure = ToolError(_unexpected(error))
    say(str(failure) if isinstance(failure, DesignError) else f"error: {failure}")
    if as_json:
        _print(_json(failure.to_dict()))
    return failure.exit_status


def _run(words: list[str]) -> Result:
    args = parse_arguments(words)
    if args.no_download:
        os.environ["GEMMGEN_NO_DOWNLOAD"] = "1"
    # Standard output is for the result alone, whatever a library may print.
    with (
        _signals_as_interrupt(),
        guarding_inputs(),
        redirect_stdout(sys.stderr),
        Console(args.quiet) as console,
    ):
        result: Result = args.run(args, console.progress)
    return result


@contextmanager
def _signals_as_interrupt() -> Iterator[None]:
    """Also where a library turns the interrupt into another error, as numpy's import does."""
    received: list[int] = []

    def stop(number: int, _frame: object) -> None:
        received.append(number)
        raise _Stopped(number)

    with ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) is not signal.SIG_IGN:
                    undo.callback(signal.signal, number, signal.signal(number, stop))
        try:
            yield
        except Exception:
            if received:
                raise _Stopped(received[0]) from None
            raise


def _unexpected(error: Exception) -> str:
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error)
    return (
        f"a bug in gemmgen: {type(error).__name__}: {error}; "
        f"please report it, with the traceback that {DEBUG}=1 shows"
    )


def _json(fields: dict[str, Any]) -> str:
    return json.dumps(_jsonable(fields), indent=2, default=str)


def _jsonable(value: Any) -> Any:
    """The value without numpy's types, and with null for the infinities and NaN that JSON lacks."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_jsonable(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _print(text: str) -> None:
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    try:
        print(text.encode(encoding, "replace").decode(encoding), flush=True)
    except OSError as error:
        # Python flushes once more on exit, which must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):  # a reader such as `head` has seen enough
            raise InputError(f"cannot write to standard output: {error.strerror}") from None
