"""The `gemmgen` command. Everything that prints is in this package."""

import atexit
import gc
import sys
from collections.abc import Sequence

__all__ = ["main"]

#: New objects between two searches for garbage. With Python's 700, they take a tenth of a start.
_GC_THRESHOLD = 50_000


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command line, by default this process's, and returns its exit status."""
    if argv is None:  # the process is the command's own
        gc.set_threshold(_GC_THRESHOLD)
        atexit.register(gc.freeze)  # nor need Python search before it ends
    try:
        # Imported here, so that Ctrl-C during start-up is caught too.
        from gemmgen.cli import entry

        return entry.main(argv)
    except (KeyboardInterrupt, RuntimeError) as stop:
        # Python 3.11 wraps an interrupt that arrives while a class is being made.
        if not isinstance(stop.__cause__ or stop, KeyboardInterrupt):
            raise
        print("error: interrupted", file=sys.stderr)
        if "--json" in (sys.argv if argv is None else argv):
            print('{"ok": false, "error": "interrupted"}')
        return 130
