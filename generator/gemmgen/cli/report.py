"""`gemmgen report`."""

from argparse import ArgumentParser, Namespace

import gemmgen
from gemmgen.base.progress import Progress
from gemmgen.cli import options

HELP = """
write one self-contained HTML page about a design

gemmgen report [SPEC] (--size N K M | --workload FILE | --run DIR) -o FILE.html

gemmgen report spec.yaml --size 512 512 512 -o design.html
"""


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="FILE", required=True, help="the page to write")
    options.add_work(parser)
    parser.add_argument("--quantize", action="store_true", help="time a model as run --quantize")
    options.add_memory(parser)
    parser.add_argument(
        "--run", dest="ran", metavar="DIR", help="show what `gemmgen run` wrote there"
    )
    options.add_force(parser)
    options.add_spec(parser)


def run(args: Namespace, progress: Progress) -> options.Result:
    own = options.given(args, ("output", "memory", "force", "quantize"))
    return gemmgen.report(options.read_spec(args), **options.work(args), **own, run=args.ran)
