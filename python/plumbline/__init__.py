"""Trains and runs real-time detectors for boxes, oriented boxes, masks and keypoints.

    run = plumbline.fit("ships", epochs=30, size=256, out="runs/ships")
    model = plumbline.load(run.best)
    found = model.predict("harbour.jpg")

The work is done by `plumb-train`, in a child process. This package does not import PyTorch, or change its state.
"""

from importlib.metadata import version

from plumbline._compare import ComparedMetric, Comparison, compare
from plumbline._detections import Detections
from plumbline._findings import Finding, PlumblineError, PlumblineWarning
from plumbline._fit import Epoch, Run, fit
from plumbline._model import Model, Options, Validation, load

__all__ = [
    "ComparedMetric",
    "Comparison",
    "Detections",
    "Epoch",
    "Finding",
    "Model",
    "Options",
    "PlumblineError",
    "PlumblineWarning",
    "Run",
    "Validation",
    "compare",
    "fit",
    "load",
]
__version__ = version("plumbline")
