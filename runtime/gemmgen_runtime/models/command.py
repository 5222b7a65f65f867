"""The command that runs an ONNX model on a board."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np

from gemmgen_runtime.models.result import file_names
from gemmgen_runtime.models.runner import Runner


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
    args = parser.parse_args()
    connect = accelerator.xrt if args.image.endswith(".xclbin") else accelerator.pynq
    try:
        files = {name: file for name, _, file in (entry.partition("=") for entry in args.input)}
        inputs = {name: np.load(file) for name, file in files.items()}
        with connect(args.image) as device:
            result = Runner(args.model, device, quantize=args.quantize).run(inputs)
        print(result)
        if args.out:
            targets = {
                name: args.out / file for name, file in file_names(list(result.outputs)).items()
            }
            if {path.resolve() for path in targets.values()} & {
                Path(f).resolve() for f in files.values()
            }:
                raise ValueError(f"an output would replace an input in {args.out}")
            args.out.mkdir(parents=True, exist_ok=True)
            for name, path in targets.items():
                np.save(path, result.outputs[name])
    except (ValueError, EOFError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except ImportError as error:
        print(
            f"error: {error}; a .bit file needs PYNQ, and an .xclbin XRT's pyxrt", file=sys.stderr
        )
        sys.exit(3)
