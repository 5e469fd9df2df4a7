import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import fusile
import ml_dtypes
import numpy as np
import pytest
from models import assert_right, floats, layer, model_of

import onnx


@pytest.mark.parametrize("target", ["cpu", "ascend310", "reference"])
def test_runs_any_shape(target: str) -> None:
    session = fusile.Session(layer(), target=target, threads=1)
    assert session.inputs == [fusile.Port("x", "float32", ["batch", 3, 8, 8])]
    for batch in (1, 3, 3, 1):
        inputs = {"x": floats(batch, 3, 8, 8)}
        outputs = session.run(inputs)
        assert list(outputs) == ["y", "mean"]
        assert_right(layer(), inputs, outputs.values())


def test_emulates_a_gpu() -> None:
    session, inputs = (
        fusile.Session(layer(), target="cuda", emulate=True),
        {"x": floats(2, 3, 8, 8)},
    )
    np.testing.assert_allclose(
        session.run(inputs)["y"], fusile.Session(layer()).run(inputs)["y"], atol=0.05
    )


def test_takes_a_path_bytes_or_a_program(tmp_path: Path) -> None:
    path = tmp_path / "é.onnx"
    onnx.save(layer(), path, save_as_external_data=True, size_threshold=0)
    program = fusile.compile(path, ranges={"batch": (1, None)})
    program.save(tmp_path / "saved")
    inputs = {"x": floats(2, 3, 8, 8)}
    for model in (path, str(path), layer().SerializeToString(), program, tmp_path / "saved"):
        assert_right(layer(), inputs, fusile.Session(model).run(inputs).values())
    with pytest.raises(fusile.BadFile, match="is not in memory with it"):
        fusile.Session(path.read_bytes())
    with pytest.raises(fusile.BadArgument, match="is a program for cpu, not for nvdla"):
        fusile.Session(program, target="nvdla")


def test_keeps_to_its_ranges_and_sizes() -> None:
    with pytest.raises(fusile.BadArgument, match=r"batch is 3, outside the range 1\.\.2"):
        fusile.Session(layer(), ranges={"batch": (1, 2)}).run({"x": floats(3, 3, 8, 8)})
    with pytest.raises(fusile.BadArgument, match="input x"):
        fusile.Session(layer(), dims={"batch": 2}).run({"x": floats(3, 3, 8, 8)})


def test_carries_an_output() -> None:
    model = model_of("""(float[1] x, float[n] past) => (float[m] present, float[1] total) {
        present = Concat <axis = 0> (past, x)
        total = ReduceSum(present)
    }""")
    session = fusile.Session(model, carry={"present": "past"})
    one, none = np.ones(1, np.float32), np.zeros(0, np.float32)
    assert session.run({"x": one, "past": none}) == {"total": 1}
    assert [session.run({"x": one})["total"] for _ in range(3)] == [2, 3, 4]
    assert session.run({"x": one, "past": one}) == {"total": 2}


def test_compiles_for_each_shape_where_it_must() -> None:
    model = model_of("(float[] x, int64[1] to) => (float[] y) { y = Expand(x, to) }")
    session = fusile.Session(model)
    for shape, to in (((2, 1), 3), ((2, 1), 4), ((1,), 4), ((2, 1), 3)):
        inputs = {"x": floats(*shape), "to": np.array([to])}
        assert_right(model, inputs, session.run(inputs).values())


def test_an_input_may_override_its_initializer() -> None:
    model = model_of("(float[2] x, float[2] w) => (float[2] y) { y = Mul(x, w) }", w=floats(2))
    session, x = fusile.Session(model), np.ones(2, np.float32)
    for w in (2 * x, 3 * x):
        assert (session.run({"x": x, "w": w})["y"] == w).all()
    assert (session.run({"x": x})["y"] == floats(2)).all()


class OnlyDlpack:
    def __init__(self, array: Any) -> None:
        self.array = array

    def __dlpack__(self, **keywords: Any) -> Any:
        return self.array.__dlpack__(**keywords)

    def __dlpack_device__(self) -> Any:
        return self.array.__dlpack_device__()


def test_takes_arrays_of_any_layout() -> None:
    session = fusile.Session(model_of("(float[a, b] x) => (float[a, b] y) { y = Neg(x) }"))
    x = floats(4, 6)
    fixed = x.copy()
    fixed.flags.writeable = False
    unaligned = np.frombuffer(b" " + x.tobytes(), np.float32, offset=1).reshape(4, 6)
    repeated = np.broadcast_to(x[0], (3, 6))
    for given in (x.T, x[::-1, ::2], x[:0], x.astype(">f4"), fixed, unaligned, repeated):
        assert np.array_equal(session.run({"x": given})["y"], -given)
    assert np.array_equal(session.run({"x": OnlyDlpack(x)})["y"], -x)


