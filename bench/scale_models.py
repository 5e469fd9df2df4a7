"""Makes ONNX models of any size: long chains, wide graphs, and usual networks many times over.

relu, sigmoid: a chain of one operator; the Relus simplify to one.
alternating, shuffled: a chain of four unary operators, in turn or at random.
shared-constant, fresh-constants: Adds of one constant; Adds and Muls, each with its own.
softmax, matmul, views: chains that do not fuse.
outputs, concat, running-sum: readers of one value, which are outputs, concatenated, or added up.
inputs, fresh-inputs, weight-files: one Sum of all inputs; Adds, each with an input; with a file.
decoder, rnn: unrolled steps that append a row to a state; whose states are all concatenated.
split, attributes, branches: one Split; LeakyRelus that differ in alpha; products of one input.
"""

import argparse
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import onnx
from onnx import TensorProto, helper, numpy_helper

ROW = [1, 16]


class Builder:
    """Adds named nodes to a model, whose large weights go to a file beside it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.model = helper.make_model(
            helper.make_graph([], path.stem, [], []), opset_imports=[helper.make_opsetid("", 17)]
        )
        self.graph = self.model.graph
        self.weights = path.with_suffix(".weights")
        self.weights.write_bytes(b"")
        self.random = np.random.default_rng(0)
        self.noise = self.random.random(1 << 16, dtype=np.float32)

    def input(self, shape: Sequence[int | str]) -> str:
        name = f"x{len(self.graph.input)}"
        self.graph.input.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        return name

    def output(self, value: str) -> None:
        self.graph.output.append(helper.make_tensor_value_info(value, TensorProto.FLOAT, None))

    def weight(self, *shape: int) -> str:
        """Positive, unlike any other, and small enough for sums to stay finite."""
        name = f"w{len(self.graph.initializer)}"
        tensor = self.graph.initializer.add(name=name, dims=shape, data_type=TensorProto.FLOAT)
        count = math.prod(shape)
        if count <= 1024:
            tensor.raw_data = self.random.random(count, dtype=np.float32).tobytes()
            return name
        tensor.data_location = TensorProto.EXTERNAL
        with self.weights.open("ab") as file:
            place = {"location": self.weights.name, "offset": file.tell(), "length": 4 * count}
            file.write(np.resize(self.noise * np.float32(shape[0] / count), count).tobytes())
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        return name

    def weight_file(self, count: int) -> str:
        """In a file of its own."""
        name = f"w{len(self.graph.initializer)}"
        tensor = self.graph.initializer.add(name=name, dims=[count], data_type=TensorProto.FLOAT)
        tensor.data_location = TensorProto.EXTERNAL
        file = self.path.with_suffix(f".{name}")
        file.write_bytes(self.random.random(count, dtype=np.float32).tobytes())
        tensor.external_data.add(key="location", value=file.name)
        return name

    def integers(self, *values: int) -> str:
        name = f"w{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(np.array(values, np.int64), name))
        return name

    def node(self, op: str, *operands: str, **attributes: Any) -> str:
        number = len(self.graph.node)
        node = self.graph.node.add(
            op_type=op, name=f"{op}_{number}", input=operands, output=[f"v{number}"]
        )
        for key, value in attributes.items():
            node.attribute.append(helper.make_attribute(key, value))
        return f"v{number}"

    def save(self) -> None:
        onnx.save(self.model, self.path)


def chain(b: Builder, count: int, shape: list[int], link: Callable[[str, int], str]) -> None:
    value = b.input(shape)
    for index in range(count):
        value = link(value, index)
    b.output(value)


def unary(*ops: str) -> Callable[[Builder, int], None]:
    return lambda b, count: chain(b, count, ROW, lambda x, i: b.node(ops[i % len(ops)], x))


def shuffled(b: Builder, count: int) -> None:
    """No two of its kernels are alike."""
    ops = b.random.choice(["Sigmoid", "Tanh", "Neg", "Abs"], count).tolist()
    chain(b, count, ROW, lambda x, i: b.node(ops[i], x))


def shared_constant(b: Builder, count: int) -> None:
    constant = b.weight(ROW[1])
    chain(b, count, ROW, lambda x, _: b.node("Add", x, constant))


def fresh_constants(b: Builder, count: int) -> None:
    chain(b, count, ROW, lambda x, i: b.node("Mul" if i % 2 else "Add", x, b.weight(ROW[1])))


def products(b: Builder, count: int) -> None:
    chain(b, count, [1, 4], lambda x, _: b.node("MatMul", x, b.weight(4, 4)))


def views(b: Builder, count: int) -> None:
    shape = b.integers(4, 6)
    chain(
        b,
        count,
        [4, 6],
        lambda x, i: b.node("Reshape", x, shape) if i % 2 else b.node("Transpose", x),
    )


def readers(b: Builder, count: int) -> list[str]:
    value = b.node("Tanh", b.input(ROW))
    return [b.node("Add", value, b.weight(ROW[1])) for _ in range(count)]


def outputs(b: Builder, count: int) -> None:
    for value in readers(b, count):
        b.output(value)


def concat(b: Builder, count: int) -> None:
    b.output(b.node("Concat", *readers(b, count), axis=0))


def running_sum(b: Builder, count: int) -> None:
    total, *terms = readers(b, count // 2)
    for term in terms:
        total = b.node("Add", total, term)
    b.output(total)


def inputs(b: Builder, count: int) -> None:
    b.output(b.node("Sum", *(b.input(ROW) for _ in range(count))))


def decoder(b: Builder, count: int) -> None:
    """Each step appends a row to the state."""
    last = [b.integers(-1), b.integers(1 << 40), b.integers(0)]

    def step(state: str, _: int) -> str:
        return b.node("Concat", state, b.node("Tanh", b.node("Slice", state, *last)), axis=0)

    chain(b, count, [4, 8], step)


def weight_files(b: Builder, count: int) -> None:
    chain(b, count, [1, 300], lambda x, _: b.node("Add", x, b.weight_file(300)))


def fresh_inputs(b: Builder, count: int) -> None:
    chain(b, count, ROW, lambda x, _: b.node("Add", x, b.input(ROW)))


def symbols(b: Builder, count: int) -> None:
    """Each input has a dimension of its own, so this is for `fuse` and `explain`."""
    for index in range(count):
        b.output(b.node("Tanh", b.input([f"n{index}", 16])))


def split(b: Builder, count: int) -> None:
    rows = [f"row{index}" for index in range(count)]
    b.graph.node.add(op_type="Split", input=[b.input([count, 16])], output=rows)
    for row in rows:
        b.output(b.node("Tanh", row))


def attributes(b: Builder, count: int) -> None:
    x = b.input(ROW)
    b.output(b.node("Sum", *(b.node("LeakyRelu", x, alpha=i / count) for i in range(count))))


def branches(b: Builder, count: int) -> None:
    x = b.input([1, 8])
    products = (b.node("MatMul", x, b.weight(8, 8)) for _ in range(count))
    b.output(b.node("Sum", *(b.node("Relu", product) for product in products)))


def rnn(b: Builder, count: int) -> None:
    x, state = b.input([count, 16]), b.input(ROW)
    w, u = b.weight(16, 16), b.weight(16, 16)
    states = []
    for index in range(count):
        fed = b.node("MatMul", b.node("Gather", x, b.integers(index)), w)
        state = b.node("Tanh", b.node("Add", fed, b.node("MatMul", state, u)))
        states.append(state)
    b.output(b.node("Concat", *states, axis=0))


def optimiser(b: Builder, count: int) -> None:
    """A step of gradient descent, scaled by the norm of all the gradients."""
    pairs = [(b.input(ROW), b.input(ROW)) for _ in range(count)]
    squares = [b.node("ReduceSumSquare", gradient, keepdims=0) for _, gradient in pairs]
    rate = b.node("Div", b.input([]), b.node("Sqrt", b.node("Sum", *squares)))
    for weight, gradient in pairs:
        b.output(b.node("Sub", weight, b.node("Mul", gradient, rate)))


def resnet50(b: Builder, image: str) -> str:
    def conv(x: str, before: int, after: int, size: int, stride: int = 1) -> str:
        x = b.node(
            "Conv",
            x,
            b.weight(after, before, size, size),
            strides=[stride] * 2,
            pads=[size // 2] * 4,
        )
        return b.node("BatchNormalization", x, *(b.weight(after) for _ in range(4)))

    x = b.node("Relu", conv(image, 3, 64, 7, 2))
    x = b.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    channels = 64
    for width, blocks in (64, 3), (128, 4), (256, 6), (512, 3):
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            y = b.node("Relu", conv(x, channels, width, 1))
            y = b.node("Relu", conv(y, width, width, 3, stride))
            y = conv(y, width, 4 * width, 1)
            shortcut = conv(x, channels, 4 * width, 1, stride) if block == 0 else x
            x = b.node("Relu", b.node("Add", y, shortcut))
            channels = 4 * width
    x = b.node("Flatten", b.node("GlobalAveragePool", x))
    return b.node("Gemm", x, b.weight(1000, channels), b.weight(1000), transB=1)


def transformer(b: Builder, x: str) -> str:
    """MiniLM's encoder: 12 layers, 384 wide, with 12 heads."""
    width = 384

    def linear(x: str, before: int = width, after: int = width) -> str:
        return b.node("Add", b.node("MatMul", x, b.weight(before, after)), b.weight(after))

    def heads(x: str, order: list[int]) -> str:
        return b.node("Transpose", b.node("Reshape", x, b.integers(0, 0, 12, -1)), perm=order)

    def add_and_normalize(x: str, y: str) -> str:
        return b.node("LayerNormalization", b.node("Add", x, y), b.weight(width), b.weight(width))

    for _ in range(12):
        y = b.node("MatMul", heads(linear(x), [0, 2, 1, 3]), heads(linear(x), [0, 2, 3, 1]))
        y = b.node("Softmax", b.node("Mul", y, b.weight()))
        y = b.node("MatMul", y, heads(linear(x), [0, 2, 1, 3]))
        y = b.node("Reshape", b.node("Transpose", y, perm=[0, 2, 1, 3]), b.integers(0, 0, -1))
        x = add_and_normalize(x, linear(y))
        y = b.node("Relu", linear(x, width, 4 * width))
        x = add_and_normalize(x, linear(y, 4 * width, width))
    return x


