import importlib
import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import fusile
import numpy as np
import onnxruntime as ort
import pytest
from models import Array, assert_right, chip, floats, layer, model_of

import onnx

FUSILE = "FusileExecutionProvider"
TAKES_BODIES = tuple(map(int, ort.__version__.split(".")[:2])) >= (1, 27)


@pytest.fixture(autouse=True)
def registered(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    monkeypatch.chdir(tmp_path)  # Profiles go there.
    ort.register_execution_provider_library("fusile", fusile.onnxruntime_library())
    yield
    ort.unregister_execution_provider_library("fusile")


def open_session(model: onnx.ModelProto, *, whole: bool, name: str = FUSILE, **options: str) -> Any:
    settings = ort.SessionOptions()
    settings.enable_profiling = not whole
    settings.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(whole)))
    devices = [device for device in ort.get_ep_devices() if device.ep_name == name]
    settings.add_provider_for_devices(devices, options)
    return ort.InferenceSession(model.SerializeToString(), settings, enable_fallback=False)


def steps_of(model: onnx.ModelProto, inputs: dict[str, Array], **options: Any) -> list[str]:
    """Runs the model, checks it against ONNX Runtime alone, and tells who ran what."""
    session = open_session(model, whole=False, **options)
    alone = ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    for got, wanted in zip(session.run(None, inputs), alone.run(None, inputs), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-4, strict=True)
    events = json.loads(Path(session.end_profiling()).read_text())
    steps = [event["args"] for event in events if event["name"].endswith("_kernel_time")]
    return [step["op_name"] if step["provider"].startswith("CPU") else "ours" for step in steps]


@pytest.mark.parametrize("target", ["cpu", "ascend310"])
def test_takes_a_whole_model_at_changing_shapes(target: str) -> None:
    session = open_session(layer(), whole=True, target=target, threads="1")
    for batch in (1, 3, 1):
        inputs = {"x": floats(batch, 3, 8, 8)}
        assert_right(layer(), inputs, session.run(None, inputs))


def test_leaves_what_it_cannot_read() -> None:
    model = model_of("""(float[n, 3] x) => (float[n, 3] y) {
        a = Exp(x)
        b = ai.onnx.ml.Normalizer <norm = "L2"> (a)
        y = Add(a, b)
    }""")
    assert steps_of(model, {"x": floats(2, 3)}) == ["ours", "Normalizer", "ours"]


def test_leaves_what_the_chip_lacks() -> None:
    target = json.dumps(chip("Conv", "Relu"))
    assert steps_of(layer(), {"x": floats(2, 3, 8, 8)}, target=target)[0] == "ours"
    assert steps_of(layer(), {"x": floats(2, 3, 8, 8)}, target=target).count("ours") == 1
    with pytest.raises(Exception, match="fallback to CPU EP has been explicitly disabled"):
        open_session(layer(), whole=True, target=target)


def test_leaves_sequences_and_texts() -> None:
    model = model_of("""(float[4] x) => (float[4] y) {
        a = Neg(x)
        list = SequenceConstruct(a, a)
        first = Constant <value = int64 {0}> ()
        b = SequenceAt(list, first)
        text = Cast <to = 8> (b)
        c = Cast <to = 1> (text)
        y = Exp(c)
    }""")
    steps = steps_of(model, {"x": floats(4)})
    assert steps == ["ours", "SequenceConstruct", "SequenceAt", "Cast", "Cast", "ours"]


def test_takes_branches_and_sizes_that_the_data_decides() -> None:
    model = model_of(
        """(float[3] x, bool which) => (float[3] y, int64[1, m] at) {
            y = If(which) <
                then_branch = a () => (float[3] p) { p = Mul(x, w) },
                else_branch = b () => (float[3] q) <float[1] k = {5}> { q = Add(x, k) }
            >
            positive = Relu(y)
            at = NonZero(positive)
        }""",
        w=floats(3),
    )
    session = open_session(model, whole=TAKES_BODIES)
    for which in (True, False):
        inputs = {"x": np.array([1, -1, 0], np.float32), "which": np.array(which)}
        assert_right(model, inputs, session.run(None, inputs))


def test_takes_part_of_a_body() -> None:
    model = model_of(
        """(float[2, 3] x, int64 count) => (float[2, 3] y) {
            start = Exp(x)
            y = Loop(count, , start) <body = step (int64 i, bool go, float[2, 3] a)
                    => (bool on, float[2, 3] c) {
                on = Identity(go)
                b = ai.onnx.ml.Normalizer <norm = "L2"> (a)
                scaled = Mul(b, w)
                c = Add(scaled, x)
            }>
        }""",
        w=floats(3),
    )
    steps = steps_of(model, {"x": floats(2, 3), "count": np.array(2)})
    assert {"ours", "Normalizer", "Loop"} <= set(steps) and ("Mul" not in steps) == TAKES_BODIES


def test_axes_of_one_name_may_differ() -> None:
    model = model_of("(float[n] a, float[n] b) => (float[m] y) { y = Concat <axis = 0> (a, b) }")
    session = open_session(model, whole=True)
    for sizes in ((2, 2), (2, 3), (4, 4)):
        inputs = {"a": floats(sizes[0]), "b": floats(sizes[1])}
        assert_right(model, inputs, session.run(None, inputs))


def test_uses_the_cache(tmp_path: Path) -> None:
    inputs, entries = {"x": floats(2, 3, 8, 8)}, []
    for _ in range(2):
        session = open_session(layer(), whole=True, cache_dir=str(tmp_path / "cache"))
        assert_right(layer(), inputs, session.run(None, inputs))
        entries.append([(it, it.stat().st_ino) for it in tmp_path.glob("cache/*.fusile")])
    assert len(entries[0]) == 1 and entries[0] == entries[1]


def test_errors_reach_the_caller() -> None:
    with pytest.raises(Exception, match="nearest is precision"):
        open_session(layer(), whole=True, precison="keep")
    model = model_of("(int64[1] at) => (float[1] y) { y = Gather(w, at) }", w=floats(3))
    session = open_session(model, whole=True)
    with pytest.raises(Exception, match="7"):
        session.run(None, {"at": np.array([7])})
    assert session.run(None, {"at": np.array([1])})[0] == floats(3)[1]


def test_a_toolchain_of_ones_own(build: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    shutil.copy(build / "examples/c_backend/libmica.so", ".")
    shutil.copy(Path(__file__).parents[2] / "examples/c_backend/mica.py", ".")
    monkeypatch.syspath_prepend(Path.cwd())
    mica = importlib.import_module("mica")
    text = "(float[n, 4] x) => (float[n, 3] y) { a = MatMul(x, w)  b = Abs(a)  y = %s(b) }"
    model, inputs = model_of(text % "Tanh", w=floats(4, 3)), {"x": floats(2, 4)}
    assert mica.compile(model, dims={"n": 2}).summary["target"] == "mica"
    assert mica.explain(model, "abs_as_relus")["applied"]
    assert_right(model, inputs, mica.Session(model).run(inputs).values())

    ort.register_execution_provider_library("mica", mica.onnxruntime_library())
    model = model_of(text % "Sin", w=floats(4, 3))
    assert steps_of(model, inputs, name="MicaExecutionProvider") == ["ours", "Sin"]
    # It is the generated C that runs.
    monkeypatch.setenv("CC", "false")
    with pytest.raises(Exception, match="this failed"):
        steps_of(model, inputs, name="MicaExecutionProvider")
