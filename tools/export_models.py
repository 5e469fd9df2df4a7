#!/usr/bin/env python3
"""Exports architectures from torchvision, timm and transformers as cases for `fusile check`.

    tools/export_models.py FOLDER [NAME...]
    fusile check FOLDER/*

Each case holds ONNX Runtime's outputs with its optimiser off. Needs torch, torchvision, timm,
transformers, onnx, onnxscript and onnxruntime; the pretrained models come from Hugging Face.
"""

import argparse
import importlib
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import onnxruntime

import onnx

# Imported by name, so that checking this file's types needs none of these large packages.
timm: Any = importlib.import_module("timm")
torch: Any = importlib.import_module("torch")
torchvision: Any = importlib.import_module("torchvision")
transformers: Any = importlib.import_module("transformers")

Inputs = dict[str, Any]


@dataclass(frozen=True)
class Case:
    build: Callable[[], Any]
    data_sets: Callable[[], list[Inputs]]
    dynamo: bool
    opset: int
    pretrained: bool = False
    symbols: dict[int, str] = field(default_factory=dict)


def floats(name: str, *shapes: tuple[int, ...]) -> Callable[[], list[Inputs]]:
    return lambda: [{name: torch.randn(shape)} for shape in shapes]


def images(*shapes: tuple[int, ...]) -> Callable[[], list[Inputs]]:
    return floats("x", *shapes)


def sentences() -> list[Inputs]:
    """Two batches; the first has a padded row."""
    sets = []
    for shape in ((2, 24), (1, 37)):
        mask = torch.ones(shape, dtype=torch.int64)
        mask[1:, 17:] = 0
        sets.append({"input_ids": torch.randint(5, 500, shape), "attention_mask": mask})
    return sets


def translations() -> list[Inputs]:
    return [{**s, "decoder_input_ids": s["input_ids"].flip(1)} for s in sentences()]


def vision(name: str, **options: Any) -> Callable[[], Any]:
    return lambda: torchvision.models.get_model(name, weights=None, **options)


def from_timm(name: str, **options: Any) -> Callable[[], Any]:
    return lambda: timm.create_model(name, **options)


def from_hub(name: str, kind: str = "AutoModel", **options: Any) -> Callable[[], Any]:
    return lambda: getattr(transformers, kind).from_pretrained(name, dtype="float32", **options)


def small(family: str, kind: str = "AutoModel", **options: Any) -> Callable[[], Any]:
    """A two-layer member of a family of transformers."""

    def build() -> Any:
        sizes = {
            "hidden_size": 128,
            "intermediate_size": 256,
            "num_hidden_layers": 2,
            "num_attention_heads": 4,
            "vocab_size": 512,
            "pad_token_id": 0,
            "initializer_range": 0.1,
        }
        config = transformers.AutoConfig.for_model(family, **(sizes | options))
        return getattr(transformers, kind).from_config(config)

    return build


def small_swin() -> Any:
    return torchvision.models.SwinTransformer([4, 4], 48, [2, 2], [3, 6], [7, 7], num_classes=100)


BATCH = {0: "batch"}
TEXT = {0: "batch", 1: "sequence"}
CAUSAL = "AutoModelForCausalLM"
TWO_BATCHES = images((2, 3, 128, 128), (1, 3, 128, 128))

CASES = {
    "shufflenet_v2": Case(vision("shufflenet_v2_x0_5"), TWO_BATCHES, False, 13, symbols=BATCH),
    "googlenet": Case(
        vision("googlenet", aux_logits=False, init_weights=False), TWO_BATCHES, False, 10,
        symbols=BATCH,
    ),
    "lraspp": Case(
        vision("lraspp_mobilenet_v3_large", weights_backbone=None),
        images((2, 3, 96, 128), (1, 3, 130, 97)), False, 11,
        symbols={0: "batch", 2: "height", 3: "width"},
    ),
    "swin": Case(small_swin, images((1, 3, 112, 112)), False, 17),
    "r2plus1d": Case(vision("r2plus1d_18"), images((1, 3, 4, 48, 48)), False, 12),
    "mobilenet_v3": Case(vision("mobilenet_v3_small"), TWO_BATCHES, True, 18, symbols=BATCH),
    "regnety": Case(from_timm("regnety_002"), images((1, 3, 128, 128)), False, 9),
    "mobilevit": Case(from_timm("mobilevit_xxs"), images((1, 3, 128, 128)), True, 20),
    "poolformer": Case(from_timm("poolformerv2_s12"), images((1, 3, 96, 96)), False, 16),
    "minilm": Case(
        from_hub("sentence-transformers/all-MiniLM-L6-v2"), sentences, True, 18, True, TEXT
    ),
    "distilbert_sst2": Case(
        from_hub(
            "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
            "AutoModelForSequenceClassification",
        ),
        sentences, False, 14, True, TEXT,
    ),
    "t5_small": Case(
        from_hub("google-t5/t5-small", "AutoModelForSeq2SeqLM"), translations, False, 17, True, TEXT
    ),
    "whisper_encoder": Case(
        lambda: from_hub("openai/whisper-tiny")().encoder,
        floats("input_features", (1, 80, 3000)), False, 17, True,
    ),
    "dinov2_small": Case(
        from_hub("facebook/dinov2-small"), floats("pixel_values", (1, 3, 112, 140)), True, 20, True
    ),
    "qwen3": Case(
        small("qwen3", CAUSAL, num_key_value_heads=2, head_dim=32), sentences, True, 18,
        symbols=TEXT,
    ),
    "mistral": Case(
        small("mistral", CAUSAL, num_key_value_heads=2), lambda: sentences()[1:], True, 23
    ),
    "gemma2": Case(
        small("gemma2", CAUSAL, num_key_value_heads=1, head_dim=32, sliding_window=8),
        sentences, False, 17, symbols=TEXT,
    ),
    "gpt_neox": Case(small("gpt_neox", CAUSAL), sentences, True, 21, symbols=TEXT),
    "deberta_v2": Case(
        small("deberta-v2", relative_attention=True, pos_att_type=["c2p", "p2c"]),
        sentences, False, 15, symbols=TEXT,
    ),
    "wav2vec2": Case(
        small("wav2vec2", conv_dim=[64] * 7), floats("input_values", (2, 4000), (1, 6400)),
        False, 14, symbols={0: "batch", 1: "samples"},
    ),
}  # fmt: skip


