"""The options that several commands share."""

from argparse import ArgumentParser, Namespace
from collections.abc import Collection
from typing import Any, Protocol

from gemmgen.base.errors import InputError
from gemmgen.base.values import boolean
from gemmgen.design.keys import KEYS
from gemmgen.design.spec import Spec
from gemmgen.inputs import load

MEMORIES = ("ideal", "ddr", "device", "hostile")


class Result(Protocol):
    """What a command returns. It prints as `str`, and an `ok` that is false means status 1."""

    def to_dict(self) -> dict[str, Any]: ...


def flag(key: str) -> str:
    return "--" + key.replace("_", "-")


#: The spec flags that need no value.
SWITCHES = tuple(flag(key.name) for key in KEYS.values() if key.parse is boolean)


def add_spec(parser: ArgumentParser) -> None:
    parser.add_argument(
        "spec", metavar="SPEC", nargs="?", help="a spec file; optional if flags give the design"
    )
    add_spec_flags(parser, "each overrides the file; `auto` asks for the default")


def add_spec_flags(parser: ArgumentParser, effect: str) -> None:
    group = parser.add_argument_group("spec keys", effect)
    for key in KEYS.values():
        is_switch = flag(key.name) in SWITCHES
        group.add_argument(
            flag(key.name),
            metavar="BOOL" if is_switch else "X",
            nargs="?" if is_switch else None,
            help=f"{key.meaning} (default: {key.default})",
        )


def spec_flags(args: Namespace) -> dict[str, Any]:
    """The spec keys that were given as flags."""
    return given(args, KEYS)


def read_spec(args: Namespace) -> Spec:
    flags = spec_flags(args)
    if args.spec is None and not flags:
        raise InputError(
            "no design is given; name a spec file (gemmgen init writes one), or give flags such "
            "as --pes 8 --lanes 4 --tile-n 64 --tile-m 64"
        )
    return load(args.spec, **flags)


def add_work(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("work", "C[N x M] = A[N x K] * B[K x M]")
    group.add_argument("--size", nargs=3, metavar=("N", "K", "M"), help="one problem")
    group.add_argument("--layout", metavar="L", help="NN, NT, TN or TT; T is stored transposed")
    group.add_argument("--batch", metavar="B", help="products in the call (default: 1)")
    group.add_argument(
        "--workload", metavar="FILE", help="a YAML list, a CSV table, .onnx, .gguf or a config.json"
    )
    group.add_argument(
        "--letters", metavar="WHOSE", help="blas: M is C's rows, and transA is column-major"
    )
    group.add_argument(
        "--dim",
        dest="dims",
        metavar="NAME=VALUE",
        action="append",
        help="a model's free dimension; may be repeated",
    )


def work(args: Namespace) -> dict[str, Any]:
    """The WORK options that were given, as keywords for a command's function."""
    return given(args, ("size", "layout", "batch", "workload", "letters", "dims"))


def add_memory(parser: ArgumentParser, default: str = "ideal") -> None:
    parser.add_argument(
        "--memory", type=str.lower, choices=MEMORIES, help=f"memory model (default: {default})"
    )


def add_force(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--force", action="store_true", help="overwrite files that you wrote or edited"
    )


def given(args: Namespace, names: Collection[str]) -> dict[str, Any]:
    """Those of the named options that were given, so that each default lives in the function."""
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}
