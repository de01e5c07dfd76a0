"""Our COCO scores equal pycocotools' on generated labels and detections, for boxes, masks and keypoints.

This file writes each case with pycocotools' figures. The Rust tests `*_scores_equal_pycocotools` then read the labels
with our own reader, score the detections, and compare every figure to 1e-12.
"""

import contextlib
import io
import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as run_lengths
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

Entry = dict[str, Any]
Points = NDArray[np.float64]

WIDTH, HEIGHT = 320, 240
CATEGORY_IDS = [3, 10, 11]
SIGMAS = [0.05, 0.1, 0.08, 0.12, 0.07]


def polygon(random: np.random.Generator) -> Points:
    """Five corners around a random centre. Its area is small, medium or large, and it may cross the image's edge."""
    radius = random.choice([9, 16, 40, 85]) * random.uniform(0.7, 1.2, (5, 1))
    angles = (np.arange(5) + random.uniform(0, 0.6, 5)) * 2 * np.pi / 5
    centre = random.uniform(20, [WIDTH - 20, HEIGHT - 20])
    corners: Points = (centre + radius * np.stack([np.cos(angles), np.sin(angles)], 1)).round(1)
    return corners


def box(corners: Points) -> list[float]:
    """In quarters of a pixel, so that x + w - x is exactly w."""
    return [float(value) for value in np.round(4 * np.array([*corners.min(0), *np.ptp(corners, 0)])) / 4]


def mask(corners: Points) -> Entry:
    [encoded] = run_lengths.frPyObjects([corners.ravel().tolist()], HEIGHT, WIDTH)
    return {"size": [HEIGHT, WIDTH], "counts": encoded["counts"].decode()}


def label(corners: Points, random: np.random.Generator) -> Entry:
    """One in ten is a crowd, and some of the others have no labelled point."""
    is_crowd = random.random() < 0.1
    visibility = random.integers(0, 3, (5, 1)) * (random.random() > 0.1 and not is_crowd)
    return {
        "bbox": box(corners),
        "iscrowd": int(is_crowd),
        "segmentation": mask(corners) if is_crowd else [corners.ravel().tolist()],
        "area": float(run_lengths.area(mask(corners))),
        "keypoints": np.hstack([corners * (visibility > 0), visibility]).ravel().tolist(),
        "num_keypoints": int((visibility > 0).sum()),
    }


def detection(corners: Points, kind: str, random: np.random.Generator) -> Entry:
    """Scores have two decimals, so that there are ties."""
    shapes: dict[str, Entry] = {
        "bbox": {"bbox": box(corners)},
        "segm": {"segmentation": mask(corners)},
        "keypoints": {"bbox": box(corners), "keypoints": np.hstack([corners, np.ones((5, 1))]).ravel().tolist()},
    }
    return shapes[kind] | {"score": round(random.random(), 2)}


def case(kind: str, seed: int, objects: list[int]) -> tuple[Entry, list[Entry]]:
    """Labels, and detections near them with duplicates and misses. The first image has more than COCO scores."""
    random = np.random.default_rng(seed)
    labels: list[Entry] = []
    results: list[Entry] = []
    for image, count in enumerate(objects, 1):
        for _ in range(count):
            corners = polygon(random)
            place = {"image_id": image, "category_id": int(random.choice(CATEGORY_IDS[:2]))}
            labels.append({"id": len(labels) + 1} | place | label(corners, random))
            for _ in range(random.integers(0, 4)):
                moved = corners + random.normal(0, random.uniform(0, 0.12) * np.ptp(corners[:, 0]), (5, 2))
                results.append(place | detection(moved, kind, random))
        for _ in range(400 if image == 1 else 6):
            place = {"image_id": image, "category_id": int(random.choice(CATEGORY_IDS))}
            results.append(place | detection(polygon(random), kind, random))
    size = {"width": WIDTH, "height": HEIGHT}
    images = [{"id": image, "file_name": f"{image}.png"} | size for image in range(1, len(objects) + 1)]
    skeleton = {"keypoints": list("abcde"), "sigmas": SIGMAS}
    categories = [{"id": number, "name": f"class {number}"} | skeleton for number in CATEGORY_IDS]
    return {"info": {}, "images": images, "annotations": labels, "categories": categories}, results


def figures(labels: Path, results: Path, kind: str, raise_cap: bool) -> list[float]:
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(labels)
        scorer = COCOeval(truth, truth.loadRes(str(results)), kind)
        scorer.params.kpt_oks_sigmas = np.array(SIGMAS)
        if raise_cap:
            places = [(one["image_id"], one["category_id"]) for one in truth.anns.values() if not one["iscrowd"]]
            scorer.params.maxDets = [3 * max(places.count(place) for place in set(places))]
        scorer.evaluate()
        scorer.accumulate()
        if not raise_cap:
            scorer.summarize()
            return [float(figure) for figure in scorer.stats]
    # `summarize` knows only the standard caps. The axes are threshold, recall, class, size and cap.
    precision = scorer.eval["precision"][:, :, :2, 0, 0]
    return [float(precision.mean()), float(precision[0].mean()), float(precision[5].mean())]


class Scores(unittest.TestCase):
    def compare(self, seed: int, objects: list[int], raise_cap: bool = False) -> None:
        data = Path(self.enterContext(tempfile.TemporaryDirectory()))
        folder = data / "coco-eval-vectors"
        folder.mkdir()
        expected = {}
        for kind in ("bbox", "segm", "keypoints"):
            labels, results = folder / f"{kind}-labels.json", folder / f"{kind}-results.json"
            for file, content in zip((labels, results), case(kind, seed, objects), strict=True):
                file.write_text(json.dumps(content))
            stats = figures(labels, results, kind, raise_cap)
            self.assertTrue(all(0 < figure < 1 for figure in stats), stats)
            expected[kind] = {"ground_truth": labels.name, "results": results.name, "stats": stats}
        (folder / "expected.json").write_text(json.dumps(expected))
        command = "cargo test --workspace --locked --test real_data scores_equal_pycocotools".split()
        environment = os.environ | {"PLUMB_TEST_DATA": str(data)}
        ran = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        self.assertIn("3 passed; 0 failed", ran.stdout, ran.stdout + ran.stderr)

    def test_ordinary_images(self) -> None:
        for seed in range(3):
            self.compare(seed, [12, 0, 1, 16, 7, 9, 14, 3, 18, 11])

    def test_a_dense_image_at_the_raised_cap(self) -> None:
        self.compare(3, [260, 5], raise_cap=True)
