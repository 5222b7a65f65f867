"""Published architectures with random weights, in the operators that their exporters write.

Exporting the real ones needs PyTorch, and the time on the host does not depend on the weights.
"""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from hub_models import GraphWriter

from gemmgen.base import cache

Example = tuple[Path, dict[str, np.ndarray]]

MICROSOFT = {"domain": "com.microsoft"}
#: The tokens before the one that SmolLM2 is timed on.
CONTEXT = 127


class Writer(GraphWriter):
    def __init__(self) -> None:
        super().__init__()
        self.rng = np.random.default_rng(0)

    def random(self, *shape: int, terms: int = 100) -> np.ndarray:
        """Weights that keep the size of values in a sum of `terms` terms."""
        return self.rng.standard_normal(shape, np.float32) / np.float32(terms**0.5)

    def linear(self, x: str, k: int, m: int) -> str:
        return self.add("Add", self.random(m), self.add("MatMul", x, self.random(k, m, terms=k)))

    def norm(self, x: str, width: int) -> str:
        return self.add("LayerNormalization", x, 1 + self.random(width), self.random(width))

    def gelu(self, x: str) -> str:
        erf = self.add("Erf", self.add("Div", x, np.float32(2**0.5)))
        return self.add(
            "Mul", self.add("Mul", x, self.add("Add", erf, np.float32(1))), np.float32(0.5)
        )

    def encoder(self, x: str, layers: int, width: int) -> str:
        """Layers that normalise first, with heads of 64, as ViT and Whisper have."""

        def heads(x: str, *order: int) -> str:
            apart = self.add("Reshape", self.linear(x, width, width), np.array([0, 0, -1, 64]))
            return self.add("Transpose", apart, perm=order)

        for _ in range(layers):
            h = self.norm(x, width)
            q = self.add("Mul", heads(h, 0, 2, 1, 3), np.float32(1 / 8))
            shares = self.add("Softmax", self.add("MatMul", q, heads(h, 0, 2, 3, 1)))
            h = self.add("MatMul", shares, heads(h, 0, 2, 1, 3))
            h = self.add(
                "Reshape", self.add("Transpose", h, perm=[0, 2, 1, 3]), np.array([0, 0, -1])
            )
            x = self.add("Add", x, self.linear(h, width, width))
            h = self.gelu(self.linear(self.norm(x, width), width, 4 * width))
            x = self.add("Add", x, self.linear(h, 4 * width, width))
        return self.norm(x, width)

    def four_bits(self, x: str, k: int, m: int) -> str:
        packed = self.rng.integers(1, 16, (2, m, k // 32, 16), np.uint8)
        scales = self.rng.uniform(0.1, 0.3, (m, k // 32)).astype(np.float32) / np.float32(k**0.5)
        options = {"K": k, "N": m, "bits": 4, "block_size": 32, "accuracy_level": 4, **MICROSOFT}
        return self.add("MatMulNBits", x, packed[0] << 4 | packed[1], scales, **options)


def _cached(name: str, write: Callable[[Writer], onnx.ModelProto], quantize: bool) -> Path:
    def make(folder: Path) -> None:
        from onnxruntime.quantization import quantize_dynamic

        logging.disable(logging.WARNING)
        if quantize:
            quantize_dynamic(write(Writer()), folder / "model.onnx")
        else:
            onnx.save(write(Writer()), folder / "model.onnx")

    return cache.entry("models", [name, "random weights"], make) / "model.onnx"


def vit_b() -> Example:
    """On an image of 224 x 224 pixels, quantised dynamically by onnxruntime."""
    inputs = {"image": Writer().random(1, 3, 224, 224, terms=1)}

    def write(w: Writer) -> onnx.ModelProto:
        x = w.add(
            "Conv", "image", w.random(768, 3, 16, 16, terms=768), w.random(768), strides=[16] * 2
        )
        x = w.add("Transpose", w.add("Reshape", x, np.array([0, 0, -1])), perm=[0, 2, 1])
        x = w.add("Add", w.add("Concat", w.random(1, 1, 768), x, axis=1), w.random(1, 197, 768))
        return w.model(inputs, [w.encoder(x, 12, 768)])

    return _cached("ViT-B", write, quantize=True), inputs


def whisper_tiny() -> Example:
    """The encoder on 30 seconds of sound, quantised dynamically by onnxruntime."""
    inputs = {"mel": Writer().random(1, 80, 3000, terms=1)}

    def write(w: Writer) -> onnx.ModelProto:
        x = "mel"
        for channels, stride in ((80, 1), (384, 2)):
            filters = w.random(384, channels, 3, terms=3 * channels)
            x = w.gelu(w.add("Conv", x, filters, w.random(384), pads=[1, 1], strides=[stride]))
        x = w.add("Add", w.add("Transpose", x, perm=[0, 2, 1]), w.random(1500, 384))
        return w.model(inputs, [w.encoder(x, 4, 384)])

    return _cached("Whisper-tiny", write, quantize=True), inputs


def smollm2() -> Example:
    """One token of the 135M model, with four-bit weights, as onnxruntime-genai exports it."""
    values = Writer()
    inputs = {"x": values.random(1, 1, 576, terms=1)}
    inputs |= {"last": np.int32([CONTEXT]), "total": np.array(CONTEXT + 1, np.int32)}
    for layer in range(30):
        inputs |= {f"{kind}{layer}": values.random(1, 3, CONTEXT, 64, terms=1) for kind in "kv"}

    def write(w: Writer) -> onnx.ModelProto:
        def add_and_norm(x: str, h: str) -> tuple[str, str]:
            gains, total = 1 + w.random(576), f"sum{len(w.nodes)}"
            h = w.add("SkipSimplifiedLayerNormalization", x, h, gains, **MICROSOFT)
            w.nodes[-1].output.extend(["", "", total])
            return total, h

        angles = np.outer(np.arange(8192), 1e5 ** -(np.arange(32) / 32)).astype(np.float32)
        rotation = [
            w.add("Constant", value=onnx.numpy_helper.from_array(f(angles)))
            for f in (np.cos, np.sin)
        ]
        options: dict[str, Any] = {"num_heads": 9, "kv_num_heads": 3, "do_rotary": 1, **MICROSOFT}
        x, h, presents = "x", w.add("SimplifiedLayerNormalization", "x", 1 + w.random(576)), []
        for layer in range(30):
            past = f"k{layer}", f"v{layer}", "last", "total"
            qkv = w.four_bits(h, 576, 960)
            h = w.add("GroupQueryAttention", qkv, "", "", *past, *rotation, **options)
            presents += [f"new {name}" for name in past[:2]]
            w.nodes[-1].output.extend(presents[-2:])
            x, h = add_and_norm(x, w.four_bits(h, 576, 576))
            gate, up = w.four_bits(h, 576, 1536), w.four_bits(h, 576, 1536)
            h = w.add("Mul", w.add("Mul", gate, w.add("Sigmoid", gate)), up)
            x, h = add_and_norm(x, w.four_bits(h, 1536, 576))
        return w.model(inputs, [w.four_bits(h, 576, 49152), *presents])

    return _cached("SmolLM2-135M", write, quantize=False), inputs
