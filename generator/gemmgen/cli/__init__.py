"""The `gemmgen` command. Everything that prints is in this package."""

import sys
from collections.abc import Sequence

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command line, by default this process's, and returns its exit status."""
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
