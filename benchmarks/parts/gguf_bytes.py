"""The bytes of weights that the kernel reads for one token, against those in a GGUF file.

Each tensor has the type that llama-quantize gives it. The bytes are those of the packed layout.
"""

from collections.abc import Iterator

from results import Row, require

import gemmgen
from gemmgen_runtime.gguf_types import GGUF_TYPES

SPEC = gemmgen.Spec(
    dtype="nbits8", b_dtype="gguf", pes=1, lanes=16, tile_n=1, tile_m=256, b_ports=4, bus_bytes=64
)
#: The layers, the vocabulary, and the K and M of each layer's weights. Q4_K_M gives more bits to
#: those in capitals, in half the layers.
MODELS = {
    "SmolLM2-135M": (30, 49152, {"q": (576, 576), "k": (576, 192), "V": (576, 192), "o": (576, 576),
                                 "gate": (576, 1536), "up": (576, 1536), "DOWN": (1536, 576)}),
    "GPT-2": (12, 50257, {"QKV": (768, 2304), "o": (768, 768), "up": (768, 3072),
                          "DOWN": (3072, 768)}),
    "Llama 2 7B": (32, 32000, {"q": (4096, 4096), "k": (4096, 4096), "V": (4096, 4096),
                               "o": (4096, 4096), "gate": (4096, 11008), "up": (4096, 11008),
                               "DOWN": (11008, 4096)}),
}  # fmt: skip
#: What stands in for a K type where a row is no multiple of 256.
FALLBACKS = {"q4_k": "q5_0", "q6_k": "q8_0"}


def tensors(model: str, mix: str) -> Iterator[tuple[str, int, int]]:
    """The type, K and M of each tensor that is multiplied."""
    layers, vocabulary, weights = MODELS[model]

    def typed(name: str, k: int, m: int) -> tuple[str, int, int]:
        return FALLBACKS.get(name, name) if k % 256 else name, k, m

    for layer in range(layers):
        eighth = layers // 8
        has_more = not eighth <= layer < 7 * layers // 8 or (layer - eighth) % 3 == 2
        for name, shape in weights.items():
            k_type = "q6_k" if name.isupper() and has_more else "q4_k"
            yield typed("q4_0" if mix == "Q4_0" else k_type, *shape)
    yield typed("q6_k", weights["o"][1], vocabulary)


def measure() -> Iterator[Row]:
    require(gemmgen.check(SPEC).ok, "the design is refused")
    stream = SPEC.streams["b"]
    for model in MODELS:
        for mix in ("Q4_0", "Q4_K_M"):
            stored = read = weights = terms = 0
            for name, k, m in tensors(model, mix):
                kind = GGUF_TYPES[name]
                stored += m * k // kind.weights * kind.size
                read += stream.words(m, kind.terms(k)) * stream.word_bits // 8
                weights, terms = weights + m * k, terms + m * kind.terms(k)
            yield {
                "model": f"{model}, {mix}",
                "MB in the file": stored / 1e6,
                "MB read": read / 1e6,
                "ratio": read / stored,
                "multiplications a weight": terms / weights,
            }
