"""`gemmgen doctor`."""

from argparse import ArgumentParser, Namespace

import gemmgen
from gemmgen.base.progress import Progress
from gemmgen.cli import options

HELP = """
show the tools found, and how to get the missing ones

gemmgen doctor

gemmgen doctor --fetch
"""


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--fetch",
        action="store_true",
        help="first download what simulate would: Verilator and a compiler, if missing",
    )


def run(args: Namespace, progress: Progress) -> options.Result:
    return gemmgen.doctor(fetch=args.fetch, progress=progress)
