"""`torch.compile(model, backend="fusile")`, for inference, through PyTorch's ONNX export."""

import copy
import logging
import tempfile
import threading
import warnings
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch.export.graph_signature import OutputKind
from torch.multiprocessing.reductions import StorageWeakRef

from ._errors import BadArgument, Unsupported, warn
from ._job import make_job
from ._session import Session
from ._torch_weights import Watch, can_watch

OPSET = 21
# They would not follow PyTorch's seed.
RANDOM = ("Random", "Bernoulli", "Multinomial")


def examples_of(nodes: Sequence[Any]) -> list[Any]:
    """The fake tensors and symbols that Dynamo traced with."""
    return [getattr(node, "meta", {}).get("example_value") for node in nodes]


def why_refused(inputs: Sequence[Any], outputs: Sequence[Any]) -> str | None:
    tensors = [value for value in inputs if isinstance(value, torch.Tensor)]
    if not outputs or not all(isinstance(value, torch.Tensor) for value in outputs):
        return "it gives something other than tensors"
    if any(value.requires_grad for value in outputs):
        return "it needs gradients; call the model under torch.no_grad()"
    if any(it.device.type != "cpu" or it.layout != torch.strided for it in (*tensors, *outputs)):
        return "it has tensors that are not dense, or not on the CPU"
    if torch.is_autocast_enabled("cpu"):
        return "it runs under autocast; give the option precision instead"
    read = {StorageWeakRef(value.untyped_storage()) for value in tensors}
    written = {StorageWeakRef(value.untyped_storage()) for value in outputs}
    if read & written or len(written) < len(outputs):
        return "an output shares its memory with an input or with another output"
    return None


def with_plain_numbers(module: torch.fx.GraphModule) -> tuple[torch.fx.GraphModule, list[int]]:
    """Dynamo wraps a float in a tensor. This takes the floats, and lists those arguments."""
    graph = copy.deepcopy(module.graph)
    wrapped = []
    for index, node in enumerate(graph.find_nodes(op="placeholder")):
        readers = list(node.users)
        if readers and all((it.op, it.target) == ("call_method", "item") for it in readers):
            wrapped.append(index)
            for reader in readers:
                reader.replace_all_uses_with(node)
                graph.erase_node(reader)
    return torch.fx.GraphModule(module, graph), wrapped


