"""Greedy decoding on ONNX Runtime, speaking the protocol of bench_decoding.

Usage: decoding_peer.py MODEL INPUTS.npz THREADS ROOM

The cache stays in the runtime's own values, through IO binding. If ROOM is not 0, each past and its
present share one buffer of that many tokens, which only GroupQueryAttention allows.
"""

import itertools
import sys
import time

import numpy as np
import onnxruntime
from peer import onnxruntime_session


def main() -> None:
    model, inputs_file, threads, room = sys.argv[1:]
    opened = time.perf_counter()
    session = onnxruntime_session(model, int(threads))
    inputs = dict(np.load(inputs_file))
    presents = [output.name for output in session.get_outputs()[1:]]
    pasts = [name.replace("present", "past_key_values") for name in presents]
    binding = session.io_binding()
    binding.bind_output("logits")
    for past, present in zip(pasts, presents, strict=True):
        empty = inputs.pop(past)
        batch, heads, _, width = empty.shape
        buffer = np.zeros((batch, heads, int(room), width), empty.dtype)
        value = onnxruntime.OrtValue.ortvalue_from_numpy(buffer)
        inputs[past] = buffer
        binding.bind_ortvalue_input(past, value)
        binding.bind_ortvalue_output(present, value)
    step = {name: value for name, value in inputs.items() if name not in pasts}
    print("ready", (time.perf_counter() - opened) * 1000, flush=True)
    for length, _ in zip(itertools.count(inputs["input_ids"].size), sys.stdin):
        start = time.perf_counter()
        for name, array in step.items():
            binding.bind_cpu_input(name, array)
        for name in ["logits"] if int(room) else ["logits", *presents]:
            binding.bind_output(name)
        session.run_with_iobinding(binding)
        outputs = binding.get_outputs_as_ortvaluevector()
        for index, past in enumerate([] if int(room) else pasts, start=1):
            binding.bind_ortvalue_input(past, onnxruntime.OrtValue(outputs[index]))
        spent = time.perf_counter() - start
        token = int(outputs[0].numpy()[0, -1].argmax())
        rows = {
            "input_ids": [token],
            "attention_mask": [1] * (length + 1),
            "position_ids": [length],
        }
        step = {name: np.array([rows[name]], np.int64) for name in step}
        print(spent * 1000, token, flush=True)


if __name__ == "__main__":
    main()
