"""For predict.rs: prints the seconds of each call of an ONNX model, without pre- or post-processing."""

import json
import sys
import timeit

import numpy as np
import onnxruntime

threads, warm_up_calls, timed_calls = map(int, sys.argv[2:])
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = threads
model = onnxruntime.InferenceSession(sys.argv[1], options, providers=["CPUExecutionProvider"])
images = np.random.default_rng(0).random([1, *model.get_inputs()[0].shape[1:]], np.float32)
seconds = timeit.repeat(lambda: model.run(None, {"images": images}), repeat=warm_up_calls + timed_calls, number=1)
print(json.dumps(seconds[warm_up_calls:]))
