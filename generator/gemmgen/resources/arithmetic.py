"""What Yosys makes of the lanes of a PE and of the epilogue."""

from functools import lru_cache

from gemmgen.design import datapath
from gemmgen.design.dot import chain_bits, dsp_use
from gemmgen.design.resource_count import Resources, total
from gemmgen.design.spec import Spec
from gemmgen.resources import costs, dot, operators
from gemmgen.resources.fabric import Fabric, delay, multiplier, ram
from gemmgen_runtime.fixed_point import Quantizer
from gemmgen_runtime.formats import FORMATS, Format
from gemmgen_runtime.interface import RESIDUAL_SCALE_BITS
from gemmgen_runtime.widths import is_fused

_FLOAT32 = FORMATS["float32"]

#: By all that the lanes depend on. A search makes thousands of specs, but few kinds of lanes.
_LANES: dict[tuple[object, ...], Resources] = {}


def lanes(spec: Spec, fabric: Fabric) -> Resources:
    """gg_lanes: the arithmetic of one PE."""
    formats = (spec.dtype, spec.b_dtype, spec.acc_dtype)
    key = (fabric, *formats, spec.map_op, spec.reduce_op, spec.lanes, spec.k_width)
    if key not in _LANES:
        reduce = operators.operator(fabric, spec.reduce_op, spec.acc)
        _LANES[key] = _terms(spec, fabric) + reduce * spec.lanes
    return _LANES[key]


