"""What a design costs on an FPGA, by arithmetic alone."""

from functools import lru_cache

from gemmgen.base.errors import InputError
from gemmgen.design.resource_count import BLOCKS, KINDS, Resources, total
from gemmgen.design.spec import Output, Spec
from gemmgen.resources import hls, rtl

__all__ = [
    "BLOCKS",
    "KINDS",
    "Output",
    "Resources",
    "by_block",
    "estimate",
    "estimate_unit",
    "total",
]

_MODELS = {"rtl": rtl.by_block, "hls": hls.by_block}


def by_block(spec: Spec, output: Output = "rtl") -> dict[str, Resources]:
    """The estimate for each of one unit's `BLOCKS`, on the spec's device or else on UltraScale+.

    The RTL's model follows Yosys. The HLS one is rough, and has never been compared with Vitis.
    """
    if output not in _MODELS:
        raise InputError(f"output is {output!r}; use rtl or hls")
    if spec.is_stream_block:
        from gemmgen.resources import stream_block

        return stream_block.by_block(spec, output)
    return _MODELS[output](spec)


def estimate_unit(spec: Spec, output: Output = "rtl") -> Resources:
    """The estimate for one unit."""
    return _remembered(spec, spec.board, output)


@lru_cache(maxsize=16)
def _remembered(spec: Spec, _board: object, output: Output) -> Resources:
    """The board is part of the key, since a device file may change under its name."""
    return total(by_block(spec, output).values())


def estimate(spec: Spec, output: Output = "rtl") -> Resources:
    """The estimate for all units."""
    return estimate_unit(spec, output) * spec.units
