"""`gemmgen run`."""

from argparse import ArgumentParser, Namespace

import gemmgen
from gemmgen.base.errors import InputError
from gemmgen.base.progress import Progress
from gemmgen.cli import options

HELP = """
run an ONNX model on a design, and what that cannot do in onnxruntime

gemmgen run [SPEC] MODEL.onnx --input NAME=FILE.npy [--out DIR]

gemmgen run spec.yaml model.onnx --input x=x.npy --out results
gemmgen run spec.yaml model.onnx --input ids=ids.npy --input mask=mask.npy --backend hls
"""


def configure(parser: ArgumentParser) -> None:
    options.add_spec(parser)
    parser.add_argument("model", metavar="MODEL.onnx", help="the model")
    parser.add_argument(
        "--input", metavar="NAME=FILE", action="append", help="a .npy file for each input"
    )
    parser.add_argument("--out", metavar="DIR", help="where to write the outputs and the table")
    parser.add_argument(
        "--backend",
        type=str.lower,
        choices=("numpy", "hls", "rtl"),
        help="what stands in for the kernel (default: numpy)",
    )
    options.add_memory(parser, default="device, or ideal without one")
    parser.add_argument(
        "--quantize", action="store_true", help="quantise floats for an integer or block design"
    )
    parser.add_argument(
        "--no-compare", action="store_true", help="do not also run the model in onnxruntime alone"
    )
    parser.add_argument(
        "--tolerance",
        metavar="ERROR",
        help="the relative error above which an output is wrong (default: by the number types)",
    )
    options.add_force(parser)


def run(args: Namespace, progress: Progress) -> options.Result:
    inputs: dict[str, str] = {}
    for entry in args.input or ():
        name, file = entry.split("=", 1) if "=" in entry else ("", entry)
        if name in inputs:
            raise InputError(f"the input {name!r} is given twice; write each as NAME=FILE, once")
        inputs[name] = file
    if args.spec is None and not options.spec_flags(args):
        raise InputError("run needs a design and a model: gemmgen run SPEC MODEL.onnx")
    return gemmgen.run(
        options.read_spec(args),
        args.model,
        inputs,
        **options.given(args, ("out", "backend", "memory", "quantize", "tolerance", "force")),
        compare=not args.no_compare,
        progress=progress,
    )
