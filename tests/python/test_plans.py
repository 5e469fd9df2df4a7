import html
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import fusile
import numpy as np
import pytest
from models import chip, layer, model_of

import onnx

ONE = {"batch": 1}


def command(*words: object) -> Any:
    script = Path(sys.executable).with_name("fusile")
    return json.loads(subprocess.check_output([script, *map(str, words), "--json"]))


@pytest.fixture
def path(tmp_path: Path) -> Path:
    onnx.save(layer(), tmp_path / "layer.onnx")
    return tmp_path / "layer.onnx"


def test_plans_for_a_chip_of_json(tmp_path: Path) -> None:
    traits = chip("Conv", "Relu")
    (tmp_path / "npu.json").write_text(json.dumps(traits))
    for target in (traits, tmp_path / "npu.json"):
        program = fusile.compile(layer(), target=target, dims=ONE)
        assert [(task.kind, task.nodes) for task in program.tasks] == [
            ("matrix", ["conv", "relu"]),
            ("host", ["pool"]),
        ]
    assert program.tasks[1].fallback_reason == "npu has no GlobalAveragePool"
    assert program.tasks[0].arguments[-1]["written"] and "Relu" in program.tasks[0].listing
    assert program.outputs[1] == fusile.Port("mean", "float32", [1, 4, 1, 1])
    assert "conv" in str(program) and json.loads(program.trace())
    with pytest.raises(fusile.BadArgument, match="batch of input x is not bound"):
        fusile.compile(layer())


def test_a_shipped_chips_traits_can_be_changed() -> None:
    traits = fusile.targets()["ascend310"] | {"ub_bytes": 65536}
    assert fusile.compile(layer(), target=traits, dims=ONE).summary["ub_bytes"] == 65536
    changed = fusile.compile(layer(), target="ascend310", traits={"ub_size": "32KiB"}, dims=ONE)
    assert changed.summary["ub_bytes"] == 32768


def test_agrees_with_the_command(path: Path) -> None:
    flags = ("--target", "ascend310", "--dim", "batch=1")
    settings: fusile.Settings = {"target": "ascend310", "dims": ONE}
    summary = fusile.compile(path, fusion=False, target="ascend310", dims=ONE).summary
    assert summary.items() <= command("compile", path, "--no-fusion", *flags).items()
    assert fusile.explain(path, **settings) == command("explain", path, *flags)
    story = fusile.explain(path, "conv_elemwise", **settings)
    assert story == command("explain", path, "conv_elemwise", *flags)
    points = fusile.sweep(path, {"cores": [1, 2], "ub_size": ["64KiB"]}, **settings).points
    varied = ("--vary", "cores=1,2", "--vary", "ub_size=64KiB")
    assert len(points) == 2 and points == command("sweep", path, *varied, *flags)["points"]


def test_a_report_shows_in_a_notebook(path: Path) -> None:
    report = fusile.report(path, target="ascend310", dims=ONE)
    assert html.escape(report.html) in report._repr_html_()
    assert report.dot().startswith("digraph") and report.program.tasks
    report.save(path.with_suffix(".html"))
    assert "layer.onnx" in path.with_suffix(".html").read_text()


def test_surveys_a_model_that_it_cannot_read() -> None:
    model = model_of("""(float[n] x) => (float[n] y) <float[n] b> {
        a = Relu(x)  b = Sing(a)  c = Sin(b)  d = Concat <axis = 7> (c, c)  y = Relu(d)
    }""")
    nodes = fusile.survey(model, target=chip("Relu"))
    assert [node["runs"] for node in nodes] == ["device", "nowhere", "host", "nowhere", "unknown"]
    assert [node["reason"] for node in nodes[1:3]] == [
        "unsupported: operator Sing",
        "npu has no Sin",
    ]


def test_a_plug_ins_backend_takes_any_shape(build: Path) -> None:
    model = model_of("(float[n] x) => (float[n] y) { s = Mul(x, x)  y = Mul(s, x) }")
    settings: fusile.Settings = {
        "plugins": [build / "examples/libexample_plugin.so"],
        "target": "cube-npu",
    }
    assert fusile.explain(model, "find_cube", **settings)["applied"]
    session = fusile.Session(model, **settings)
    for size in (3, 5):
        x = np.arange(size, dtype=np.float32)
        assert np.array_equal(session.run({"x": x})["y"], x**3)


def test_the_package_stands_alone() -> None:
    package = Path(fusile.__file__).parent
    assert Path(fusile.get_include(), "fusile/pattern/pattern.hpp").is_file()
    own = ("linux-vdso", "ld-linux", "libstdc++", "libgcc_s", "libm.", "libc.", str(package))
    binaries = [package / "fusile-command", *package.glob("*.so")]
    assert len(binaries) == 3
    for binary in binaries:
        for line in subprocess.check_output(["ldd", binary], text=True).splitlines():
            assert any(name in line for name in own), line
