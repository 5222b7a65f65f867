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
gemmgen generate layer.yaml --b weights.npy --bias bias.npy -o build/layer
"""

_BUILT_IN = {
    "b": ("FILE", "the weights, K x M"),
    "alpha": ("X", "a number, for scale"),
    "bias": ("FILE", "a number, or one for each column"),
    "multiplier": ("FILE", "likewise, for requantize"),
    "shift": ("FILE", "likewise"),
    "c_zero": ("X", "a number, for requantize"),
}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="DIR", required=True, help="the folder to write")
    options.add_force(parser)
    group = parser.add_argument_group("built into a stream block", "each FILE is .npy or CSV")
    for name, (metavar, meaning) in _BUILT_IN.items():
        group.add_argument(options.flag(name), metavar=metavar, help=meaning)
    options.add_spec(parser)


def run(args: Namespace, progress: Progress) -> options.Result:
    own = options.given(args, ("force", *_BUILT_IN))
    return gemmgen.generate(options.read_spec(args), args.output, **own)
