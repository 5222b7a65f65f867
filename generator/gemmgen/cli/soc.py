"""`gemmgen soc`."""

from argparse import ArgumentParser, Namespace

import gemmgen
from gemmgen.base.progress import Progress
from gemmgen.cli import options

HELP = """
run the kernel beside a RISC-V CPU and DRAM, or build that system's bitstream

gemmgen soc [SPEC] [--size N K M] [--bitstream -o DIR]

gemmgen soc examples/ulx3s.yaml --size 32 32 32
gemmgen soc examples/ulx3s.yaml --bitstream -o build/soc
"""


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--size", nargs=3, metavar=("N", "K", "M"), help="the firmware's product (default: 32 each)"
    )
    parser.add_argument("--layout", help="how it stores A and B (default: the first built in)")
    parser.add_argument(
        "--bitstream", action="store_true", help="build for the board, not Verilator"
    )
    parser.add_argument("-o", "--output", metavar="DIR", help="where to write the system's files")
    options.add_force(parser)
    options.add_spec(parser)


def run(args: Namespace, progress: Progress) -> options.Result:
    own = options.given(args, ("output", "size", "layout", "bitstream", "force"))
    return gemmgen.soc(options.read_spec(args), **own, progress=progress)
