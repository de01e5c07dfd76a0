"""Times `model.predict` on an array against the same model's ONNX file in ONNX Runtime, at batch 1 on the CPU.

Ours includes resizing, decoding and the trip to the model's process. ONNX Runtime gets an input that is ready, and its
output is not read. The two take turns in blocks, so that a change in the machine's load reaches both.
"""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
import plumbline
from PIL import Image

BLOCK = 10
WARM_UP = 2
# ONNX Runtime's threads keep spinning after a call, and would take a core from our block.
PAUSE_S = 0.3


def time_block(call: Callable[[], object]) -> list[float]:
    """The milliseconds of each call."""
    time.sleep(PAUSE_S)
    times = []
    for _ in range(WARM_UP + BLOCK):
        start = time.perf_counter()
        call()
        times.append(1000 * (time.perf_counter() - start))
    return times[WARM_UP:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path)
    parser.add_argument("image", type=Path)
    parser.add_argument("--size", type=int, default=640)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--blocks", type=int, default=10)
    arguments = parser.parse_args()

    # The model's process inherits both.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.threads])
    os.environ["OMP_NUM_THREADS"] = str(arguments.threads)
    model = plumbline.load(arguments.weights, device="cpu", size=arguments.size)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = arguments.threads
    with tempfile.TemporaryDirectory() as folder:
        session = onnxruntime.InferenceSession(model.export(Path(folder) / "model.onnx"), options)

    array = np.asarray(Image.open(arguments.image).convert("RGB").resize((arguments.size, arguments.size)))
    inputs = {"images": np.ascontiguousarray(array.transpose(2, 0, 1)[None], np.float32) / 255}
    calls: dict[str, Callable[[], object]] = {
        "model.predict": lambda: model.predict(array),
        "ONNX Runtime": lambda: session.run(None, inputs),
    }
    times: dict[str, list[float]] = {name: [] for name in calls}
    for block in range(arguments.blocks):
        for name in list(calls)[:: 1 if block % 2 else -1]:
            times[name] += time_block(calls[name])

    print(f"{model.task}, {arguments.size} pixels, {arguments.threads} threads, {len(model.predict(array))} detections")
    for name, samples in times.items():
        low, median, high = statistics.quantiles(samples, n=4)
        print(f"{name:<14} median {median:6.1f} ms, quartiles {low:.1f} to {high:.1f}, fastest {min(samples):.1f}")
    ours, theirs = map(statistics.median, times.values())
    print(f"ratio of the medians: {ours / theirs:.2f}")


if __name__ == "__main__":
    main()
