"""The C++ runtime in host/cpp/, which shares a product among the units of a card or a Zynq."""

from collections import Counter
from importlib import resources
from typing import Any

from gemmgen.base.jinja import render
from gemmgen.design.card_costs import LAUNCH_SECONDS, LINK_BYTES_PER_SECOND
from gemmgen.design.spec import Spec
from gemmgen.emit.host.flows import flows
from gemmgen.emit.host.register_map import register_map
from gemmgen_runtime.interface import SCALARS

_COMMON = (
    *("design.h.j2", "platform.h", "panel.h", "schedule.h", "schedule.cpp", "device.h"),
    *("device.cpp", "copy.h", "copy.cpp", "weights.cpp", "simulated.cpp.j2", "runtime.mk.j2"),
    *("program.h", "program.cpp.j2"),
)
_LARGEST_K = 2**32 - 1


def has_runtime(spec: Spec) -> bool:
    ways = flows(spec)
    return ways.xrt or ways.zynq


def files(spec: Spec) -> dict[str, str]:
    """The text of each file, by its path below host/."""
    if not has_runtime(spec):
        return {}
    ways = flows(spec)
    names = _COMMON + ("xrt.cpp",) * ways.xrt + ("uio.cpp.j2",) * ways.zynq
    safe_terms = spec.safe_terms if spec.refuses_wrapping else None
    return folder_of(
        spec,
        "cpp",
        names,
        faults=register_map(spec)["fault_bits"],
        plain_scalars=[scalar.name for scalar in SCALARS],
        most_terms=_LARGEST_K if safe_terms is None else min(safe_terms, _LARGEST_K),
        cuts_k=_cuts_k(spec),
        is_card=not (spec.board and spec.board.processor),
        launch_seconds=LAUNCH_SECONDS,
        link_rate=f"{LINK_BYTES_PER_SECOND:g}",
        **_pools(spec),
    )


def folder_of(spec: Spec, folder: str, names: tuple[str, ...], **context: Any) -> dict[str, str]:
    """Files of one folder of templates/host/. Those that end in .j2 are rendered."""
    context |= {"spec": spec, "name": spec.name, "prefix": spec.name.upper(), "flows": flows(spec)}
    source = resources.files("gemmgen.templates") / "host" / folder
    return {
        f"{folder}/{name.removesuffix('.j2')}": (
            render(f"host/{folder}/{name}", **context)
            if name.endswith(".j2")
            else (source / name).read_text(encoding="utf-8")
        )
        for name in names
    }


def _cuts_k(spec: Spec) -> bool:
    """C must hold the sums as they are, and no scales may be tied to a place along K."""
    return (
        "accumulate" in spec.epilogue
        and spec.reduce_op == "add"
        and spec.acc == spec.out
        and (spec.adds_integers or spec.acc_dtype in ("float32", "float64"))
        and not (spec.a.block or spec.b.block)
    )


def _pools(spec: Spec) -> dict[str, Any]:
    """The distinct ranges of banks, and how much of a bank falls to the poorest port of a role."""
    reached = [banks for unit in spec.port_banks for banks in unit]
    pools = list(dict.fromkeys(reached))
    users = Counter(bank for banks in reached for bank in banks)
    shares = {
        role: min(
            sum(1 / users[bank] for bank in unit[port.index])
            for unit in spec.port_banks
            for port in spec.interface.ports
            if port.role == role
        )
        for role in "abc"
    }
    return {
        "pool_banks": [len(banks) for banks in pools],
        "unit_pools": [[pools.index(banks) for banks in unit] for unit in spec.port_banks],
        "shares": {role: f"{share:.4g}" for role, share in shares.items()},
    }
