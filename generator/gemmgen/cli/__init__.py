"""The `gemmgen` command. Everything that prints is in this package."""

from gemmgen.cli.entry import main

__all__ = ["main"]
