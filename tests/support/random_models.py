"""Seeded ONNX graphs of a few products, in the forms that exporters and quantisers write."""

import ml_dtypes
import numpy as np
import onnx
from onnx import helper, numpy_helper
from support.models import expected, floats

MS = {"domain": "com.microsoft"}
BYTES = [np.uint8, np.int8]
FLOAT8 = [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]
NIBBLES = [ml_dtypes.int4, ml_dtypes.uint4]


class RandomModel:
    """Each step turns the newest float tensor into another. onnxruntime gives its values."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.nodes, self.constants, self.outputs = [], {}, []
        #: Whether a value is rounded to a quantised type on the way.
        self.rounds = False
        self.name, self.x = "x", floats(self.rng, *self.sizes(self.pick([1, 2, 2, 3, 3, 4, 4, 5])))
        self.feeds = {"x": self.x}
        steps = [self.matmul, self.gemm, self.conv, self.qlinear, self.dynamic, self.nbits]
        products = self.pick([1, 2, 3])
        while products:
            products -= self.attempt(self.pick(steps))
            for _ in range(self.pick([0, 0, 1, 2])):
                self.attempt(self.between)
            if self.chance(0.2) and self.name != "x" and self.name not in self.outputs:
                self.outputs.append(self.name)
        self.proto = self.model(dict.fromkeys([*self.outputs, self.name]))

    def later_inputs(self):
        """The model with free sizes, and inputs for it: its own, new values, and other shapes."""
        proto = onnx.ModelProto()
        proto.CopyFrom(self.proto)
        for dim in proto.graph.input[0].type.tensor_type.shape.dim:
            dim.ClearField("dim_value")

        def shuffled(x):
            return self.rng.permutation(x.ravel()).reshape(x.shape)

        x, other = self.feeds["x"], {name: shuffled(x) for name, x in self.feeds.items()}
        axis = int(self.rng.integers(max(x.ndim - 1, 1)))
        grown = [shuffled(np.concatenate([x, x], axis)) for _ in range(2)]
        sequence = [self.feeds, other, other | {"x": grown[0]}, self.feeds | {"x": grown[1]}, other]
        return proto, sequence

    def attempt(self, step):
        """Keeps the step unless it does not suit the tensor, or onnxruntime lacks its types."""
        count, feeds, rounds = len(self.nodes), dict(self.feeds), self.rounds
        name = step()
        try:
            (x,) = expected(self.model([name]), self.feeds) if name else (None,)
        except Exception:
            x = None
        if x is None or not (x.ndim and x.size < 20_000 and 0 < np.abs(x).max() < 1000):
            self.nodes, self.feeds, self.rounds = self.nodes[:count], feeds, rounds
            return False
        self.name, self.x = name, x
        return True

    def model(self, outputs):
        read = {name for node in self.nodes for name in node.input}
        graph = helper.make_graph(
            self.nodes,
            "random",
            [
                helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
                for k, x in self.feeds.items()
            ],
            [onnx.ValueInfoProto(name=name) for name in outputs],
            [numpy_helper.from_array(x, k) for k, x in self.constants.items() if k in read],
        )
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(MS["domain"], 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def chance(self, share=0.5):
        return self.rng.random() < share

    def sizes(self, rank):
        return [self.pick([1, 2, 3, 4, 6, 8, 33][: 7 if rank < 4 else 5]) for _ in range(rank)]

    def tensor(self, value):
        if isinstance(value, str | None):
            return value or ""
        name = f"c{len(self.constants)}"
        self.constants[name] = np.asarray(value)
        return name

    def add(self, op, *inputs, outputs=1, **options):
        names = [f"t{len(self.nodes)}_{at}" for at in range(outputs)]
        self.nodes.append(helper.make_node(op, list(map(self.tensor, inputs)), names, **options))
        return names[0] if outputs == 1 else names

    def maybe_fed(self, value):
        if value.dtype.kind == "V" or (value.itemsize == 1 and value.dtype.kind == "f"):
            return value
        if self.chance(0.8):
            return value
        self.feeds[name := f"input{len(self.feeds)}"] = value
        return name

    def integers(self, dtype, *shape):
        if dtype in FLOAT8:
            return floats(self.rng, *shape).astype(dtype)
        limits = ml_dtypes.iinfo(dtype)
        return self.rng.integers(limits.min, limits.max + 1, shape).astype(dtype)

    def zeros(self, dtype, *shape):
        """Zero points at the middle of the type's range, or near it."""
        if dtype in FLOAT8:
            return np.zeros(shape, dtype)
        limits = ml_dtypes.iinfo(dtype)
        reach = self.pick([0, (limits.max - limits.min) // 5])
        middle = (limits.min + limits.max + 1) // 2
        return np.asarray(self.rng.integers(-reach, reach + 1, shape) + middle).astype(dtype)

    def scales(self, dtype, *shape):
        steps = 1 if dtype in FLOAT8 else 2 ** ml_dtypes.iinfo(dtype).bits / 4
        return np.asarray(self.rng.uniform(0.5, 1, shape) / steps, np.float32)

    def quantized(self, name, dtype, gain=1):
        """The tensor's quantised values, their scale and their zero point."""
        self.rounds = True
        scale = np.float32(self.scales(dtype) * gain * np.abs(self.x).max())
        zero = self.zeros(dtype)
        return self.add("QuantizeLinear", name, scale, zero), scale, zero

    def operands(self, shape, columns):
        """The newest tensor and weights, of which either may lie behind a DequantizeLinear."""
        a, self.units = self.name, None
        if self.chance(0.4):
            return a, self.maybe_fed(floats(self.rng, *shape))
        if self.chance(0.8):
            q, a_scale, zero = self.quantized(
                a, self.pick(4 * BYTES + FLOAT8 + NIBBLES + [np.int16])
            )
            a = self.add("DequantizeLinear", q, a_scale, zero)
        dtype, flips = self.pick(4 * BYTES + FLOAT8 + NIBBLES), len(shape) == 2 and self.chance(0.2)
        shape = shape[::-1] if flips else shape
        axis = columns if self.chance(0.8) else int(self.rng.integers(len(shape)))
        options, each = {"axis": axis}, self.pick([(), (shape[axis],)])
        if self.chance(0.15):
            options["block_size"], each = 16, list(shape)
            each[axis] = -(-each[axis] // 16)
        scale, zero = self.scales(dtype, *each), self.pick([self.zeros(dtype, *each), None])
        w = self.maybe_fed(self.integers(dtype, *shape))
        b = self.add("DequantizeLinear", w, scale, zero, **options)
        if a != self.name and axis == columns and len(each) < 2 and not flips:
            self.units = a_scale * scale
        return a, self.add("Transpose", b, perm=[1, 0]) if flips else b

    def bias(self, count):
        if self.units is None or self.chance(0.3):
            return self.pick([floats(self.rng, count), None])
        whole = self.rng.integers(-999, 999, count, np.int32)
        return self.add("DequantizeLinear", whole, self.units, axis=0)

    def ending(self, y, columns=()):
        if columns and self.chance(0.4):
            y = self.add("Add", *[y, floats(self.rng, *columns)][:: self.pick([1, -1])])
        y = self.add("Relu", y) if self.chance(0.3) else y
        if self.chance(0.4):
            dtype = self.pick(4 * BYTES + [np.int16, np.uint16])
            y = self.add("DequantizeLinear", *self.quantized(y, dtype, gain=4))
        return y

    def matmul(self):
        *stack, k = self.x.shape
        (m,), stack = self.sizes(1), [self.pick([1, size]) for size in stack[:-1]]
        if self.chance(0.15):
            options = {"transB": 1, "alpha": self.pick([1.0, 0.3])}
            return self.add("FusedMatMul", self.name, self.name, **options, **MS)
        if self.chance(0.15):
            w, x = self.operands((m, self.x.shape[-2:][0]), 0)[::-1]
            return self.ending(self.add("MatMul", w, x))
        shape = self.pick([(k, m), (k, m), (k, m), (k,), (*stack, k, m), (2, *stack, k, m)])
        return self.ending(self.add("MatMul", *self.operands(shape, -1)), shape[1:][-1:])

    def gemm(self):
        if self.x.ndim != 2:
            return None
        flip_a, flip_b, (m,) = int(self.chance(0.3)), int(self.chance()), self.sizes(1)
        n, k = self.x.shape[:: -1 if flip_a else 1]
        a, b = self.operands((m, k) if flip_b else (k, m), 1 - flip_b)
        c = self.pick([self.bias(m), floats(self.rng, *self.pick([(n, m), (n, 1), (1, m), (1,)]))])
        options = {"transA": flip_a, "transB": flip_b, "alpha": self.pick([1.0, 1.0, -0.5])}
        options |= self.pick([{}, {}, {"beta": 0.0}, {"beta": 2.0}])
        if self.chance(0.7):
            return self.ending(self.add("Gemm", a, b, c, **options), (m,))
        leaky = {"activation": "LeakyRelu", "activation_alpha": 0.2}
        options |= self.pick([{"activation": "Relu"}, {"activation": "Softsign"}, leaky])
        return self.add("FusedGemm", a, b, c, **options, **MS)

    def filters(self):
        """The shape of a convolution's weights, and its attributes."""
        rank, channels = self.x.ndim - 2, self.x.shape[1]
        groups = self.pick([1, 1, channels, 2 - channels % 2])
        shape = (groups * self.pick([1, 2, 5]), channels // groups)
        if self.chance(0.3):
            return (*shape, *[1] * rank), {"group": groups}

        def each(*choices):
            return [self.pick(choices) for _ in range(rank)]

        padded = {"pads": each(0, 1, 2) + each(0, 1), "dilations": each(1, 1, 2)}
        automatic = {"auto_pad": self.pick(["SAME_UPPER", "SAME_LOWER", "VALID"])}
        options = {"group": groups, "strides": each(1, 1, 2, 3)}
        return (*shape, *each(1, 2, 3)), options | self.pick([padded, padded, automatic])

    def conv(self):
        if self.x.ndim < 3:
            return None
        shape, options = self.filters()
        inputs = [*self.operands(shape, 0), self.bias(shape[0])]
        if self.chance(0.7):
            y = self.add("Conv", *inputs, **options)
            return self.ending(y, (shape[0], *[1] * (len(shape) - 2)))
        inputs += [self.add("Conv", *inputs, **options)] if self.chance(0.3) else []
        parameters = {"Relu": [], "Tanh": [], "Clip": [-0.5, 2.0], "HardSigmoid": [0.3, 0.4]}
        options["activation"] = activation = self.pick(list(parameters))
        options["activation_params"] = parameters[activation] or None
        return self.add("FusedConv", *inputs, **options, **MS)

    def qlinear(self):
        a_type, b_type, (m,) = self.pick(BYTES), self.pick(BYTES), self.sizes(1)
        op = self.pick(["QLinearMatMul", "QLinearConv" if self.x.ndim > 2 else "QGemm"])
        shape, options = self.filters() if "Conv" in op else ((self.x.shape[-1], m), {})
        m = shape[0] if "Conv" in op else m
        each = self.pick([(), (m,)])
        zero = np.full(each, self.zeros(b_type)) if "Conv" in op else self.zeros(b_type, *each)
        w = self.maybe_fed(self.integers(b_type, *shape))
        inputs = [*self.quantized(self.name, a_type), w, self.scales(b_type, *each), zero]
        y = [np.float32(self.scales(a_type) * 4 * np.abs(self.x).max()), self.zeros(a_type)]
        bias = self.pick([self.rng.integers(-999, 999, m, np.int32), None])
        if op == "QGemm" and self.chance(0.3):
            return self.add(op, *inputs, bias, **MS)
        rest = {"QLinearMatMul": y, "QLinearConv": [*y, bias], "QGemm": [bias, *y]}[op]
        q = self.add(op, *inputs, *rest, **options | (MS if op == "QGemm" else {}))
        return self.add("DequantizeLinear", q, *y)

    def dynamic(self):
        dtype, (m,), self.rounds = self.pick(BYTES), self.sizes(1), True
        each = self.pick([(), (m,)])
        w = self.maybe_fed(self.integers(dtype, self.x.shape[-1], m))
        scale, zero = self.scales(dtype, *each), self.pick([self.zeros(dtype, *each), None])
        bias, form = self.pick([floats(self.rng, m), None]), self.pick(range(4))
        if form == 0:
            return self.add("DynamicQuantizeMatMul", self.name, w, scale, zero, bias, **MS)
        q, a_scale, a_zero = self.add("DynamicQuantizeLinear", self.name, outputs=3)
        if form == 1:
            scales = [a_scale, scale][:: self.pick([1, -1])]
            return self.ending(
                self.add("MatMulIntegerToFloat", q, w, *scales, a_zero, zero, bias, **MS)
            )
        if form == 2 and self.x.ndim > 2:
            shape, options = self.filters()
            w, zero = self.integers(dtype, *shape), self.zeros(dtype)
            sums, scale, m = (
                self.add("ConvInteger", q, w, a_zero, zero, **options),
                self.scales(dtype),
                0,
            )
        else:
            sums = self.add("MatMulInteger", q, w, a_zero, zero)
            if self.chance(0.2):
                sums = self.add("Add", sums, self.rng.integers(-999, 999, m, np.int32))
            if self.chance(0.2):
                scale = self.scales(dtype, *self.x.shape[:-1], self.pick([1, m]))
        y = self.add("Mul", self.add("Cast", sums, to=1), self.add("Mul", a_scale, scale))
        return self.ending(y, (m,) if m else ())

    def nbits(self):
        k, (m,), block = self.x.shape[-1], self.sizes(1), self.pick([16, 32])
        bits, blocks = self.pick([4, 4, 8]), -(-k // block)
        w = self.integers(np.uint8, m, blocks, block * bits // 8)
        scale = self.scales(np.uint8, m, blocks) * np.float32(2 ** (8 - bits))
        packed = self.integers(np.uint8, m, -(-blocks * bits // 8))
        zero = self.pick([None, packed, floats(self.rng, m, blocks) + 8])
        bias = self.pick([floats(self.rng, m), None])
        options = {"K": k, "N": m, "bits": bits, "block_size": block}
        y = self.add("MatMulNBits", self.name, w, scale, zero, None, bias, **options, **MS)
        return self.ending(y, (m,))

    def branches(self):
        """Products that share an input and a shape, and so compete for buffers. One has two."""
        k = self.x.shape[-1]
        p, q, r = (self.add("MatMul", self.name, floats(self.rng, k, k) / k) for _ in range(3))
        q = self.add("MatMul", q, self.maybe_fed(floats(self.rng, k, k)))
        return self.add("Sum", p, q, r)

    def between(self):
        x, rank = self.name, self.x.ndim
        return self.pick(
            [
                lambda: self.add("Relu", x),
                lambda: self.add("Add", x, self.add("Abs", x)),
                lambda: self.add("Mul", x, floats(self.rng, self.x.shape[-1])),
                lambda: self.add("Transpose", x, perm=self.rng.permutation(rank).tolist()),
                lambda: self.add("Reshape", x, np.array([-1, self.x.shape[-1]])),
                lambda: self.add("Unsqueeze", x, np.array([self.rng.integers(rank)])),
                lambda: self.add("Einsum", x, x, equation="...i,...j->...j"),
                lambda: self.add("Concat", x, x, axis=-1),
                self.branches,
            ]
        )()