def _terms(spec: Spec, fabric: Fabric) -> Resources:
    a, b, acc, map_op = spec.a, spec.b, spec.acc, spec.map_op
    if is_fused(spec) or (spec.is_multiply_add and not acc.is_float):
        skew = dot.skew(spec, fabric, a, chain_bits(spec)[0])
        return skew + dot.terms(spec, fabric, dsp_use(spec))
    if acc.is_float and map_op == "multiply":
        lane = operators.float_multiply(fabric, a, b, acc)
        return lane * spec.lanes + operators.unpack(fabric, a)
    if acc.is_float:
        lane = operators.convert(fabric, b, acc) + operators.operator(fabric, map_op, acc)
        return lane * spec.lanes + operators.convert(fabric, a, acc)

    tree = operators.operator(fabric, spec.reduce_op, acc) * (spec.k_width - 1)
    trees = (tree + Resources(lut=acc.bits * (spec.k_width // 2))) * spec.lanes
    if map_op == "multiply":
        return trees + dot.products(spec, fabric, dsp_use(spec))
    if map_op == "add" and spec.reduce_op in ("min", "max"):
        term = fabric.price(costs.PATH_ADD_BIT * acc.bits)
    else:
        term = operators.operator(fabric, map_op, acc)
    each_k = (term + Resources(ff=b.bits)) * spec.lanes + Resources(ff=a.bits)
    return trees + each_k * spec.k_width


def epilogue_lanes(spec: Spec, fabric: Fabric) -> Resources:
    """All instances of gg_epilogue_lane. They share what holds and unpacks a common factor."""
    acc, steps, has_beta = spec.acc, spec.epilogue, spec.is_multiply_add
    out = acc if spec.quantizer else spec.out
    lane = _epilogue_lane(fabric, acc, out, steps, spec.reduce_op, has_beta)
    if spec.quantizer:
        lane += _quantize(acc, spec.quantizer)
    factors = ("scale" in steps) + ("accumulate" in steps and has_beta)
    factor = operators.unpack(fabric, acc) if factors and acc.is_float else Resources(ff=acc.bits)
    shared = factor * factors
    if "dequantize" in steps:
        shared += operators.unpack(fabric, _FLOAT32) + Resources(ff=_FLOAT32.bits)
    if "residual" in steps:
        shared += Resources(ff=2 * RESIDUAL_SCALE_BITS + 3 * out.bits)
    return lane * spec.store_elements + shared


def _quantize(acc: Format, quantizer: Quantizer) -> Resources:
    """gg_stage_quantize. Where C wraps, the sum's bits above it are not built."""
    to, dropped, _ = quantizer
    saturates = to.overflow != "AP_WRAP"
    rounded = max(acc.bits - dropped, 0) + 1 if saturates else to.width
    rounding = rounded + dropped // 4 if dropped and to.quantization != "AP_TRN" else 0
    return Resources(lut=rounding + saturates * (to.width + rounded // 4), ff=rounded + to.width)


@lru_cache(maxsize=256)
def _epilogue_lane(
    fabric: Fabric, acc: Format, out: Format, steps: tuple[str, ...], reduce_op: str, has_beta: bool
) -> Resources:
    def times_factor(fmt: Format) -> Resources:
        if acc.is_float:
            return operators.float_multiply(fabric, acc, acc, acc)
        return operators.int_multiply(
            fabric, acc.bits, min(fmt.bits, acc.bits), acc.bits, False, False
        )

    multiply_cycles = datapath.operator_latency("multiply", acc)
    parts = []
    cycles = 1
    if "scale" in steps:
        parts.append(times_factor(acc))
        cycles += multiply_cycles
    if "accumulate" in steps:
        old_cycles = 2 + datapath.convert_latency(out, acc) + multiply_cycles * has_beta
        parts += [
            Resources(ff=out.bits + acc.bits),
            operators.convert(fabric, out, acc),
            times_factor(out) * has_beta,
            _fast_delay(fabric, old_cycles - cycles, acc.bits),
            operators.operator(fabric, reduce_op, acc),
        ]
        cycles = old_cycles + datapath.operator_latency(reduce_op, acc)
    if "bias" in steps:
        parts += [_fast_delay(fabric, cycles, acc.bits), operators.operator(fabric, "add", acc)]
        cycles += datapath.operator_latency("add", acc)
    last = acc
    if "dequantize" in steps:
        last, converted = _FLOAT32, cycles + datapath.INT_TO_FLOAT_LATENCY
        scaled = 1 + datapath.operator_latency("multiply", last)
        normalize = costs.NORMALIZE_MUX * operators.shifter(acc.bits)
        parts += [
            fabric.price(
                costs.INT_TO_FLOAT_BIT * acc.bits + normalize + costs.PACK_BIT * last.bits
            ),
            delay(fabric, abs(scaled - converted), last.bits),
            operators.float_multiply(fabric, last, last, last) * 2 + operators.unpack(fabric, last),
        ]
    if "requantize" in steps:
        product_bits = max(acc.bits, 32) + 32
        rounded = Format("rounded", "int", min(max(out.bits, 32) + 8, product_bits - 1) + 3)
        parts += [
            delay(fabric, cycles, 38),
            _wide_multiply(fabric, acc),
            _fast_delay(fabric, datapath.wide_multiply_latency(acc), 6),
            fabric.price(costs.REQUANTIZE_BIT * product_bits),
            operators.convert(fabric, rounded, out),
            _byte_steps(fabric, steps, cycles + datapath.wide_multiply_latency(acc) + 4),
        ]
    else:
        parts += [Resources(ff=last.bits * ("relu" in steps)), operators.convert(fabric, last, out)]
    return total(parts) + Resources(ff=acc.bits * bool(steps))


def _byte_steps(fabric: Fabric, steps: tuple[str, ...], cycles: int) -> Resources:
    """The stages after requantize, which ends in this cycle."""
    parts = []
    if "table" in steps:
        parts += [ram(fabric, 64, 32), fabric.price(costs.TABLE_LANE)]
    if "residual" in steps:
        blocks = 2 * multiplier(fabric, RESIDUAL_SCALE_BITS + 1, 9)
        parts += [Resources(dsp=blocks), fabric.price(costs.RESIDUAL_LANE)]
        parts.append(_fast_delay(fabric, cycles, 8))
        if not fabric.is_amd:  # the blocks' registers and adders lie in the fabric
            parts.append(Resources(lut=4 * 34, ff=4 * 34 + 2 * 9))
    if parts and "relu" in steps:
        parts.append(fabric.price(costs.BYTE_RELU_LANE))
    return total(parts)


def _wide_multiply(fabric: Fabric, fmt: Format) -> Resources:
    """gg_wide_mul: its DSP blocks, and the delays of the pieces that go in and come out."""
    blocks, piece = datapath.wide_multiply_blocks(fmt), 17
    parts = [Resources(dsp=blocks)]
    if not fabric.is_amd:  # a product's and a sum's registers, and the adders, lie in the fabric
        parts.append(Resources(lut=2 * piece * (blocks - 1), ff=4 * piece * blocks + fmt.bits + 32))
    # Each piece of the value meets two blocks, and each of the multiplier every other one.
    for first in range(0, blocks, 2):
        parts += [delay(fabric, first, piece), _fast_delay(fabric, blocks - 1 - first, piece)]
    registers = fmt.bits + piece * (blocks - 2) + (32 - piece) * (blocks - 1)
    absorbed = (fmt.bits + 32 * (blocks > 2)) * fabric.dsp_registers
    return total(parts) + Resources(ff=registers - absorbed)


def _fast_delay(fabric: Fabric, cycles: int, width: int) -> Resources:
    """gg_fast_delay."""
    return delay(fabric, cycles - 1, width) + Resources(ff=width) if cycles else Resources()
