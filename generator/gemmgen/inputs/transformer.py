"""The products of one forward pass of a transformer, from its Hugging Face config.json."""

from collections.abc import Iterator, Mapping
from typing import Any

from gemmgen.base import limits
from gemmgen.base.errors import InputError
from gemmgen.base.values import show, whole
from gemmgen.design.problem import Problem
from gemmgen.inputs.model import Model, ModelProduct, require_dims
from gemmgen_runtime.formats import FORMATS

#: The `model_type`s that are built like each family.
FAMILIES = {
    "BERT": ("bert", "camembert", "distilbert", "electra", "mpnet", "roberta", "xlm-roberta"),
    "GPT-2": ("gpt2", "gpt_neo", "gpt_neox", "gptj"),
    "Llama": ("llama", "gemma", "gemma2", "granite", "mistral", "olmo", "phi3", "qwen2", "qwen3"),
}
_DIMS = ("tokens", "context", "batch")
#: The keys under which the families give each size.
_SIZES = {
    "width": ("hidden_size", "n_embd", "dim"),
    "layers": ("num_hidden_layers", "n_layer", "n_layers", "num_layers"),
    "heads": ("num_attention_heads", "n_head", "n_heads", "num_heads"),
    "kv_heads": ("num_key_value_heads",),
    "head": ("head_dim",),
    "inner": ("intermediate_size", "n_inner", "hidden_dim"),
    "embedding": ("embedding_size",),
    "vocabulary": ("vocab_size",),
}


def is_config(document: Any) -> bool:
    marks = ("model_type", "architectures", *_SIZES["width"])
    return isinstance(document, dict) and any(key in document for key in marks)


def read_config(path: str, config: Mapping[str, Any], dims: Mapping[str, int]) -> Model:
    """`tokens` are the new positions. `context` is all that they attend to, themselves included."""
    kind = config.get("model_type")
    family = next((name for name, kinds in FAMILIES.items() if kind in kinds), None)
    if family is None:
        known = ", ".join(kind for kinds in FAMILIES.values() for kind in kinds)
        raise InputError(
            f"{path}: model_type is {'missing' if kind is None else show(kind)}, but it must be "
            f"one of {known}; export any other model to ONNX"
        )
    require_dims(path, dims, _DIMS, needed=["tokens"])
    tokens, batch = dims["tokens"], dims.get("batch", 1)
    context = dims.get("context", tokens)
    if context < tokens:
        raise InputError(
            f"context is {context}, but it counts every position that is attended to, so it must "
            f"be at least tokens, {tokens}"
        )
    dtype = str(config.get("dtype") or config.get("torch_dtype"))
    dtype = dtype if dtype in FORMATS and FORMATS[dtype].is_float else "float32"
    has_bias = family != "Llama" or kind == "qwen2" or config.get("attention_bias") == "true"
    steps = frozenset(["bias"] if has_bias else [])
    problems = _problems(family, _Sizes(path, config), tokens, context, batch)
    return Model(path, tuple(ModelProduct(one, "float", (dtype,) * 3, steps) for one in problems))


class _Sizes:
    def __init__(self, path: str, config: Mapping[str, Any]) -> None:
        self.path, self._config = path, config

    def __call__(self, size: str, default: int | None = None) -> int:
        key = next((key for key in _SIZES[size] if self._config.get(key) is not None), None)
        if key is None:
            if default is None:
                raise InputError(f"{self.path}: it needs one of {', '.join(_SIZES[size])}")
            return default
        try:
            return int(whole(limits.DIMENSION)(self._config[key]))
        except ValueError as cause:
            shown = show(self._config[key])
            raise InputError(f"{self.path}: {key} is {shown}, but {cause}") from None

    def ratio(self, whole_size: int, part: int, what: str) -> int:
        if whole_size % part:
            raise InputError(f"{self.path}: {what}, but {part} does not divide {whole_size}")
        return whole_size // part


def _problems(
    family: str, size: _Sizes, tokens: int, context: int, batch: int
) -> Iterator[Problem]:
    width, layers, heads = size("width"), size("layers"), size("heads")
    kv_heads = size("kv_heads", heads)
    head = size("head", 0) or size.ratio(width, heads, "the heads share the hidden size")
    group = size.ratio(heads, kv_heads, "the query heads share the key heads")
    inner = size("inner", 4 * width if family == "GPT-2" else None)

    def linear(name: str, k: int, m: int, count: int = layers) -> Problem:
        return Problem(batch * tokens, k, m, count=count, name=name)

    if (embedding := size("embedding", width)) != width:
        yield linear("embedding", embedding, width, count=1)
    if family == "GPT-2":
        yield linear("qkv", width, 3 * heads * head)
    else:
        yield linear("query", width, heads * head)
        yield linear("key", width, kv_heads * head)
        yield linear("value", width, kv_heads * head)
    # The query heads of a group meet the same keys and values, so they are rows of one product.
    yield Problem(group * tokens, head, context, "NT", batch * kv_heads, layers, "scores")
    yield Problem(group * tokens, context, head, "NN", batch * kv_heads, layers, "context")
    yield linear("attention-out", heads * head, width)
    if family == "Llama":
        yield linear("gate", width, inner)
    yield linear("up", width, inner)
    yield linear("down", inner, width)
    if family != "BERT":
        yield linear("head", width, size("vocabulary"), count=1)
