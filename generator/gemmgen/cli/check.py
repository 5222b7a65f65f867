"""`gemmgen check`."""

from argparse import ArgumentParser, Namespace

import gemmgen
from gemmgen.base.progress import Progress
from gemmgen.cli import options

HELP = """
hold a design to every rule, and predict its speed

gemmgen check [SPEC] [--size N K M | --workload FILE]

gemmgen check spec.yaml
gemmgen check spec.yaml --size 512 512 512 --memory ddr
gemmgen check --dtype int8 --pes 32 --lanes 16 --tile-n 128 --tile-m 128 --explain
"""


def configure(parser: ArgumentParser) -> None:
    options.add_work(parser)
    parser.add_argument("--quantize", action="store_true", help="time a model as run --quantize")
    options.add_memory(parser)
    parser.add_argument(
        "--explain", action="store_true", help="derive the feed rule with this design's numbers"
    )
    options.add_spec(parser)


def run(args: Namespace, progress: Progress) -> options.Result:
    own = options.given(args, ("memory", "explain", "quantize"))
    return gemmgen.check(options.read_spec(args), **options.work(args), **own)
