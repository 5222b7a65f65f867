"""`init`: a commented spec to start from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gemmgen.base.files import expand, guarding_inputs, write_file
from gemmgen.commands.check import check
from gemmgen.design.keys import parse_keys
from gemmgen.design.spec import Spec
from gemmgen.inputs import PathLike, dump_spec
from gemmgen.inputs.gemm_hls import Conversion, convert
from gemmgen.inputs.specfile import combine
from gemmgen.rules.result import describe_design
from gemmgen.search.starting import starting_design

#: The keys that leave their defaults only where the given ones demand it.
_CHOSEN_IF_NEEDED = (
    "dtype",
    "b_dtype",
    "acc_dtype",
    "out_dtype",
    "layouts",
    "bus_bytes",
    "k_width",
)


@dataclass(frozen=True, repr=False)
class InitResult:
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
) -> InitResult:
    """Writes a commented spec with the given keys, and sizes that pass `check` for the rest.

    `from_gemm_hls` is a cmake line of spcl/gemm_hls to take the other keys from instead.
    """
    pinned = parse_keys(keys)
    if from_gemm_hls is None:
        pins = {key: value for key, value in pinned.items() if value is not None}
        conversion, spec = Conversion(), starting_design(pins)
        conversion.notes += [
            f"{key} is {' '.join(spec.layouts) if key == 'layouts' else spec.given[key]}, since "
            "no design with its default passes with these keys."
            for key in _CHOSEN_IF_NEEDED
            if key in spec.given and key not in pins
        ]
    else:
        conversion = convert(from_gemm_hls, pinned.get("device"))
        spec = _converted_design(conversion, pinned)
    verdict = check(spec)
    notes = conversion.notes
    if not verdict.ok:
        notes.append(f"This design is {verdict.verdict}; gemmgen check shows the ways out.")
    folder = expand(file).parent
    path = write_file(file, dump_spec(spec, folder), force=force)
    return InitResult(path, spec, tuple(notes), tuple(conversion.ignored), verdict.ok)


def _converted_design(conversion: Conversion, pinned: dict[str, Any]) -> Spec:
    keys = conversion.keys
    keys["acc_dtype"] = pinned.get("dtype") or keys["dtype"]
    spec = combine(keys, pinned)
    is_narrow = not spec.acc.is_float and spec.acc.bits <= 16
    if is_narrow and spec.reduce_op == "add" and "acc_dtype" not in pinned:
        conversion.notes.append(
            f"As in gemm_hls, results wrap around in {spec.acc_dtype}; "
            "set acc_dtype to auto for whole sums."
        )
    if spec.a_width > 1 and not pinned.get("a_width"):
        conversion.notes.append(
            f"gemm_hls feeds one element of A a cycle, too few for this array; "
            f"here a_width is {spec.a_width}."
        )
    return spec
