"""`gemmgen init`."""

from argparse import ArgumentParser, Namespace

import gemmgen
from gemmgen.base.progress import Progress
from gemmgen.cli import options

HELP = """
write a commented spec to start from

gemmgen init [FILE]

gemmgen init
gemmgen init small.yaml --dtype int8 --device kv260
gemmgen init --from-gemm-hls="cmake .. -DMM_DATA_TYPE=half -DMM_PARALLELISM_N=64"
"""


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", nargs="?", default="spec.yaml", help="(default: spec.yaml)"
    )
    parser.add_argument(
        "--from-gemm-hls", metavar="LINE", help="convert the cmake options of spcl/gemm_hls"
    )
    options.add_force(parser)
    options.add_spec_flags(parser, "each is written to the file")


def run(args: Namespace, progress: Progress) -> options.Result:
    return gemmgen.init(
        args.file, from_gemm_hls=args.from_gemm_hls, force=args.force, **options.spec_flags(args)
    )
