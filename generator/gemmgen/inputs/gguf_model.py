"""The products of one forward pass of the model in a GGUF file."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from gemmgen.base import limits
from gemmgen.base.errors import InputError
from gemmgen.base.units import plural
from gemmgen.base.values import option, whole
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.inputs.gguf_file import GgufFile, Tensor, load_gguf
from gemmgen.inputs.model import Kind, Model, ModelProduct, Refusal, require_dims
from gemmgen.inputs.passes import DECODER_DIMS, dealt, over_passes
from gemmgen.inputs.table import note
from gemmgen_runtime.formats import BLOCK_FORMATS
from gemmgen_runtime.gguf_types import GGUF_TYPES

#: The formats of A and B that suit a file with weights of this type alone.
_OWN_FORMATS = {
    "q4_0": ("q8_0", "q4_0"),
    "q8_0": ("q8_0", "q8_0"),
    "mxfp4": ("mxint8", "mxfp4"),
    "f16": ("float16", "float16"),
    "bf16": ("bfloat16", "bfloat16"),
    "f32": ("float32", "float32"),
}
_MIXED_FORMATS = ("nbits8", "gguf")
_FLOATS = ("f16", "bf16", "f32")
#: Tensors of two axes that are looked up, or applied element by element.
_NO_PRODUCT = re.compile(
    r"(?<!un)embd|token_types|norm|conv(?!\.(in|out)_proj)|rel_b|lerp|ssm_[ad]\b|time_mix_first"
    r"|\.bias$"
)
_LAYER = re.compile(r"blk\.\d+\.|\.weight$")
#: Older files have a tensor for each expert.
_ONE_EXPERT = re.compile(r"(blk\.\d+\.ffn_\w+)\.\d+\.weight")
#: What an encoder-decoder applies to its source, and so only in its first pass.
_OF_SOURCE = re.compile(r"^enc\.|cross_attn_[kv]\b")


def read_gguf(path: str, dims: Mapping[str, int]) -> Model:
    file = load_gguf(path)
    if (purpose := file.keys.get("general.type")) in ("adapter", "imatrix"):
        raise InputError(f"{path}: it is an {purpose}, not a model; give the model's own file")
    file = file._replace(tensors=_stacked(_main_tensors(file.tensors)))
    require_dims(path, dims, DECODER_DIMS, needed=["tokens"])
    weights = _weights(file)
    if not weights:
        raise InputError(f"{path}: it holds no weight matrices, so there is nothing to time")
    types = (*_formats(path, weights), "float32")
    kind: Kind = "blocks" if types[1] in BLOCK_FORMATS else "float"
    product = partial(ModelProduct, kind=kind, types=types, block=32 if kind == "blocks" else 0)

    def forward(dims: Mapping[str, int]) -> Iterator[ModelProduct]:
        is_first = dims.get("context", dims["tokens"]) == dims["tokens"]
        for tensor in (one for one in weights if is_first or not _OF_SOURCE.search(one.name)):
            for problem in _problems(path, file, tensor, dims.get("batch", 1) * dims["tokens"]):
                yield product(problem, refusal=partial(_refusal, tensor.type), stored=tensor.type)
        for problem in _attention(path, file, dims):
            yield product(problem, refusal=lambda spec, quantize: Refusal("it has no weights"))

    return Model(path, over_passes(dims, forward), is_gguf=True)


def _main_tensors(tensors: Sequence[Tensor]) -> list[Tensor]:
    """Without the layers that only guess further tokens, which a forward pass skips."""
    guessing = {one.name.partition("nextn.")[0] for one in tensors if ".nextn." in one.name}
    return [one for one in tensors if not one.name.startswith(tuple(guessing))]


def _stacked(tensors: Sequence[Tensor]) -> list[Tensor]:
    """With each layer's experts in one tensor, as in newer files."""
    alike = Counter(
        one._replace(name=_ONE_EXPERT.sub(r"\1_exps.weight", one.name)) for one in tensors
    )
    return [one._replace(shape=(*one.shape, n)) if n > 1 else one for one, n in alike.items()]