def with_one_output(model: Any, names: list[str]) -> Any:
    """`model` as a module that takes its inputs by position and returns its first output."""

    def forward(self: Any, *tensors: Any) -> Any:
        named = dict(zip(names, tensors, strict=True))
        result = self.model(tensors[0]) if names == ["x"] else self.model(**named)
        return next(iter(result.values())) if isinstance(result, dict) else result

    wrapper = type("Exported", (torch.nn.Module,), {"forward": forward})()
    wrapper.model = model
    if hasattr(model, "config"):
        model.config.use_cache = False
    return wrapper.eval()


def randomise(model: Any, inputs: Inputs) -> None:
    """Fresh biases are 0 and scales 1, which hides faults; statistics must suit the data."""
    for parameter in model.parameters():
        if parameter.dim() == 1:
            parameter.add_(0.1 * torch.randn_like(parameter))
    norms = [m for m in model.modules() if isinstance(m, torch.nn.modules.batchnorm._BatchNorm)]
    if norms:
        for norm in norms:
            norm.train().momentum = 1.0
        model(*(torch.randn(8, *tensor.shape[1:]) for tensor in inputs.values()))
        model.eval()


def export(case: Case, folder: Path) -> None:
    torch.manual_seed(0)
    data_sets = case.data_sets()
    example = data_sets[0]
    model = with_one_output(case.build(), list(example))
    if not case.pretrained:
        randomise(model, example)
    options: dict[str, Any] = {}
    if case.symbols and case.dynamo:
        options["dynamic_shapes"] = (tuple(case.symbols for _ in example),)
    elif case.symbols:
        options["dynamic_axes"] = dict.fromkeys(example, case.symbols)
    folder.mkdir(parents=True, exist_ok=True)
    torch.onnx.export(
        model,
        tuple(example.values()),
        folder / "model.onnx",
        input_names=list(example),
        output_names=["output"],
        opset_version=case.opset,
        dynamo=case.dynamo,
        verbose=False,
        **options,
    )
    write_data_sets(folder, data_sets)


def write_data_sets(folder: Path, data_sets: list[Inputs]) -> None:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    for number, tensors in enumerate(data_sets):
        inputs = {i.name: tensors[i.name].numpy() for i in session.get_inputs()}
        outputs = {"output": session.run(None, inputs)[0]}
        data_set = folder / f"test_data_set_{number}"
        data_set.mkdir(exist_ok=True)
        for stem, arrays in (("input", inputs), ("output", outputs)):
            for index, (name, array) in enumerate(arrays.items()):
                tensor = onnx.numpy_helper.from_array(array, name)
                onnx.save_tensor(tensor, data_set / f"{stem}_{index}.pb")


def main() -> int:
    parser = argparse.ArgumentParser(description="Exports models as cases for `fusile check`.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="name", help=", ".join(CASES))
    arguments = parser.parse_args()
    if unknown := sorted(set(arguments.names) - set(CASES)):
        parser.error(f"unknown models: {', '.join(unknown)}")
    torch.set_grad_enabled(False)
    failures = 0
    for name in arguments.names or CASES:
        try:
            export(CASES[name], arguments.folder / name)
            print(f"exported {name}", flush=True)
        except Exception as error:  # Exporters raise anything; the other models are still of use.
            failures += 1
            print(f"FAILED {name}: {error}", file=sys.stderr, flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
