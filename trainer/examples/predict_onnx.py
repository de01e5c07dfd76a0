"""Runs an exported model on an image, with nothing of Plumbline but the file.

    pip install numpy onnxruntime pillow
    python3 predict_onnx.py MODEL.onnx IMAGE [LOWEST_SCORE]

It reads 8-bit images, and grey ones of more bits if the model was trained on such images.
"""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from PIL import Image, ImageOps

Floats = NDArray[np.floating]


@dataclass
class Letterbox:
    """input = scale * original + pad. Pairs are x, y."""

    original: tuple[int, int]
    scale: float
    pad: Floats


@dataclass
class Detection:
    """In the original image's pixels."""

    name: str
    score: float
    # x1, y1, x2, y2; or for oriented boxes cx, cy, w, h, angle.
    box: Floats
    mask: NDArray[np.bool_] | None = None
    # (points, 3): x, y, visibility.
    keypoints: Floats | None = None


def sample(values: Floats, at: Floats, axis: int) -> Floats:
    """Interpolates along one axis, where element i has its centre at i + 0.5."""
    index = np.clip(at - 0.5, 0, values.shape[axis] - 1)
    low, high = (values.take(edge(index).astype(int), axis) for edge in (np.floor, np.ceil))
    share = (index % 1).reshape([-1] + [1] * (values.ndim - 1 - axis))
    blended: Floats = low + (high - low) * share
    return blended


def average(values: Floats, at: Floats, width: float, axis: int) -> Floats:
    """The mean along one axis over `width` elements around each of `at`, as far as they exist."""
    start, end = (np.clip(at + half, 0, values.shape[axis]) for half in (-width / 2, width / 2))
    sums = np.insert(values.cumsum(axis), 0, 0, axis)
    lengths = np.maximum(end - start, 1e-9).reshape([-1] + [1] * (values.ndim - 1 - axis))
    means: Floats = (sample(sums, end + 0.5, axis) - sample(sums, start + 0.5, axis)) / lengths
    return means


def rgb(image: Image.Image, value_range: list[float] | None) -> Floats:
    """(height, width, 3) in 0..255."""
    if not image.mode.startswith(("I", "F")):
        return np.asarray(image.convert("RGB"), float)
    if value_range is None:
        raise ValueError("this model has no range for images of more than 8 bits: convert the image first")
    black, white = value_range
    grey = np.floor(np.nan_to_num(255 * (np.asarray(image, float) - black) / (white - black)).clip(0, 255) + 0.5)
    return np.stack([grey] * 3, axis=2)


def letterboxed(path: Path, size: tuple[int, int], rules: dict[str, Any]) -> tuple[Floats, Letterbox]:
    """(3, height, width) in 0..1. `size` is the width and height, and `rules` is the metadata's `preprocessing`."""
    image = ImageOps.exif_transpose(Image.open(path))
    scale, values = min(size[0] / image.width, size[1] / image.height), rgb(image, rules.get("value_range"))
    pad = (size - np.floor(scale * np.array(image.size) + 0.5)) // 2
    x, y = ((np.arange(size[axis]) + 0.5 - pad[axis]) / scale for axis in (0, 1))
    if scale < 1 and rules.get("antialias"):
        pixels = np.floor(average(average(values, y, 1 / scale, 0), x, 1 / scale, 1) + 0.5)
    else:
        pixels = np.floor(sample(sample(values, y, 0), x, 1) + 0.5)
    pixels[(y < 0) | (y >= image.height)] = 114
    pixels[:, (x < 0) | (x >= image.width)] = 114
    return (pixels.transpose(2, 0, 1) / 255).astype(np.float32), Letterbox(image.size, scale, pad)


def mask_of(row: Floats, prototypes: Floats, size: tuple[int, int], letterbox: Letterbox) -> NDArray[np.bool_]:
    """Mixes the prototypes, resizes to the input, crops to the box, and thresholds last."""
    coarse = 1 / (1 + np.exp(-np.tensordot(row[6:], prototypes, 1)))
    x, y = (
        np.floor((np.arange(length) + 0.5) * letterbox.scale + pad) + 0.5
        for length, pad in zip(letterbox.original, letterbox.pad, strict=True)
    )
    in_box = np.outer((row[1] <= y) & (y < min(row[3], size[1])), (row[0] <= x) & (x < min(row[2], size[0])))
    mask: NDArray[np.bool_] = in_box & (sample(sample(coarse, y / 4, 0), x / 4, 1) > 0.5)
    return mask


def detect(model: onnxruntime.InferenceSession, paths: list[Path], least_score: float) -> list[list[Detection]]:
    """For each image, its detections by falling score."""
    about = {key: json.loads(text) for key, text in model.get_modelmeta().custom_metadata_map.items()}
    height, width = model.get_inputs()[0].shape[2:]
    size = (width, height)
    inputs, letterboxes = zip(*(letterboxed(path, size, about["preprocessing"]) for path in paths), strict=True)
    outputs = model.run(None, {"images": np.stack(inputs)})
    score = about["columns"].index("score")

    def decode(row: Floats, image: int) -> Detection:
        letterbox = letterboxes[image]
        found = Detection(about["classes"][int(row[score + 1])], float(row[score]), row[:score].copy())
        if about["task"] == "obb":
            found.box[:4] = (row[:4] - [*letterbox.pad, 0, 0]) / letterbox.scale
        else:
            corners = (row[:4].reshape(2, 2) - letterbox.pad) / letterbox.scale
            found.box = corners.clip(0, letterbox.original).ravel()
        if about["task"] == "segment":
            found.mask = mask_of(row, outputs[1][image], size, letterbox)
        if about["task"] == "pose":
            found.keypoints = (row[6:].reshape(-1, 3) - [*letterbox.pad, 0]) / [letterbox.scale, letterbox.scale, 1]
        return found

    def is_in_image(found: Detection, image: int) -> bool:
        if about["task"] != "obb":
            return bool((found.box[2:] > found.box[:2]).all())
        centre, sides, angle = found.box[:2], found.box[2:4], found.box[4]
        reach = (abs(np.cos(angle)) * sides + abs(np.sin(angle)) * sides[::-1]) / 2
        return bool((centre + reach > 0).all() and (centre - reach < letterboxes[image].original).all())

    # A row of zeros is no detection, and neither is a box that lies wholly in the padding.
    decoded = [
        [decode(row, image) for row in rows if row[score] >= least_score and row[score] > 0]
        for image, rows in enumerate(outputs[0])
    ]
    return [[found for found in rows if is_in_image(found, image)] for image, rows in enumerate(decoded)]


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    threshold = float(sys.argv[3]) if len(sys.argv) == 4 else 0.25
    [detections] = detect(onnxruntime.InferenceSession(sys.argv[1]), [Path(sys.argv[2])], threshold)
    print(f"detections of score {threshold} or more: {len(detections)}")
    for detection in detections:
        print(detection.name, f"{detection.score:.3f}", *(f"{value:.2f}" for value in detection.box))