@contextmanager
def quietly() -> Iterator[None]:
    """The exporter speaks of a module that the user has never seen."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logger.setLevel(level)


class Closed(torch.nn.Module):  # type: ignore[misc,unused-ignore]
    """The graph as a function of the arguments that are `fed`. It holds the rest."""

    def __init__(self, graph: "Graph", arguments: Sequence[Any], fed: Sequence[int]) -> None:
        super().__init__()
        self.inner, self.fed, self.extents = graph.plain, fed, graph.extents
        self.numbers = [None if isinstance(it, torch.Tensor) else it for it in arguments]
        for index in graph.weights:
            self.register_buffer(f"weight_{index}", arguments[index].detach())

    def forward(self, tensors: list[torch.Tensor]) -> Any:
        values: list[Any] = [
            getattr(self, f"weight_{at}", it) for at, it in enumerate(self.numbers)
        ]
        for index, tensor in zip(self.fed, tensors, strict=True):
            values[index] = tensor
        for index, (source, axis) in self.extents.items():
            values[index] = values[source].shape[axis]
        return self.inner(*values)


class Compiled:
    """A session for one set of weights, and of the arguments that are plain numbers."""

    def __init__(self, graph: "Graph", arguments: Sequence[Any], *, dynamic: bool) -> None:
        self.watch = Watch([arguments[index] for index in graph.weights], trusting=graph.frozen)
        fed = graph.tensors
        shapes = [
            dict.fromkeys(graph.open_axes(index), torch.export.Dim.AUTO) or None for index in fed
        ]
        with quietly():
            exported = torch.onnx.export(
                Closed(graph, arguments, fed).eval(),
                # Two arguments may be one tensor now, and differ in the next call.
                ([arguments[index].detach().clone() for index in fed],),
                input_names=[f"input_{index}" for index in fed],
                dynamic_shapes=(shapes,) if dynamic and any(shapes) else None,
                opset_version=OPSET,
                dynamo=True,
                # Its rewrites are not all exact, and fusile has its own.
                optimize=False,
                verbose=False,
            )
        assert exported is not None and exported.exported_program is not None
        specs = exported.exported_program.graph_signature.output_specs
        if any(spec.kind != OutputKind.USER_OUTPUT for spec in specs):
            raise Unsupported("it writes into its inputs or buffers")
        if any(node.op_type.startswith(RANDOM) for node in exported.model.graph.all_nodes()):
            raise Unsupported("it draws random numbers")
        # The session may read its weights at any new shape.
        self.folder = tempfile.TemporaryDirectory(prefix="fusile-")
        path = Path(self.folder.name, "model.onnx")
        exported.save(path, external_data=True)
        self.session = Session(path, **graph.settings)
        taken = {value.name for value in exported.model.graph.inputs}
        self.fed = [(name, index) for index in fed if (name := f"input_{index}") in taken]
        self.outputs = [value.name for value in exported.model.graph.outputs]

    def __del__(self) -> None:
        if hasattr(self, "folder"):
            self.folder.cleanup()

    def run(self, arguments: Sequence[Any], examples: Sequence[Any]) -> tuple[torch.Tensor, ...]:
        arrays = self.session.run(
            {name: arguments[index].detach().resolve_neg() for name, index in self.fed}
        )
        return tuple(
            as_tensor(arrays[name], example.dtype)
            for name, example in zip(self.outputs, examples, strict=True)
        )


def as_tensor(array: Any, dtype: torch.dtype) -> torch.Tensor:
    if array.dtype.isbuiltin == 1:
        return torch.from_numpy(array).to(dtype)
    return torch.from_numpy(array.view(f"u{array.itemsize}")).view(dtype)


class Graph:
    """One of Dynamo's graphs. It is exported when it is called, with the real weights."""

    def __init__(
        self, module: torch.fx.GraphModule, arguments: Sequence[Any], options: Mapping[str, Any]
    ) -> None:
        self.module, self.settings = module, dict(options)
        self.frozen = bool(self.settings.pop("frozen", False))
        self.settings.setdefault("threads", torch.get_num_threads())
        make_job(None, self.settings)  # A wrong option is an error, and no cause to fall back.
        self.inputs = examples_of(module.graph.find_nodes(op="placeholder"))
        self.outputs = examples_of(module.graph.output_node().args[0])  # type: ignore[arg-type,unused-ignore]
        self.plain, self.wrapped = with_plain_numbers(module)
        tensors = [
            at
            for at, it in enumerate(arguments)
            if isinstance(it, torch.Tensor) and at not in self.wrapped
        ]
        self.weights = [at for at in tensors if can_watch(arguments[at]) and not self.open_axes(at)]
        self.tensors = [at for at in tensors if at not in self.weights]
        # Dynamo passes each symbolic extent as an argument of its own.
        places = {
            str(self.inputs[at].shape[axis]): (at, axis)
            for at in self.tensors
            for axis in self.open_axes(at)
        }
        others = [at for at in range(len(arguments)) if at not in tensors]
        self.extents = {
            at: places[str(self.inputs[at])] for at in others if str(self.inputs[at]) in places
        }
        self.numbers = [at for at in others if at not in self.extents]
        self.dynamic = True
        self.compiled: dict[tuple[Any, ...], Compiled] = {}
        self.compilations: Counter[tuple[int, ...]] = Counter()
        self.refused = False
        self.lock = threading.Lock()

    def open_axes(self, index: int) -> list[int]:
        return [at for at, it in enumerate(self.inputs[index].shape) if not isinstance(it, int)]

    def refuse(self, reason: object) -> None:
        while isinstance(reason, BaseException) and reason.__cause__ is not None:
            reason = reason.__cause__
        self.refused = True
        self.compiled.clear()
        warn(f"a graph stays with PyTorch: {str(reason).strip().partition(chr(10))[0]}")

    def compiled_for(self, arguments: Sequence[Any]) -> Compiled:
        weights = [arguments[index] for index in self.weights]
        key = (
            *map(id, weights),
            *(arguments[index] for index in self.numbers),
            *(arguments[index].shape for index in self.tensors if not self.dynamic),
        )
        with self.lock:
            known = self.compiled.get(key)
            if known is not None and known.watch.finds_unchanged(weights):
                return known
            self.compilations[key[: len(weights)]] += 1
            if self.compilations[key[: len(weights)]] > torch._dynamo.config.recompile_limit:
                raise Unsupported("its weights, numbers or shapes keep changing")
            made = self.compiled[key] = Compiled(self, arguments, dynamic=self.dynamic)
            if weights:
                weakref.finalize(weights[0], self.forget, key, len(weights))
            return made

    def forget(self, key: tuple[Any, ...], weight_count: int) -> None:
        """Dynamo keeps a graph for longer than its model lives."""
        self.compiled.pop(key, None)
        self.compilations.pop(key[:weight_count], None)

    def __call__(self, *arguments: Any) -> Any:
        plain = list(arguments)
        while not self.refused:
            try:
                for index in self.wrapped:
                    plain[index] = arguments[index].item()
                return self.compiled_for(plain).run(plain, self.outputs)
            except Exception as error:  # The exporter's errors have no common base.
                if isinstance(error, BadArgument) and error.node is not None:
                    break  # The data is at fault. PyTorch has its own error for that.
                if self.dynamic and any(map(self.open_axes, self.tensors)):
                    self.dynamic = False  # It may still export for each shape.
                    self.compiled.clear()
                else:
                    self.refuse(error)
        return self.module(*arguments)


def backend(
    module: torch.fx.GraphModule,
    example_inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """The `options` are `Session`'s keywords, and `frozen`, a promise that no weight will change.

    `mode` chooses among Inductor's settings, and means nothing here.
    """
    graph = Graph(module, example_inputs, options or {})
    if reason := why_refused(graph.inputs, graph.outputs):
        graph.refuse(reason)
    return graph
