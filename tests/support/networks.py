"""Small convolutional networks, quantised by onnxruntime's own quantiser."""

import logging
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType


class Net:
    """Writes a float graph with the input "x". Each method gives the name of its result."""

    def __init__(self, shape, seed=0):
        self.rng = np.random.default_rng(seed)
        self.nodes, self.constants, self.shapes = [], [], {"x": tuple(shape)}

    def input(self, shape=None):
        return {"x": self.rng.normal(size=shape or self.shapes["x"]).astype(np.float32)}

    def add(self, op, *inputs, outputs=1, **options):
        results = [f"{op}{len(self.nodes)}" + "'" * at for at in range(outputs)]
        names = [x if isinstance(x, str) else f"{results[0]}.{at}" for at, x in enumerate(inputs)]
        for name, x in zip(names, inputs, strict=True):
            if not isinstance(x, str):
                array = np.float32(x) if isinstance(x, float) else np.asarray(x)
                self.constants.append(numpy_helper.from_array(array, name))
        self.nodes.append(helper.make_node(op, names, results, results[0], **options))
        inferred = onnx.shape_inference.infer_shapes(self.model(*results), data_prop=True)
        for info in inferred.graph.output:
            self.shapes[info.name] = tuple(d.dim_value for d in info.type.tensor_type.shape.dim)
        return results if outputs > 1 else results[0]

    def weights(self, *shape):
        return (self.rng.normal(size=shape) / np.sqrt(np.prod(shape[1:]))).astype(np.float32)

    def conv(self, x, m, size=1, group=1, **options):
        """By default, it is padded to keep the image's size."""
        size = [size] * (len(self.shapes[x]) - 2) if isinstance(size, int) else size
        if "auto_pad" not in options:
            options.setdefault("pads", [(n - 1) // 2 for n in size] + [n // 2 for n in size])
        w = self.weights(m, self.shapes[x][1] // group, *size)
        return self.add("Conv", x, w, self.weights(m) / 4, group=group, **options)

    def dense(self, x, m):
        return self.add("Gemm", x, self.weights(m, self.shapes[x][1]), self.weights(m), transB=1)

    def activation(self, x, kind):
        if kind == "Relu6":
            return self.add("Clip", x, 0.0, 1.5)
        if kind == "SiLU":
            return self.add("Mul", x, self.add("Sigmoid", x))
        if kind == "written-out hard swish":
            gate = self.add("Clip", self.add("Add", x, 3.0), 0.0, 6.0)
            return self.add("Div", self.add("Mul", x, gate), 6.0)
        if kind == "written-out GELU":
            gate = self.add("Add", self.add("Erf", self.add("Div", x, 2**0.5)), 1.0)
            return self.add("Mul", self.add("Mul", x, gate), 0.5)
        return self.add(kind, x)

    def model(self, *outputs):
        given = [helper.make_tensor_value_info("x", TensorProto.FLOAT, self.shapes["x"])]
        results = [helper.make_tensor_value_info(y, TensorProto.FLOAT, None) for y in outputs]
        graph = helper.make_graph(self.nodes, "net", given, results, self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)

    def quantized(self, *outputs, form="QDQ", dtype="QUInt8", symmetric=False, **options):
        feeds = iter([self.input() for _ in range(3)])

        class Reader(quantization.CalibrationDataReader):
            def get_next(self):
                return next(feeds, None)

        with tempfile.TemporaryDirectory() as folder:
            logging.disable(logging.WARNING)
            try:
                onnx.save(self.model(*outputs), Path(folder, "float.onnx"))
                quantization.quantize_static(
                    Path(folder, "float.onnx"),
                    Path(folder, "model.onnx"),
                    Reader(),
                    QuantFormat[form],
                    activation_type=QuantType[dtype],
                    extra_options={"ActivationSymmetric": symmetric},
                    **options,
                )
            finally:
                logging.disable(logging.NOTSET)
            return onnx.load(Path(folder, "model.onnx"))


ACTIVATIONS = ["Relu", "Relu6", "LeakyRelu", "Sigmoid", "SiLU", "HardSwish", "Gelu", "Tanh"]
ACTIVATIONS += ["written-out hard swish", "written-out GELU"]


class RandomNet(Net):
    """The device takes all of it, unless the quantiser leaves floats before an average."""

    def __init__(self, seed):
        super().__init__((), seed)
        self.shapes["x"] = (self._of(1, 1, 2), self._of(1, 3, 8), self._of(5, 8, 9), self._of(6, 7))
        steps = [self._conv, self._conv, self._depthwise, self._activation, self._activation]
        steps += [self._residual, self._pool, self._upsample, self._concat, self._split, self._pad]
        self._images = [self._conv("x")]
        for _ in range(self.rng.integers(3, 9)):
            self._images.append(self._of(*steps)(self._of(*self._images[-2:], self._images[-1])))
        read = {name for node in self.nodes for name in node.input}
        ends = [name for name in dict.fromkeys(self._images) if name not in read]
        self.outputs = [self._of(self._conv, self._head)(name) for name in ends]
        self.form = {"form": self._of("QDQ", "QDQ", "QOperator"), "per_channel": self._of(0, 1)}
        self.form |= {"dtype": self._of("QUInt8", "QInt8"), "symmetric": self._of(0, 0, 1)}

    def _of(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def _window(self, x):
        size = [self._of(1, 2, 3, 3) for _ in range(2)]
        strides = [self._of(1, 1, 2) if side > 3 else 1 for side in self.shapes[x][2:]]
        pads = [int(self.rng.integers(n)) for n in size]
        pads += [n - 1 - pad for n, pad in zip(size, pads, strict=True)]
        return size, {"strides": strides, "pads": pads}

    def _conv(self, x):
        size, options = self._window(x)
        group = self._of(1, 1, *(g for g in (2, 3) if self.shapes[x][1] % g == 0))
        if min(self.shapes[x][2:]) > 4:
            options["dilations"] = [self._of(1, 1, 2), self._of(1, 1, 2)]
        return self.conv(x, group * self._of(3, 4, 8, 16), size, group, **options)

    def _depthwise(self, x):
        (size, options), channels = self._window(x), self.shapes[x][1]
        return self.conv(x, channels * self._of(1, 1, 1, 2), size, channels, **options)

    def _activation(self, x):
        return self.activation(x, self._of(*ACTIVATIONS))

    def _beside(self, x, m=None):
        """Another image of the same size, and with `m` of as many channels."""
        shape = self.shapes[x]
        alike = [y for y in self._images if self.shapes[y][2:] == shape[2:]]
        alike = [y for y in alike if m in (None, self.shapes[y][1])]
        if self._of(0, 1):
            return self._of(*alike)
        y = self.conv(x, m or self._of(4, 8, 16), self._of(1, 3))
        return self._of(self._activation, str)(y)

    def _residual(self, x):
        y = self.add("Add", *self.rng.permutation([x, self._beside(x, self.shapes[x][1])]).tolist())
        return self._of(self._activation, str)(y)

    def _pool(self, x):
        size, options = self._window(x)
        if self._of(0, 1):
            return self.add("MaxPool", x, kernel_shape=size, **options)
        return self.add("AveragePool", x, kernel_shape=size, count_include_pad=1, **options)

    def _pad(self, x):
        top, left, bottom, right = self.rng.integers(3, size=4)
        y = self.add("Pad", x, [0, 0, top, left, 0, 0, bottom, right], self._of(0.0, 0.0, 0.25))
        return self._of(self._conv, self._depthwise, self._pool, str)(y)

    def _upsample(self, x):
        scales = [1, 1, *(self._of(1, 2, 3) if side < 10 else 1 for side in self.shapes[x][2:])]
        return self.add("Resize", x, "", np.float32(scales))

    def _concat(self, x):
        return self.add("Concat", x, *(self._beside(x) for _ in range(self._of(1, 2))), axis=1)

    def _split(self, x):
        channels = self.shapes[x][1]
        if channels < 2:
            return x
        cut = self._of(channels // 2, min(8, channels - 1))
        if self._of(0, 1):
            return self.add("Slice", x, [cut], [channels], [1])
        first, second = self.add("Split", x, [cut, channels - cut], axis=1, outputs=2)
        self._images.append(first)
        return second

    def _head(self, x):
        if kind := self._of("GlobalAveragePool", "ReduceMean", None, None):
            x = self.add(kind, x, *[[2, 3]] * (kind == "ReduceMean"))
        x = self.add("Flatten", x) if self._of(0, 1) else self.add("Reshape", x, [0, -1])
        if self._of(0, 1):
            return self.dense(x, 10)
        y = self.add("MatMul", x, self.weights(10, self.shapes[x][1]).T)
        return self.add("Add", y, self.weights(10))
