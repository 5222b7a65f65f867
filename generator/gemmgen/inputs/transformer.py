"""The products of one forward pass of a transformer, from its Hugging Face config.json."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from gemmgen.base.errors import InputError
from gemmgen.design.problem import Problem
from gemmgen.inputs.config import Part, find_parts
from gemmgen.inputs.model import Model, ModelProduct, require_dims
from gemmgen.inputs.passes import DECODER_DIMS, dealt, over_passes
from gemmgen.inputs.quantization import arithmetic
from gemmgen.inputs.table import note

#: The dimensions that each kind of stack has.
_DIMS = {
    "encoder": ("tokens", "context", "batch"),
    "decoder": DECODER_DIMS,
    "encoder-decoder": (*DECODER_DIMS, "source"),
    "vision": ("tokens", "batch"),
}
#: The `architectures` that predict no tokens, and so have no output head.
_WITHOUT_HEAD = re.compile(r"Classification|QuestionAnswering|Reward")
#: Those of a bare stack, such as an embedding model.
_BARE = re.compile(r"\w+(?<!Head)(?<!Heads)(?<!MT)Model\b")
#: Those that are an encoder-decoder's text encoder, and those that are some other half of one.
_ENCODER = re.compile(r"EncoderModel|T5ForTokenClassification")
_HALF = re.compile(r"ForCausalLM|AudioClassification")


def read_config(path: str, config: Mapping[str, Any], dims: Mapping[str, int]) -> Model:
    parts, left_out = find_parts(path, config)
    main = parts[0]
    stack = main.family["stack"]
    require_dims(path, dims, _DIMS[stack], needed=[] if stack == "vision" else ["tokens"])
    if stack == "encoder-decoder" and main.kind != "whisper":
        dims = {"source": dims.get("context", dims["tokens"]), **dims}
    if left_out:
        note(f"{path}: only the language model is timed, without {' and '.join(left_out)}")
    architectures = str(config.get("architectures"))
    if stack == "encoder-decoder" and _HALF.search(str(main.fields.get("architectures"))):
        raise main.fault("architectures", "that is only half of such a model; export it to ONNX")
    if stack == "encoder-decoder" and _ENCODER.search(architectures):
        stack = "encoder"
    has_head = "decoder" in stack and _has_head(main, architectures)
    kind, types, block = arithmetic(path, config, main.fields)
    steps = frozenset(["bias"] if main.has("bias") else [])
    if types[1] == "float8_e4m3fn":
        steps |= {"scale"}

    def forward(dims: Mapping[str, int]) -> Iterator[ModelProduct]:
        problems = list(_forward(main, dims, stack, has_head))
        for tower in parts[1:]:
            problems += _vision(_Stack(tower, dims.get("batch", 1), 0, "vision-"), None)
        return (ModelProduct(one, kind, types, steps, block=block) for one in problems)

    return Model(path, over_passes(dims, forward))


def _has_head(part: Part, architectures: str) -> bool:
    """Of a model of several parts, only the language model's own class shows if that is bare."""
    if bare := _BARE.search(str(part.fields.get("architectures"))):
        note(
            f"{part.place}: {bare[0]} has no output head, so none is timed; if yours predicts "
            "tokens, take architectures out"
        )
    return not (bare or _WITHOUT_HEAD.search(architectures))


