"""`gemmgen simulate`."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Iterator
from dataclasses import replace

import gemmgen
from gemmgen.base.progress import Progress
from gemmgen.cli import options
from gemmgen_runtime.interface import OPTION_STEPS, STEPS

HELP = """
run a design's C++ and RTL, and compare them with a numpy reference bit for bit

gemmgen simulate [SPEC] (--size N K M | --workload FILE | --a FILE --b FILE)

gemmgen simulate spec.yaml --size 64 64 64
gemmgen simulate spec.yaml --size 100 33 70 --backend rtl --memory hostile --seed 7
gemmgen simulate spec.yaml --a A.npy --b B.npy --out C.npy
gemmgen simulate spec.yaml --size 100 33 70 --rtl build/rtl --memory hostile
"""

_DATA = {
    "a": ("FILE", "A as N x K, or a stack of them, whatever the layout"),
    "b": ("FILE", "B as K x M, likewise"),
    "b_zero": ("FILE", "B's zero point: a number, or one for each column"),
    "out": ("FILE", "where to write C"),
}
_ARRAYS = {
    "columns": "a number, or one for each of C's columns",
    "rows": "a number, or one for each of C's rows",
    "lookup": "256 values of out_dtype, one for each bit pattern",
    "matrix": "a matrix shaped like C",
}
_NUMBERS = {
    "term_zero": "the zero point of the value so far",
    "term_scale": "its scale divided by the sum's, below 64",
    "residual_zero": "the zero point of the residual",
    "residual_scale": "its scale divided by the sum's, below 64",
    "sum_zero": "the zero point of the sum",
}


def _epilogue_options() -> Iterator[tuple[str, str | None, str]]:
    """Each option's name, the name of its value unless it is a switch, and its help."""
    for step in STEPS.values():
        purpose = f"(epilogue: {step.name}, to {step.meaning.replace('`', '')})"
        for scalar in step.scalars:
            yield scalar.name, "X", f"{_NUMBERS.get(scalar.name, 'a number')} {purpose}"
        for array in step.arrays:
            yield array.name, "FILE", f"{_ARRAYS[array.shape]} {purpose}"
        if step.reads_old_c:
            yield "c", "FILE", "the old C"
        if not (step.scalars or step.arrays):
            yield step.name, None, purpose.strip("()")


def configure(parser: ArgumentParser) -> None:
    options.add_work(parser)
    parser.add_argument(
        "--backend",
        type=str.lower,
        choices=("rtl", "hls", "both", "numpy"),
        help="what to run; numpy is the bit-exact reference alone (default: the target)",
    )
    options.add_memory(parser)
    parser.add_argument("--seed", type=int, help="of the random data and stalls (default: 0)")
    parser.add_argument("--waves", metavar="FILE", help="write the RTL's waveforms")
    parser.add_argument(
        "--rtl",
        metavar="DIR",
        help="run the Verilog in DIR in place of ours: an edited rtl/, or what Vitis made of hls/",
    )
    data = parser.add_argument_group("your own data", "each FILE is .npy or CSV")
    for name, (metavar, meaning) in _DATA.items():
        data.add_argument(options.flag(name), metavar=metavar, help=meaning)
    for name, value, meaning in _epilogue_options():
        if value:
            data.add_argument(options.flag(name), metavar=value, help=meaning)
        else:
            data.add_argument(options.flag(name), action=BooleanOptionalAction, help=meaning)
    options.add_spec(parser)


def run(args: Namespace, progress: Progress) -> options.Result:
    own = options.given(args, ("backend", "memory", "seed", "waves", "rtl", *_DATA, *OPTION_STEPS))
    spec = options.read_spec(args)
    result = gemmgen.simulate(spec, **options.work(args), **own, progress=progress)
    for note in result.notes:
        progress(f"note: {note}", 0, 0)
    return result if args.json else replace(result, notes=())
