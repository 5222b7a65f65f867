"""`gemmgen doctor`."""

from argparse import ArgumentParser, Namespace

import gemmgen
from gemmgen.cli import options
from gemmgen.progress import Progress

HELP = """
show the tools found, and how to get the missing ones

gemmgen doctor

gemmgen doctor --json
"""


def configure(parser: ArgumentParser) -> None:
    """It has no options of its own."""


def run(args: Namespace, progress: Progress) -> options.Result:
    return gemmgen.doctor()
