"""`gemmgen simulate`."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from dataclasses import replace

import gemmgen
from gemmgen.base.progress import Progress
from gemmgen.cli import options

HELP = """
run a design's C++ and RTL, and compare them with numpy bit for bit

gemmgen simulate [SPEC] (--size N K M | --workload FILE | --a FILE --b FILE)

gemmgen simulate spec.yaml --size 64 64 64
gemmgen simulate spec.yaml --size 100 33 70 --backend rtl --memory hostile --seed 7
gemmgen simulate spec.yaml --a A.npy --b B.npy --out C.npy
"""

_DATA = {
    "a": ("FILE", "A as N x K, or a stack of them, whatever the layout"),
    "b": ("FILE", "B as K x M, likewise"),
    "out": ("FILE", "where to write C"),
    "alpha": ("X", "multiplies the sum (epilogue: scale)"),
    "beta": ("X", "multiplies the old C (epilogue: accumulate)"),
    "c": ("FILE", "the old C"),
    "bias": ("FILE", "a number, or one per column (epilogue: bias)"),
    "multiplier": ("FILE", "an int32, or one per column (epilogue: requantize)"),
    "shift": ("FILE", "the right shift that goes with it, 0 to 63"),
    "c_zero": ("X", "the zero point of C"),
}


def configure(parser: ArgumentParser) -> None:
    options.add_work(parser)
    parser.add_argument(
        "--backend",
        type=str.lower,
        choices=("rtl", "hls", "both", "numpy"),
        help="what to run; numpy is the bit-exact reference alone (default: both)",
    )
    options.add_memory(parser)
    parser.add_argument("--seed", type=int, help="of the random data and stalls (default: 0)")
    parser.add_argument("--waves", metavar="FILE", help="write the RTL's waveforms")
    data = parser.add_argument_group("your own data", "each FILE is .npy or CSV")
    for name, (metavar, meaning) in _DATA.items():
        data.add_argument(options.flag(name), metavar=metavar, help=meaning)
    data.add_argument("--relu", action=BooleanOptionalAction, help="clamp C from below")
    options.add_spec(parser)


def run(args: Namespace, progress: Progress) -> options.Result:
    own = options.given(args, ("backend", "memory", "seed", "waves", "relu", *_DATA))
    spec = options.read_spec(args)
    result = gemmgen.simulate(spec, **options.work(args), **own, progress=progress)
    for note in result.notes:
        progress(f"note: {note}", 0, 0)
    return result if args.json else replace(result, notes=())