@pytest.mark.parametrize(
    "dtype", [np.float16, np.bool_, np.uint64, ml_dtypes.bfloat16, ml_dtypes.int4]
)
def test_element_types_come_back(dtype: Any) -> None:
    code = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    name = onnx.TensorProto.DataType.Name(code).lower()
    model = model_of(f"""({name}[3] x) => (float[3] wide, {name}[3] back) {{
        wide = Cast <to = 1> (x)
        back = Cast <to = {code}> (wide)
    }}""")
    x = np.array([0, 1, -3]).astype(dtype)[::-1] if name != "uint64" else np.arange(3, dtype=dtype)
    outputs = fusile.Session(model).run({"x": x})
    assert np.array_equal(outputs["wide"], x.astype(np.float32))
    assert outputs["back"].dtype == dtype and np.array_equal(outputs["back"], x)


def test_outputs_are_the_callers_own() -> None:
    text = "(float[n] x) => (float[n] y, float[2] z) { y = Identity(x) z = Identity(w) }"
    session, x = fusile.Session(model_of(text, w=floats(2))), floats(5)
    first = session.run({"x": x})
    for array in first.values():
        array[:] = 0
    second = session.run({"x": x})
    del session
    assert np.array_equal(second["y"], floats(5)) and np.array_equal(second["z"], floats(2))
    assert not first["y"].any() and sys.getrefcount(x) == 2


def test_threads_share_a_session_and_the_interpreter() -> None:
    model = model_of("(float[n, n] x) => (float[n, n] y) { y = MatMul(x, x) }")
    session = fusile.Session(model, threads=1)
    with ThreadPoolExecutor(4) as pool:
        inputs = [floats(n, n) for n in (3, 20, 7, 20) * 10]
        for x, got in zip(inputs, pool.map(lambda x: session.run({"x": x}), inputs), strict=True):
            np.testing.assert_allclose(got["y"], x @ x, atol=1e-4)

    # With this interval, only a call that releases the GIL lets another thread run.
    large, interval, turns, done = {"x": floats(512, 512)}, sys.getswitchinterval(), [0], False

    def count() -> None:
        while not done:
            turns[0] += 1
            time.sleep(1e-4)

    session.run(large)
    sys.setswitchinterval(1000)
    try:
        (counter := threading.Thread(target=count)).start()
        before = turns[0]
        assert any(session.run(large) and turns[0] > before for _ in range(1000))
    finally:
        done = True
        sys.setswitchinterval(interval)
    counter.join()


@pytest.mark.parametrize("sizes", [{}, {"dims": {"batch": 2}}])
def test_uses_the_cache(tmp_path: Path, sizes: Any) -> None:
    inputs = {"x": floats(2, 3, 8, 8)}
    for outcome in ("miss", "hit"):
        session = fusile.Session(layer(), cache_dir=tmp_path, **sizes)
        assert session.cache == outcome
        assert_right(layer(), inputs, session.run(inputs).values())
    with pytest.warns(fusile.FusileWarning, match="not cached") as caught:
        fusile.Session(layer(), cache_dir=Path(__file__, "below"), **sizes)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, "batch is not bound|input x is not given"),
        ({"z": floats(1)}, "no input z"),
        ({"x": np.zeros((1, 3, 8, 8))}, "must be float32, not float64"),
        ({"x": floats(1, 3, 8)}, "must have shape"),
        ({"x": "text"}, "which no model takes"),
        ({"x": np.zeros(1, np.complex64)}, "no model takes"),
        ({"x": None}, "which no model takes"),
        ({1: floats(1)}, "name must be a str"),
        ([floats(1)], "dict of arrays, not list"),
    ],
)
def test_bad_inputs_leave_it_working(inputs: Any, message: str) -> None:
    session, good = fusile.Session(layer()), {"x": floats(1, 3, 8, 8)}
    session.run(good)
    with pytest.raises(fusile.BadArgument, match=message):
        session.run(inputs)
    assert_right(layer(), good, session.run(good).values())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"precison": "keep"}, "nearest is precision"),
        ({"target": "npu"}, "no target npu"),
        ({"target": {"nam": "npu"}}, "the chip's JSON"),
        ({"threads": -1}, "threads must be"),
        ({"dims": {"batch": "two"}}, "whole numbers"),
        ({"dims": 3}, "must be a dict"),
        ({"ranges": {"batch": 3}}, "least, most"),
        ({"carry": {"y": "nothing"}}, "nothing"),
    ],
)
def test_bad_settings(settings: Any, message: str) -> None:
    with pytest.raises(ValueError, match=message):
        fusile.Session(layer(), **settings)


def test_errors_have_kinds() -> None:
    with pytest.raises(OSError, match="no such file"):
        fusile.Session("missing.onnx")
    with pytest.raises(fusile.Unsupported, match="operator Sing"):
        fusile.Session(model_of("(float[1] x) => (float[1] y) { y = Sing(x) }"))
    with pytest.raises(fusile.BadGraph) as caught:
        fusile.Session(model_of("(float[2] a, float[3] b) => (float[] y) { [sum] y = Add(a, b) }"))
    assert caught.value.node == "sum"
