"""The command that runs an ONNX model on a board."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np

from .feeds import with_true_names
from .graph import load_graph
from .result import file_names, write_output
from .runner import Runner


def main(accelerator: Any, program: str) -> None:
    """`accelerator` is the class of that name in NAME_driver."""
    parser = argparse.ArgumentParser(program, description="Runs an ONNX model on a board.")
    parser.add_argument("image", help="the kernel: a .bit file for PYNQ, or an .xclbin for XRT")
    parser.add_argument("model", help="an .onnx file")
    parser.add_argument("--input", metavar="NAME=FILE.npy", action="append", default=[])
    parser.add_argument("--out", metavar="DIR", type=Path, help="where to save the outputs")
    parser.add_argument(
        "--quantize", action="store_true", help="quantise floats to suit the kernel"
    )
    parser.add_argument(
        "--tolerance", type=float, help="the relative error above which an output is wrong"
    )
    parser.add_argument(
        "--no-compare", action="store_true", help="do not also run the model in onnxruntime alone"
    )
    try:
        is_ok = _run(accelerator, parser.parse_args())
    except (ValueError, EOFError, OSError, RuntimeError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1 if isinstance(error, RuntimeError | TimeoutError) else 2)
    except ImportError as error:
        print(
            f"error: {error}; a .bit file needs PYNQ, and an .xclbin XRT's pyxrt", file=sys.stderr
        )
        sys.exit(3)
    if not is_ok:
        sys.exit(1)


def _run(accelerator: Any, args: argparse.Namespace) -> bool:
    graph = load_graph(args.model)
    entries = dict(one.split("=", 1) if "=" in one else ("", one) for one in args.input)
    if len(entries) < len(args.input):
        raise ValueError("an input is given twice; write each as NAME=FILE, once")
    files = with_true_names(entries, graph)
    inputs = {name: np.load(file) for name, file in files.items()}
    names = file_names(graph.outputs) if args.out else {}
    targets = {name: args.out / file for name, file in names.items()}
    sources = {Path(file).resolve() for file in (args.model, *files.values(), *graph.files)}
    if sources.intersection(path.resolve() for path in targets.values()):
        raise ValueError(f"an output would replace an input in {args.out}")
    connect = accelerator.xrt if args.image.endswith(".xclbin") else accelerator.pynq
    with connect(args.image) as device:
        runner = Runner(graph, device, quantize=args.quantize)
        result = runner.run(
            inputs, compare=not args.no_compare, tolerance=args.tolerance, warm=True
        )
    print(result)
    for name, path in targets.items():
        if isinstance(result.outputs[name], np.ndarray):
            args.out.mkdir(parents=True, exist_ok=True)
            write_output(path, result.outputs[name])
    return result.ok