def repeated(
    network: Callable[[Builder, str], str], sample: list[int], *, in_sequence: bool
) -> Callable[[Builder, int], None]:
    """Each copy has its own weights and input, to which a sequence adds the last one's mean."""

    def build(b: Builder, copies: int) -> None:
        result = ""
        for copy in range(copies):
            x = b.input(["batch", *sample])
            if in_sequence and copy > 0:
                x = b.node("Add", x, b.node("ReduceMean", result, keepdims=0))
            result = network(b, x)
            if not in_sequence or copy == copies - 1:
                b.output(result)

    return build


KINDS: dict[str, Callable[[Builder, int], None]] = {
    "relu": unary("Relu"),
    "sigmoid": unary("Sigmoid"),
    "alternating": unary("Relu", "Tanh", "Neg", "Abs"),
    "shuffled": shuffled,
    "shared-constant": shared_constant,
    "fresh-constants": fresh_constants,
    "softmax": unary("Softmax"),
    "matmul": products,
    "views": views,
    "outputs": outputs,
    "concat": concat,
    "running-sum": running_sum,
    "inputs": inputs,
    "decoder": decoder,
    "weight-files": weight_files,
    "fresh-inputs": fresh_inputs,
    "symbols": symbols,
    "split": split,
    "attributes": attributes,
    "branches": branches,
    "rnn": rnn,
    "optimiser": optimiser,
    "resnet50-in-sequence": repeated(resnet50, [3, 224, 224], in_sequence=True),
    "resnet50-side-by-side": repeated(resnet50, [3, 224, 224], in_sequence=False),
    "transformer-in-sequence": repeated(transformer, [128, 384], in_sequence=True),
    "transformer-side-by-side": repeated(transformer, [128, 384], in_sequence=False),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("size", type=int, help="nodes, operands, or copies of a network")
    parser.add_argument("path", type=Path)
    arguments = parser.parse_args()
    builder = Builder(arguments.path)
    KINDS[arguments.kind](builder, arguments.size)
    builder.save()


if __name__ == "__main__":
    main()