def _weights(file: GgufFile) -> list[Tensor]:
    """The tensors that are multiplied. A decoder without an output layer uses its embeddings."""
    matrices = [tensor for tensor in file.tensors if math.prod(tensor.shape[1:]) > 1]
    weights = [tensor for tensor in matrices if not _NO_PRODUCT.search(tensor.name)]
    is_decoder = file.keys.get(f"{file.keys.get('general.architecture')}.attention.causal", True)
    stacks = {tensor.name.partition(".")[0] for tensor in weights}
    is_decoder = is_decoder and ("dec" in stacks or "enc" not in stacks)
    if is_decoder and all(tensor.name != "output.weight" for tensor in weights):
        tied = (tensor for tensor in matrices if tensor.name == "token_embd.weight")
        weights += [tensor._replace(name="output.weight") for tensor in tied]
    return weights


def _formats(path: str, weights: Sequence[Tensor]) -> tuple[str, str]:
    """Of the design that takes the most weights. Names the types that no design takes."""
    sizes: Counter[str] = Counter()
    for tensor in weights:
        sizes[tensor.type] += math.prod(tensor.shape)
    known = {**GGUF_TYPES, **_OWN_FORMATS}
    if lacking := [tensor for tensor in weights if tensor.type not in known]:
        names = sorted({tensor.type for tensor in lacking})
        share = sum(sizes[name] for name in names) / max(sizes.total(), 1)
        fault = (
            f"{path}: no design takes {' or '.join(names).upper()}, the type of {share:.0%} of its "
            f"weights ({plural(len(lacking), 'tensor')}, such as {lacking[0].name})"
        )
        if share > 0.5:
            raise InputError(f"{fault}; use the model's Q4_K_M, Q4_0 or Q8_0 file")
        note(f"{fault}; they stay on the CPU")
    taken = {formats: sizes[name] for name, formats in _OWN_FORMATS.items()}
    taken[_MIXED_FORMATS] = sum(sizes[name] for name in GGUF_TYPES)
    return max(taken, key=taken.__getitem__)


def _refusal(stored: str, spec: Spec, quantize: bool) -> Refusal | None:
    if spec.b_dtype == stored or (spec.b_dtype == "gguf" and stored in GGUF_TYPES):
        return None
    if stored in _FLOATS and spec.b.is_float and spec.b.bits >= 16:
        return None
    way_out = "; nbits8 x gguf would take it" if stored in GGUF_TYPES else ""
    return Refusal(f"it is in {stored.upper()}, but b_dtype is {spec.b_dtype}{way_out}")


def _size(path: str, file: GgufFile, key: str, default: int | None = None) -> int:
    """One of the architecture's sizes. Where each layer has its own, the largest."""
    architecture = file.keys.get("general.architecture")
    key = f"{architecture}.{key}" if architecture else "general.architecture"
    value = file.keys.get(key, default)
    if value is None:
        raise InputError(f"{path}: it needs the key {key}")
    value = max(value, default=0) if isinstance(value, list) else value
    return int(option(f"{path}: {key}", value, whole(limits.DIMENSION, least=0)))


def _problems(path: str, file: GgufFile, tensor: Tensor, rows: int) -> Iterator[Problem]:
    k, m, *stack = tensor.shape
    name = _LAYER.sub("", tensor.name)
    if "_exps" not in name:
        yield Problem(rows, k, m, batch=math.prod(stack), name=name)
        return
    for tokens, count in dealt(rows * _size(path, file, "expert_used_count"), math.prod(stack)):
        yield Problem(tokens, k, m, count=count, name=name)


def _attention(path: str, file: GgufFile, dims: Mapping[str, int]) -> Iterator[Problem]:
    """The query heads that meet the same keys and values are rows of one product."""
    size = partial(_size, path, file)
    layers = sum(tensor.name.endswith("attn_output.weight") for tensor in file.tensors)
    if not (layers and (heads := size("attention.head_count", 0))):
        return
    kv_heads = size("attention.head_count_kv", heads) or heads
    key = size("attention.key_length", 0) or size("embedding_length") // heads
    rows, context = heads // kv_heads * dims["tokens"], dims.get("context", dims["tokens"])
    calls = dims.get("batch", 1) * kv_heads, layers
    yield Problem(rows, key, context, "NT", *calls, "scores")
    yield Problem(rows, context, size("attention.value_length", key), "NN", *calls, "context")
