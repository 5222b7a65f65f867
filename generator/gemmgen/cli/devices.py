"""`gemmgen devices`."""

from argparse import ArgumentParser, Namespace

import gemmgen
from gemmgen.base.progress import Progress
from gemmgen.cli import options

HELP = """
list the known boards

gemmgen devices

gemmgen devices --json
"""


def configure(parser: ArgumentParser) -> None:
    """It has no options of its own."""


def run(args: Namespace, progress: Progress) -> options.Result:
    return gemmgen.devices()