@dataclass(frozen=True)
class _Stack:
    """Like layers, which `batch` sequences of `tokens` positions pass through."""

    size: Part
    batch: int
    tokens: int
    prefix: str = ""

    def once(self, name: str, k: int, m: int) -> Problem:
        return self.linear(name, k, m, count=1)

    def linear(self, name: str, k: int, m: int, count: int | None = None) -> Problem:
        count = self.size("layers") if count is None else count
        return Problem(self.batch * self.tokens, k, m, count=count, name=self.prefix + name)

    def heads(self) -> tuple[int, int, int]:
        """The query heads, the key heads, and the size of each."""
        size, heads = self.size, self.size("heads")
        head = size("head", 0) or size.share(size("width"), heads, "the heads share the width")
        return heads, size("kv_heads", heads), head

    def attend(self, context: int, kv_heads: int, key: int, value: int) -> Iterator[Problem]:
        """The query heads that meet the same keys and values are rows of one product."""
        size = self.size
        group = size.share(size("heads"), kv_heads, "the query heads share the key heads")
        rows, calls = group * self.tokens, (self.batch * kv_heads, size("layers"))
        yield Problem(rows, key, context, "NT", *calls, f"{self.prefix}scores")
        yield Problem(rows, context, value, "NN", *calls, f"{self.prefix}context")
        yield self.linear("attention-out", size("heads") * value, size("width"))

    def feed_forward(self, name: str, inner: int, count: int) -> Iterator[Problem]:
        width = self.size("width")
        if self.size.has("gated"):
            yield self.linear(f"{name}gate", width, inner, count)
        yield self.linear(f"{name}up", width, inner, count)
        yield self.linear(f"{name}down", inner, width, count)


def _forward(part: Part, dims: Mapping[str, int], kind: str, has_head: bool) -> Iterator[Problem]:
    stack = _Stack(part, dims.get("batch", 1), dims.get("tokens", 0))
    if kind == "vision":
        yield from _vision(stack, dims.get("tokens"))
        return
    context = dims.get("context", stack.tokens)
    width = part("width")
    if (embedding := part("embedding", width)) != width or part.kind in ("albert", "rembert"):
        yield stack.once("embedding", embedding, width)
    if kind == "encoder-decoder":
        yield from _encoder_decoder(stack, context, dims.get("source"))
    else:
        yield from _layers(stack, context)
    if kind != "encoder" and embedding != width:
        yield stack.once("embedding-out", width, embedding)
    if has_head:
        yield stack.once("head", embedding, part("vocabulary"))


def _layers(stack: _Stack, context: int) -> Iterator[Problem]:
    size = stack.size
    yield from (_latent_attention if size.has("latent") else _attention)(stack, context)
    if size.kind == "deberta-v2":
        yield from _relative_attention(stack)
    sparse = _sparse_layers(size)
    if dense := size("layers") - sparse:
        yield from stack.feed_forward("", size.inner(), dense)
    if sparse:
        yield from _experts(stack, sparse)


def _attention(stack: _Stack, context: int) -> Iterator[Problem]:
    width, (heads, kv_heads, head) = stack.size("width"), stack.heads()
    if stack.size.has("fused"):
        yield stack.linear("qkv", width, (heads + 2 * kv_heads) * head)
    else:
        yield stack.linear("query", width, heads * head)
        yield stack.linear("key", width, kv_heads * head)
        yield stack.linear("value", width, kv_heads * head)
    yield from stack.attend(context, kv_heads, head, head)


