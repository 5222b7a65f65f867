"""`gemmgen generate`."""

from argparse import ArgumentParser, Namespace

import gemmgen
from gemmgen.base.progress import Progress
from gemmgen.cli import options

HELP = """
check a design, then write its HLS C++, RTL and host code

gemmgen generate [SPEC] -o DIR

gemmgen generate spec.yaml -o build
gemmgen generate spec.yaml --layouts NN,NT,TN --name train -o build/train
"""


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="DIR", required=True, help="the folder to write")
    options.add_force(parser)
    options.add_spec(parser)


def run(args: Namespace, progress: Progress) -> options.Result:
    return gemmgen.generate(options.read_spec(args), args.output, force=args.force)
