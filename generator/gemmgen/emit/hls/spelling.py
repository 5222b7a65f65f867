"""How formats, operators and flags are spelt in the C++ and its pragmas."""

from gemmgen.design.spec import Spec
from gemmgen_runtime.formats import Format
from gemmgen_runtime.intmath import next_pow2

_NATIVE_FLOATS = {32: "float", 64: "double"}


def cpp_format(fmt: Format) -> str:
    """The instance of `Integer` or `Float`, in formats.h, that describes a format."""
    if fmt.is_float:
        value = _NATIVE_FLOATS.get(fmt.bits, f"uint{max(next_pow2(fmt.bits), 8)}_t")
        specials = "" if not fmt.finite_only else ", true" if fmt.has_nan else ", true, false"
        return f"Float<{value}, {fmt.exp_bits}, {fmt.man_bits}{specials}>"
    is_native = fmt.width in (8, 16, 32, 64)
    value = f"{fmt.kind}{fmt.width}_t" if is_native else f"ap_{fmt.kind}<{fmt.width}>"
    return f"Integer<{value}, {fmt.bits}, {str(fmt.is_signed).lower()}>"


def cpp_unsigned(largest: int) -> str:
    """The narrowest unsigned type that holds a value."""
    return f"uint{next(bits for bits in (8, 16, 32) if largest < 1 << bits)}_t"


def format_alias(dtype: str) -> str:
    """The name in the C++ of a format in the interface table: a spec key's, or a fixed one."""
    return {"acc_dtype": "FormatSum", "out_dtype": "FormatC"}.get(dtype, dtype.title())


def constant(name: str) -> str:
    """The name of a constant: `a_transposed` gives `kATransposed`."""
    return "k" + name.title().replace("_", "")


def map_function(spec: Spec) -> str:
    if spec.map_op == "add" and spec.reduce_op in ("min", "max") and not spec.acc.is_float:
        return "add_with_infinity"
    return f"op_{spec.map_op}"


def operators(spec: Spec) -> set[str]:
    """The operators on sums that the array or the epilogue calls."""
    steps, found = set(spec.epilogue), {spec.map_op, spec.reduce_op}
    accumulates = "accumulate" in steps and spec.is_multiply_add
    if accumulates or "bias" in steps:
        found.add("add")
    if accumulates or "scale" in steps:
        found.add("multiply")
    # These steps have a ReLU of their own, on floats or on bytes.
    if "relu" in steps and not steps & {"dequantize", "table", "residual"}:
        found.add("max")
    return found


def binding(spec: Spec, operator: str, of_floats: bool | None = None) -> str | None:
    """The options of bind_op for `add` or `mul`, or None to leave the choice to Vitis.

    By default the operands are of the accumulator's kind. Floats beside an integer sum are float32.
    """
    impl = spec.add_impl if operator == "add" else spec.mul_impl
    if impl == "none":
        return None
    if spec.acc.is_float if of_floats is None else of_floats:  # narrow floats compute in float32
        if impl == "dsp":
            impl = "fulldsp" if operator == "add" else "maxdsp"
        operator = ("d" if spec.acc_dtype == "float64" else "f") + operator
    return f"op={operator} impl={impl}"
