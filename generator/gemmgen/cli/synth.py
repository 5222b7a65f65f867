"""`gemmgen synth`."""

from argparse import ArgumentParser, Namespace

import gemmgen
from gemmgen.base.progress import Progress
from gemmgen.cli import options

HELP = """
synthesise the RTL with open tools, for resources and clock rate

gemmgen synth [SPEC] --device D

gemmgen synth spec.yaml --device ecp5-85f
gemmgen synth spec.yaml --device u250 --csynth csynth.xml
"""


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--csynth", metavar="FILE", help="run nothing; set this Vitis report beside the estimate"
    )
    options.add_spec(parser)


def run(args: Namespace, progress: Progress) -> options.Result:
    return gemmgen.synth(options.read_spec(args), csynth=args.csynth, progress=progress)
