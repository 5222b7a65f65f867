"""`gemmgen explore`."""

from argparse import ArgumentParser, Namespace

import gemmgen
from gemmgen.base.progress import Progress
from gemmgen.cli import options

HELP = """
find the best designs for a device and some work

gemmgen explore --device D --dtype T (--size N K M | --workload FILE)

gemmgen explore --device u250 --dtype int8 --size 4096 4096 4096 -o best.yaml
gemmgen explore --device u55c --dtype int8 --b-dtype int4 --size 1 4096 4096 --units 3
gemmgen explore --device kv260 --dtype int8 --workload layers.csv --budget 50% --lanes 16
gemmgen explore --ports stream --weights 64,32 --dtype int8 --rate 2M -o layer.yaml
"""


def configure(parser: ArgumentParser) -> None:
    options.add_work(parser)
    parser.add_argument("--quantize", action="store_true", help="time a model as run --quantize")
    options.add_memory(parser, default="device")
    parser.add_argument("--budget", help="share of the device to use, such as 50%%, or `die`")
    parser.add_argument("--rate", help="rows a second that a stream block must take, such as 2M")
    parser.add_argument("--top", metavar="N", type=int, help="designs to list (default: 8)")
    parser.add_argument("--verify", metavar="N", type=int, help="simulate the best N in the RTL")
    parser.add_argument("--jobs", metavar="N", type=int, help="local processes for --verify")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="a Dask scheduler for --verify")
    parser.add_argument("-o", "--output", metavar="FILE", help="write the best design as a spec")
    parser.add_argument("--page", metavar="FILE", help="write the Pareto plots as an HTML page")
    options.add_force(parser)
    options.add_spec_flags(parser, "each pins that key")


def run(args: Namespace, progress: Progress) -> options.Result:
    own = ("memory", "budget", "top", "verify", "jobs", "scheduler", "quantize", "rate")
    return gemmgen.explore(
        **options.work(args),
        **options.given(args, (*own, "output", "page", "force")),
        **options.spec_flags(args),
        progress=progress,
    )
