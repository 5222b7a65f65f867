"""The number formats that come nearest to a checkpoint's, from its config.json."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from gemmgen.base.values import show
from gemmgen.inputs.model import Kind
from gemmgen.inputs.table import note
from gemmgen_runtime.formats import FORMATS


class Arithmetic(NamedTuple):
    kind: Kind
    #: The types of A, B and C.
    types: tuple[str, str, str]
    #: The weights that share a scale.
    block: int = 0


#: The methods that store integers with a scale for each group of weights. MLX names none.
_GROUPED = ("gptq", "awq", "auto-round", "auto_round", "hqq", "none")
_EXACT = {
    "int4": Arithmetic("blocks", ("nbits8", "nbits4", "float32"), 32),
    "int8": Arithmetic("blocks", ("nbits8", "nbits8", "float32"), 32),
    "int8 by rows": Arithmetic("dequantize", ("int8", "int8", "float32")),
    "float8": Arithmetic("float", ("float8_e4m3fn", "float8_e4m3fn", "float32")),
    "mxfp4": Arithmetic("blocks", ("mxfp8", "mxfp4", "float32"), 32),
    "mxfp8": Arithmetic("blocks", ("mxfp8", "mxfp8", "float32"), 32),
    "nvfp4": Arithmetic("blocks", ("nvfp4", "nvfp4", "float32"), 16),
}
_NEAREST = {
    **dict.fromkeys(("int2", "int3", "nf4", "fp4"), _EXACT["int4"]),
    **dict.fromkeys(("int5", "int6"), _EXACT["int8"]),
    "float8 by blocks": _EXACT["mxfp8"],
}


def arithmetic(path: str, *configs: Mapping[str, Any]) -> Arithmetic:
    """Says so wherever the formats differ from the checkpoint's. The first config wins."""

    def first(*keys: str) -> Any:
        return next((one[key] for one in configs for key in keys if one.get(key)), None)

    dtype = str(first("dtype", "torch_dtype")).removeprefix("torch.")
    dtype = dtype if dtype in FORMATS and FORMATS[dtype].is_float else "float32"
    floats = Arithmetic("float", (dtype,) * 3)
    settings = first("quantization_config", "compression_config", "quantization")
    if settings is None:
        return floats
    stored, group = _stored(settings) if isinstance(settings, dict) else (show(settings), None)
    found = _EXACT.get(stored) or _NEAREST.get(stored, floats)
    if stored not in _EXACT:
        note(
            f"{path}: no format here holds its quantised weights ({stored}), so they count as "
            f"{found.types[1]}; set dtype and b_dtype to choose another"
        )
    return found._replace(block=int(group)) if found.block and group in (8, 16) else found


def _stored(settings: Mapping[str, Any]) -> tuple[str, Any]:
    """How the weights are stored, and how many share a scale."""
    method = str(settings.get("quant_method")).lower()
    if settings.get("load_in_4bit"):
        return "nf4" if settings.get("bnb_4bit_quant_type") == "nf4" else "fp4", None
    if settings.get("load_in_8bit") or method == "eetq":
        return "int8 by rows", None
    for name in (method, str(settings.get("mode")), str(settings.get("quant_algo")).lower()):
        if name in ("mxfp4", "mxfp8", "nvfp4"):
            return name, None
        if name in ("fp8", "fbgemm_fp8"):
            return "float8 by blocks" if settings.get("weight_block_size") else "float8", None
    if method in _GROUPED and (bits := settings.get("bits") or settings.get("w_bit")):
        return f"int{bits}", settings.get("group_size") or settings.get("q_group_size")
    try:
        (stored,) = {_compressed(one["weights"]) for one in settings["config_groups"].values()}
    except (KeyError, TypeError, AttributeError, ValueError):  # another method, or mixed formats
        return show(method), None
    return stored


def _compressed(weights: Mapping[str, Any]) -> tuple[str, Any]:
    """As `_stored`, for one group of layers of compressed-tensors."""
    name, group = f"{weights['type']}{weights['num_bits']}", weights.get("group_size") or -1
    if weights.get("strategy") == "block":
        return f"{name} by blocks", None
    if name == "int8" and group == -1:
        return "int8 by rows", None
    named = {("float4", 16): "nvfp4", ("float4", 32): "mxfp4", ("float8", 32): "mxfp8"}
    return named.get((name, group), name), group
