# use.py
import npu
import numpy as np
import onnxruntime

inputs = {"x": np.random.default_rng(1).standard_normal((1, 8, 64, 64), np.float32)}
expected = onnxruntime.InferenceSession("model.onnx").run(None, inputs)[0]

y = npu.Session("model.onnx").run(inputs)["y"]
print("right:", np.allclose(y, expected, atol=1e-4))

onnxruntime.register_execution_provider_library("npu", npu.onnxruntime_library())
session = onnxruntime.InferenceSession("model.onnx", providers=["NpuExecutionProvider"])
print(session.get_providers()[0], np.array_equal(session.run(None, inputs)[0], y))

report = npu.report("model.onnx")
report.save("plan.html")
print(report.program.tasks[0].listing)
