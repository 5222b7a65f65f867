"""Random tensors of GGUF's types, and files of them. Its package quantises only some."""

import gguf
import numpy as np

TYPES = ["q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "q4_k", "q5_k", "q6_k"]
#: Where a block has its float16 fields, if that is not at byte 0 alone.
_HALVES = {"q4_1": (0, 2), "q5_1": (0, 2), "q4_k": (0, 2), "q5_k": (0, 2), "q6_k": (208,)}


def kind(name):
    return gguf.GGMLQuantizationType[name.upper()]


def random_tensor(name, shape, rng):
    """Every bit is random, but the float16 fields are small, from subnormal up."""
    weights, size = gguf.GGML_QUANT_SIZES[kind(name)]
    blocks = rng.integers(0, 256, (*shape[:-1], shape[-1] // weights, size), np.uint8)
    for at in _HALVES.get(name, (0,)):
        sizes = np.exp2(rng.integers(-22, 4, (*shape[:-1], 1, 1)))
        halves = rng.normal(size=(*blocks.shape[:-1], 1)) * sizes
        blocks[..., at : at + 2] = halves.astype("<f2").view(np.uint8)
    return blocks.reshape(*shape[:-1], -1)


def values_of(name, data):
    return gguf.dequantize(data, kind(name))


def write_gguf(
    path, tensors, keys=(), architecture="llama", tokens=2000, purpose="model", **options
):
    """`tensors` has the type and the shape of each, by name. Their bytes are zeros."""
    writer = gguf.GGUFWriter(path, architecture, **options)
    writer.add_type(purpose)
    for key, value in dict(keys).items():
        writer.add_uint32(f"{architecture}.{key}", value)
    writer.add_token_list([f"token {number}" for number in range(tokens)])
    writer.add_token_scores([0.0] * tokens)
    for name, (type_name, shape) in tensors.items():
        size = gguf.quant_shape_to_byte_shape(shape, kind(type_name))
        writer.add_tensor(name, np.zeros(size, np.uint8), raw_dtype=kind(type_name))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return str(path)
