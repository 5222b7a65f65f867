"""Convolutional networks, quantised statically by onnxruntime and kept in gemmgen's cache.

Each is in the QDQ form, with uint8 activations and int8 weights that have a scale for each filter.
Each takes one of `hub_models.images()` as its input "image".
"""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from hub_models import GraphWriter, float_resnet50, images
from huggingface_hub import hf_hub_download

from gemmgen.base import cache

MOBILENET = "timm/mobilenetv2_100.ra_in1k"
#: MobileNetV2's stages after the first: the blocks in each, and the stride of its first block.
_STAGES = ((2, 2), (3, 2), (4, 2), (3, 1), (3, 2), (1, 1))


def resnet50() -> Path:
    """Version 1.5, with Microsoft's trained weights."""
    return _quantized("microsoft/resnet-50", float_resnet50)


def mobilenet_v2() -> Path:
    """With timm's trained weights."""
    return _quantized(MOBILENET, _float_mobilenet_v2)


def small_yolo() -> Path:
    """A detector in the style of YOLOv5n, with seeded weights. It gives three maps of scores."""
    return _quantized("small-yolo", _float_yolo)


def _quantized(name: str, build: Callable[[], onnx.ModelProto]) -> Path:
    def quantize(folder: Path) -> None:
        from onnxruntime import quantization

        class Images(quantization.CalibrationDataReader):
            feeds = iter([{"image": image} for image in images()])

            def get_next(self) -> Any:
                return next(self.feeds, None)

        logging.disable(logging.WARNING)
        onnx.save(build(), folder / "float.onnx")
        quantization.quantize_static(
            folder / "float.onnx",
            folder / "model.onnx",
            Images(),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
        )
        (folder / "float.onnx").unlink()

    return cache.entry("models", [name, "static"], quantize) / "model.onnx"


def _float_mobilenet_v2() -> onnx.ModelProto:
    """The checkpoint's network, with each batch normalisation folded into its convolution."""
    from safetensors.numpy import load_file

    stored, writer = load_file(hf_hub_download(MOBILENET, "model.safetensors")), GraphWriter()
    add = writer.add

    def conv(x: str, layer: str, norm: str, stride: int = 1) -> str:
        w = stored[f"{layer}.weight"]
        gain, offset, mean, variance = (
            stored[f"{norm}.{part}"] for part in ("weight", "bias", "running_mean", "running_var")
        )
        gain = gain / np.sqrt(variance + np.float32(1e-5))
        w, bias = w * gain[:, None, None, None], offset - mean * gain
        shape = {"strides": [stride] * 2, "pads": [w.shape[2] // 2] * 4}
        return add("Conv", x, w, bias, name=layer, group=len(w) if "dw" in layer else 1, **shape)

    def relu6(x: str) -> str:
        return add("Clip", x, np.float32(0), np.float32(6))

    x = relu6(conv("image", "conv_stem", "bn1", 2))
    x = relu6(conv(x, "blocks.0.0.conv_dw", "blocks.0.0.bn1"))
    x = conv(x, "blocks.0.0.conv_pw", "blocks.0.0.bn2")
    for stage, (blocks, stride) in enumerate(_STAGES, 1):
        for block in range(blocks):
            name = f"blocks.{stage}.{block}"
            y = relu6(conv(x, f"{name}.conv_pw", f"{name}.bn1"))
            y = relu6(conv(y, f"{name}.conv_dw", f"{name}.bn2", 1 if block else stride))
            y = conv(y, f"{name}.conv_pwl", f"{name}.bn3")
            x = add("Add", y, x) if block else y
    x = add("Flatten", add("GlobalAveragePool", relu6(conv(x, "conv_head", "bn2"))))
    add("Gemm", x, stored["classifier.weight"], stored["classifier.bias"], name="logits", transB=1)
    return writer.model({"image": images()[0]}, ["logits"])


def _float_yolo() -> onnx.ModelProto:
    rng, writer, channels = np.random.default_rng(0), GraphWriter(), {"image": 3}
    add = writer.add

    def having(count: int, x: str) -> str:
        channels[x] = count
        return x

    def linear(x: str, m: int, size: int = 1, stride: int = 1, name: str = "") -> str:
        spread = np.sqrt(2.4 / (channels[x] * size * size))
        w = rng.normal(0, spread, (m, channels[x], size, size)).astype(np.float32)
        w -= w.mean((1, 2, 3), keepdims=True)
        bias = rng.normal(0, 0.2, m).astype(np.float32)
        shape = {"strides": [stride] * 2, "pads": [(size - 1) // 2] * 4}
        return add("Conv", x, w, bias, name=name, **shape)

    def conv(x: str, m: int, size: int = 1, stride: int = 1) -> str:
        y = linear(x, m, size, stride)
        return having(m, add("Mul", y, add("Sigmoid", y)))

    def concat(*parts: str) -> str:
        return having(sum(channels[x] for x in parts), add("Concat", *parts, axis=1))

    def c3(x: str, m: int, has_shortcut: bool = True) -> str:
        y = conv(x, m // 2)
        z = conv(conv(y, m // 2), m // 2, 3)
        z = having(m // 2, add("Add", y, z)) if has_shortcut else z
        return conv(concat(z, conv(x, m // 2)), m)

    def sppf(x: str, m: int) -> str:
        parts = [conv(x, m // 2)]
        for _ in range(3):
            pooled = add("MaxPool", parts[-1], kernel_shape=[5, 5], pads=[2] * 4)
            parts.append(having(m // 2, pooled))
        return conv(concat(*parts), m)

    def upsampled(x: str) -> str:
        modes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return having(channels[x], add("Resize", x, "", np.float32([1, 1, 2, 2]), **modes))

    x = c3(conv(conv("image", 16, 6, 2), 32, 3, 2), 32)
    fine = c3(conv(x, 64, 3, 2), 64)
    middle = c3(conv(fine, 128, 3, 2), 128)
    top = conv(sppf(c3(conv(middle, 256, 3, 2), 256), 256), 128)
    merged = conv(c3(concat(upsampled(top), middle), 128, False), 64)
    fine = c3(concat(upsampled(merged), fine), 64, False)
    middle = c3(concat(conv(fine, 64, 3, 2), merged), 128, False)
    coarse = c3(concat(conv(middle, 128, 3, 2), top), 256, False)
    maps = {"fine": fine, "middle": middle, "coarse": coarse}
    for name, x in maps.items():
        add("Sigmoid", linear(x, 255), name=name)
    return writer.model({"image": images()[0]}, list(maps))
