"""`init`: a commented spec to start from."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gemmgen.base.files import expand, guarding_inputs, write_file
from gemmgen.base.intmath import round_up
from gemmgen.commands.check import check
from gemmgen.design.devices import load_device
from gemmgen.design.keys import parse_keys
from gemmgen.design.spec import AXES, Spec
from gemmgen.inputs import PathLike, as_spec, dump_spec
from gemmgen.inputs.gemm_hls import Conversion, convert
from gemmgen.inputs.specfile import combine
from gemmgen.rules.result import describe_design

#: PEs and lanes of the starting design, and the side of its tile.
_UNITS = (16, 8)
_TILE = 128
_LEAST_INNER = 4


@dataclass(frozen=True, repr=False)
class Starter:
    """What `init` wrote. The file is written even where `passes_check` is false."""

    path: Path
    spec: Spec
    notes: tuple[str, ...]
    #: The gemm_hls options that have no counterpart.
    ignored: tuple[str, ...]
    passes_check: bool
    ok = True

    def to_dict(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "file": str(self.path),
            "spec": self.spec.to_dict(),
            "passes_check": self.passes_check,
            "notes": list(self.notes),
            "ignored": list(self.ignored),
        }

    def __repr__(self) -> str:
        lines = [f"note: {note}" for note in self.notes]
        return "\n".join([*lines, f"Wrote {self.path}: {describe_design(self.spec)}"])


@guarding_inputs()
def init(
    file: PathLike = "spec.yaml",
    *,
    from_gemm_hls: str | None = None,
    force: bool = False,
    **keys: Any,
) -> Starter:
    """Writes a commented spec with the given keys, and sizes that pass `check` for the rest.

    `from_gemm_hls` is a cmake line of spcl/gemm_hls to take the other keys from instead.
    """
    pinned = parse_keys(keys)
    if from_gemm_hls is None:
        conversion, spec = Conversion(), _starting_design(pinned)
    else:
        conversion = convert(from_gemm_hls)
        spec = _converted_design(conversion, pinned)
    verdict = check(as_spec(spec))
    notes = conversion.notes
    if not verdict.ok:
        notes.append(f"This design is {verdict.verdict}; gemmgen check shows the ways out.")
    folder = expand(file).parent
    path = write_file(file, dump_spec(spec, folder), force=force)
    return Starter(path, spec, tuple(notes), tuple(conversion.ignored), verdict.ok)


def _starting_design(pinned: dict[str, Any]) -> Spec:
    """The usual design around the pinned keys, mended by the first fix that leaves those alone."""
    chosen = {key: value for key, value in pinned.items() if value is not None}
    spec = combine(_usual_sizes(chosen), chosen)
    if "dtype" not in chosen and not check(spec).rule("formats").ok:
        integer = spec.replace(dtype="int8")  # as k_width, requantize and bitwise operators need
        spec = integer if check(integer).rule("formats").ok else spec
    fixed = {key: getattr(spec, key) for key in (*chosen, "allow_stall", "allow_overfit")}
    for rule in check(spec).errors:
        for fix in rule.fixes:
            mended = spec.replace(**fix)
            if all(getattr(mended, key) == value for key, value in fixed.items()):
                return mended
    return spec


def _usual_sizes(chosen: dict[str, Any]) -> dict[str, int]:
    sizes = {}
    least_inner = (max(_LEAST_INNER, chosen.get("drain_rows", 0)), _LEAST_INNER)
    for (units, tile, _), usual, inner in zip(AXES, _UNITS, least_inner, strict=True):
        if tile in chosen:
            sizes[units], sizes[tile] = math.gcd(usual, chosen[tile]), chosen[tile]
        else:
            sizes[units] = chosen.get(units, usual)
            whole_units = math.lcm(sizes[units], _TILE)
            wanted = whole_units if whole_units <= 16 * _TILE else sizes[units]
            sizes[tile] = round_up(sizes[units] * inner, wanted)
    return sizes


def _converted_design(conversion: Conversion, pinned: dict[str, Any]) -> Spec:
    keys = conversion.keys
    keys["acc_dtype"] = pinned.get("dtype") or keys["dtype"]
    device = pinned.get("device", keys.get("device"))
    if device and load_device(device).bank_count == 1:
        del keys["banks"]
    spec = combine(keys, pinned)
    if spec.a_width > 1 and not pinned.get("a_width"):
        conversion.notes.append(
            f"gemm_hls feeds one element of A a cycle, too few for this array; "
            f"here a_width is {spec.a_width}."
        )
    return spec
