"""Published models from the Hugging Face hub, as ONNX files with an input for each.

The files that are made here, rather than downloaded, are kept in gemmgen's cache.
"""

import json
import logging
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper

from gemmgen.base import cache

MINILM, RESNET = "Xenova/all-MiniLM-L6-v2", "microsoft/resnet-50"
TEXT = (
    "the array passes numbers from one processing element to the next , so that each "
    "value that is read from memory takes part in many products before it is dropped . "
)


class GraphWriter:
    """Collects nodes, whose inputs are the names of tensors or constant arrays."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def add(self, op: str, *inputs: Any, name: str = "", **options: Any) -> str:
        output = name or f"{op}{len(self.nodes)}"
        names = [x if isinstance(x, str) else f"{output}.{at}" for at, x in enumerate(inputs)]
        for key, x in zip(names, inputs, strict=True):
            if not isinstance(x, str):
                self._constants.append(numpy_helper.from_array(np.asarray(x), key))
        self.nodes.append(helper.make_node(op, names, [output], output, **options))
        return output

    def model(self, inputs: dict[str, np.ndarray], outputs: list[str]) -> onnx.ModelProto:
        """For inputs like these, and outputs of float32."""
        given = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in inputs.items()
        ]
        results = [helper.make_tensor_value_info(one, TensorProto.FLOAT, None) for one in outputs]
        graph = helper.make_graph(self.nodes, "model", given, results, self._constants)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8)


def minilm(form: str) -> Path:
    """`form` is "float", "quantised" or "four-bit"."""
    file = "onnx/model_quantized.onnx" if form == "quantised" else "onnx/model.onnx"
    path = Path(hf_hub_download(MINILM, file))
    if form != "four-bit":
        return path

    def quantize(folder: Path) -> None:
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

        logging.disable(logging.INFO)
        quantizer = MatMulNBitsQuantizer(onnx.load(path), block_size=32, is_symmetric=False)
        quantizer.process()
        onnx.save(quantizer.model.model, folder / "model.onnx")

    return cache.entry("models", [MINILM, form], quantize) / "model.onnx"


def minilm_inputs(tokens: int) -> dict[str, Any]:
    """The text, repeated until it is `tokens` long. Each of its words is in the vocabulary."""
    tokenizer = Path(hf_hub_download(MINILM, "tokenizer.json")).read_text(encoding="utf-8")
    vocabulary = json.loads(tokenizer)["model"]["vocab"]
    words = ["[CLS]", *(TEXT.split() * tokens)[: tokens - 2], "[SEP]"]
    ids = np.array([[vocabulary[word] for word in words]], np.int64)
    return {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}


def images() -> list[np.ndarray]:
    """Eight views of the photograph that comes with matplotlib, as ResNet takes them."""
    from matplotlib import cbook
    from PIL import Image

    photograph = Image.open(cbook.get_sample_data("grace_hopper.jpg"))
    views = []
    for margin in (0, 30, 60, 90):
        box = (margin, margin, 512 - margin, 600 - margin)
        pixels = np.asarray(photograph.resize((224, 224), box=box)) / 255
        pixels = (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        image = pixels.transpose(2, 0, 1)[None].astype(np.float32)
        views += [image, image[..., ::-1].copy()]
    return views


def float_resnet50() -> onnx.ModelProto:
    """The checkpoint's network, with each batch normalisation folded into its convolution."""
    from safetensors.numpy import load_file

    stored = load_file(hf_hub_download(RESNET, "model.safetensors"))
    writer = GraphWriter()
    add = writer.add

    def conv(x: str, layer: str, stride: int = 1) -> str:
        w = stored[f"resnet.{layer}.convolution.weight"]
        gain, offset, mean, variance = (
            stored[f"resnet.{layer}.normalization.{part}"]
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        gain = gain / np.sqrt(variance + np.float32(1e-5))
        w, bias = w * gain[:, None, None, None], offset - mean * gain
        return add("Conv", x, w, bias, name=layer, strides=[stride] * 2, pads=[w.shape[2] // 2] * 4)

    x = add("Relu", conv("image", "embedder.embedder", 2))
    x = add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, blocks in enumerate((3, 4, 6, 3)):
        for block in range(blocks):
            name, stride = f"encoder.stages.{stage}.layers.{block}", 2 if stage and not block else 1
            shortcut = x if block else conv(x, f"{name}.shortcut", stride)
            x = add("Relu", conv(x, f"{name}.layer.0"))
            x = add("Relu", conv(x, f"{name}.layer.1", stride))
            x = add("Relu", add("Add", conv(x, f"{name}.layer.2"), shortcut))
    x = add("Flatten", add("GlobalAveragePool", x))
    add(
        "Gemm",
        x,
        stored["classifier.1.weight"],
        stored["classifier.1.bias"],
        name="logits",
        transB=1,
    )
    return writer.model({"image": images()[0]}, ["logits"])