def _latent_attention(stack: _Stack, context: int) -> Iterator[Problem]:
    """DeepSeek's, with a cache that holds the keys and values already widened."""
    size = stack.size
    width, heads, rank = size("width"), size("heads"), size.given("kv_lora_rank")
    plain, rotary = size.given("qk_nope_head_dim"), size.given("qk_rope_head_dim")
    value = size.given("v_head_dim", width // heads if size.kind == "minicpm3" else None)
    if query_rank := size.given("q_lora_rank", 0):
        yield stack.linear("query-latent", width, query_rank)
    yield stack.linear("query", query_rank or width, heads * (plain + rotary))
    yield stack.linear("key-value-latent", width, rank + rotary)
    yield stack.linear("key-value", rank, heads * (plain + value))
    yield from stack.attend(context, heads, plain + rotary, value)


def _relative_attention(stack: _Stack) -> Iterator[Problem]:
    """DeBERTa scores each token against the relative positions too, and may add a convolution."""
    size, fields = stack.size, stack.size.fields
    width, (heads, _, head) = size("width"), stack.heads()
    if taps := size.given("conv_kernel_size", 0):
        yield stack.once("convolution", taps * width // size.given("conv_groups", 1), width)
    if fields.get("relative_attention"):
        keys = ("position_buckets", "max_relative_positions", "max_position_embeddings")
        span = 2 * size.given(" ".join(key for key in keys if fields.get(key) not in (0, -1)))
        ways = sum(way in str(fields.get("pos_att_type")).lower() for way in ("c2p", "p2c"))
        count = ways * size("layers")
        yield Problem(span, width, heads * head, count=count, name="positions")
        yield Problem(stack.tokens, head, span, "NT", stack.batch * heads, count, "position-scores")


def _sparse_layers(size: Part) -> int:
    """How many layers have experts in place of one feed-forward."""
    if "experts" not in size.family:
        return 0
    if size.fields.get("moe_layers") is not None:
        return min(len(size.listed("moe_layers")), size("layers"))
    if kinds := size.listed("mlp_layer_types"):
        return kinds[: size("layers")].count("sparse")
    step = size("sparse_step", 1)
    layers = range(size("first_sparse", 0) + step - 1, size("layers"), step)
    dense = {at for at in size.listed("mlp_only_layers") if isinstance(at, int) and at in layers}
    return len(layers) - len(dense)


def _experts(stack: _Stack, layers: int) -> Iterator[Problem]:
    """The router deals the tokens evenly, so that as many experts as possible are at work."""
    size = stack.size
    experts, chosen, inner = size("experts"), size("chosen"), size("expert_inner")
    if chosen > experts:
        raise InputError(f"{size.place}: each token takes {chosen} experts, of only {experts}")
    yield stack.linear("router", size("width"), experts, layers)
    for tokens, count in dealt(stack.batch * stack.tokens * chosen, experts):
        one = replace(stack, batch=1, tokens=tokens)
        yield from one.feed_forward("expert-", inner, count * layers)
    if shared := size("shared_inner", size("shared", 0) * inner):
        yield from stack.feed_forward("shared-", shared, layers)
    if size.has("shared_gate"):
        yield stack.linear("shared-router", size("width"), 1, layers)


def _encoder_decoder(stack: _Stack, context: int, source: int | None) -> Iterator[Problem]:
    """A later step of decoding finds the encoder's keys and values in the cache."""
    part, width = stack.size, stack.size("width")
    if source is None:
        source = part.given("max_source_positions")
    encoder = replace(stack, tokens=source, prefix="encoder-")
    decoder = replace(stack, size=replace(part, family={**part.family, **part.family["decoder"]}))
    cross = replace(decoder, prefix="cross-")
    heads, _, head = decoder.heads()
    if context == stack.tokens:
        if part.kind == "whisper":  # two convolutions of three taps; the second has a stride of 2
            frames = replace(encoder, tokens=2 * source)
            yield frames.once("conv1", 3 * part.given("num_mel_bins"), width)
            yield encoder.once("conv2", 3 * width, width)
        yield from _layers(encoder, source)
        for name in ("key", "value"):
            yield replace(cross, tokens=source).linear(name, width, heads * head)
    yield from _layers(decoder, context)
    yield cross.linear("query", width, heads * head)
    yield from cross.attend(source, heads, head, head)


def _vision(stack: _Stack, tokens: int | None) -> Iterator[Problem]:
    """Without `tokens`, the image has the size that the model was trained on."""
    size, patch = stack.size, stack.size.sides("patch_size")
    extra = size("extra_tokens") + size.given("num_register_tokens", 0)
    if tokens is None:
        image = size.sides("image_size")
        tokens = extra + (image[0] // patch[0]) * (image[1] // patch[1])
    if tokens <= extra:
        raise InputError(f"{size.place}: no patch is left of {tokens} tokens; raise --dim tokens")
    depth = size.given("num_channels", 3) * math.prod(patch)
    yield replace(stack, tokens=tokens - extra).once("patches", depth, size("width"))
    yield from _layers(replace(stack, tokens=tokens), tokens)
