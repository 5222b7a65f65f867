"""The HLS C++'s cost, from AMD's published operator costs."""

from gemmgen.resources import rtl
from gemmgen.resources.count import Resources
from gemmgen.spec import Spec

#: (DSPs, LUTs) of a multiplier and an adder, by the float's width.
_FLOAT_CORES = {16: ((2, 100), (2, 150)), 32: ((3, 321), (2, 390)), 64: ((11, 586), (3, 1141))}


def by_block(spec: Spec) -> dict[str, Resources]:
    if not spec.acc.is_float:
        return rtl.by_block(spec)
    lane = Resources()
    for op in (spec.map_op, spec.reduce_op):
        dsp, lut = _FLOAT_CORES[max(spec.acc.bits, 16)][op != "multiply"]
        impl = spec.mul_impl if op == "multiply" else spec.add_impl
        if op not in ("multiply", "add"):
            lane += Resources(lut=2 * spec.acc.bits, ff=spec.acc.bits)
        elif impl == "dsp":
            lane += Resources(lut=lut, ff=lut, dsp=dsp)
        else:
            lane += Resources(lut=lut + 150 * dsp, ff=lut + 150 * dsp)
    return rtl.structure(spec, lane * spec.lanes)
