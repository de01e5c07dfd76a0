"""The data sets that plumb-train writes, read by other tools. PLUMB_TRAIN names the program."""

import contextlib
import io
import json
import os
import subprocess
import tempfile
import unittest
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import supervision
from datumaro.components.annotation import AnnotationType
from datumaro.plugins.data_formats.cvat.base import CvatBase
from label_studio_sdk.converter.utils import convert_annotation_to_yolo_obb
from label_studio_sdk.label_interface import LabelInterface
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageDraw
from pycocotools import mask as run_lengths
from pycocotools.coco import COCO

WIDTH, HEIGHT = 160, 120
NAMES = ["ring <&>", "船"]
POINTS = ["tail", "nose"]
# The second object: a rectangle of 50 by 25 pixels that points along (0.8, 0.6).
TILTED = np.array([[97.5, 35], [137.5, 65], [122.5, 85], [82.5, 55]])
BOXES = np.array([[10, 20, 60, 70], [82.5, 35, 137.5, 85]])
KEYPOINTS = np.array([[[15, 25], [50, 60]], [[95, 50], [125, 70]]])


def filled(polygon: ArrayLike) -> NDArray[np.bool_]:
    picture = Image.new("1", (WIDTH, HEIGHT))
    ImageDraw.Draw(picture).polygon(np.ravel(polygon).tolist(), 1)
    return np.array(picture)


def true_masks() -> list[NDArray[np.bool_]]:
    ring = np.zeros((HEIGHT, WIDTH), bool)
    ring[20:70, 10:60] = True
    ring[30:60, 20:50] = False
    return [ring, filled(TILTED)]


def write_data(folder: Path) -> None:
    """Eight images of noise, each with a square ring and a tilted rectangle, which also have boxes and keypoints."""
    folder.mkdir()
    ring = run_lengths.encode(np.asfortranarray(true_masks()[0], np.uint8))
    outlines = [ring | {"counts": ring["counts"].decode()}, [TILTED.ravel().tolist()]]
    images, annotations = [], []
    for number in range(1, 9):
        pixels = np.random.default_rng(number).integers(0, 256, (HEIGHT // 8, WIDTH // 8, 3), np.uint8)
        Image.fromarray(pixels).resize((WIDTH, HEIGHT)).save(folder / f"scene {number}.png")
        images.append({"id": number, "file_name": f"scene {number}.png", "width": WIDTH, "height": HEIGHT})
        for kind, (x1, y1, x2, y2) in enumerate(BOXES.tolist()):
            annotations.append(
                {"id": 2 * number + kind, "image_id": number, "category_id": kind + 1, "segmentation": outlines[kind]}
                | {
                    "bbox": [x1, y1, x2 - x1, y2 - y1],
                    "keypoints": [v for p in KEYPOINTS[kind].tolist() for v in (*p, 2)],
                }
            )
    categories = [{"id": kind + 1, "name": name, "keypoints": POINTS} for kind, name in enumerate(NAMES)]
    (folder / "labels.json").write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )


class WrittenLabels(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.enterContext(warnings.catch_warnings(action="ignore"))
        write_data(self.folder / "data")

    def run_trainer(self, line: str) -> None:
        command = [os.environ["PLUMB_TRAIN"], *line.split()]
        environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
        ran = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True, check=False)
        self.assertEqual(ran.returncode, 0, ran.stderr)

    def converted(self, task: str, label_format: str) -> Path:
        self.run_trainer(f"convert --data data --task {task} --format {label_format} --out {task}")
        return self.folder / task / "train"

    def assert_masks(self, found: Iterable[NDArray[np.bool_]]) -> None:
        # The tools fill the pixels along a polygon's border in different ways.
        for mask, true in zip(found, true_masks(), strict=True):
            self.assertGreater((mask & true).sum() / (mask | true).sum(), 0.85)

    def assert_tilted(self, corners: ArrayLike) -> None:
        np.testing.assert_allclose(sorted(np.asarray(corners).round(2).tolist()), sorted(TILTED.tolist()), atol=0.01)

    def test_pycocotools_reads_coco(self) -> None:
        for task in ("detect", "obb", "segment", "pose"):
            with contextlib.redirect_stdout(io.StringIO()):
                coco = COCO(self.converted(task, "coco") / "_annotations.coco.json")
            found = coco.imgToAnns[1]
            self.assertEqual([coco.cats[one["category_id"]]["name"] for one in found], NAMES)
            np.testing.assert_allclose([one["bbox"] for one in found], np.c_[BOXES[:, :2], BOXES[:, 2:] - BOXES[:, :2]])
            if task == "obb":
                self.assert_tilted(np.reshape(found[1]["segmentation"], (4, 2)))
            elif task == "segment":
                self.assert_masks([coco.annToMask(one) > 0 for one in found])
            elif task == "pose":
                np.testing.assert_allclose(
                    np.reshape([one["keypoints"] for one in found], (2, 2, 3))[..., :2], KEYPOINTS
                )

    def test_supervision_reads_yolo(self) -> None:
        for task in ("detect", "obb", "segment", "pose"):
            split = self.converted(task, "yolo")
            paths = str(split / "images"), str(split / "labels"), str(split.parent / "data.yaml")
            if task == "pose":
                np.testing.assert_allclose(
                    supervision.KeyPointsDataset.from_yolo(*paths)[0][2].xy, KEYPOINTS, atol=0.01
                )
                continue
            data = supervision.DetectionDataset.from_yolo(*paths, is_obb=task == "obb")
            found = data[0][2]
            self.assertEqual([data.classes[index] for index in found.class_id], NAMES)
            np.testing.assert_allclose(found.xyxy, BOXES, atol=0.51)
            if task == "obb":
                self.assert_tilted(found.data["xyxyxyxy"][1])
            elif task == "segment":
                self.assert_masks(found.mask)

    def test_supervision_reads_labelme(self) -> None:
        for task in ("detect", "obb", "segment", "pose"):
            images = str(self.converted(task, "labelme") / "images")
            data = supervision.DetectionDataset.from_labelme(images, images)
            found = data[0][2]
            self.assertEqual([data.classes[index] for index in found.class_id], NAMES)
            np.testing.assert_allclose(found.xyxy, BOXES, atol=0.01)
            if task == "segment":
                self.assert_masks(found.mask)

    def test_datumaro_reads_cvat(self) -> None:
        for task in ("detect", "obb", "segment", "pose"):
            data = CvatBase(str(self.converted(task, "cvat") / "annotations.xml"))
            shapes = next(iter(data)).annotations
            labels = [data.categories()[AnnotationType.label][shape.label].name for shape in shapes]
            if task == "pose":
                # It reads the points of a skeleton one by one.
                self.assertEqual(labels, [label for name in NAMES for label in (f"{name}_box", *POINTS)])
                np.testing.assert_allclose([shape.points for shape in shapes[1:3]], KEYPOINTS[0])
                continue
            self.assertEqual(labels, NAMES)
            if task == "detect":
                np.testing.assert_allclose([shape.points for shape in shapes], BOXES)
            elif task == "obb":
                self.assert_tilted(shapes[1].as_polygon())
            else:
                self.assert_masks([shapes[0].image > 0, filled(shapes[1].points)])

    def assert_label_studio_accepts(self, split: Path, key: str) -> list[dict[str, Any]]:
        """Returns the results of the first task."""
        project = LabelInterface((split.parent / "label_config.xml").read_text())
        project.validate()
        tasks = json.loads((split / "tasks.json").read_text())
        for task in tasks:
            self.assertTrue(project.validate_task({"data": task["data"]}))
            self.assertEqual(project.validate_prediction(task[key][0], return_errors=True), [])
        return list(tasks[0][key][0]["result"])

    def test_label_studio_accepts_annotations(self) -> None:
        for task, count in {"detect": 2, "obb": 2, "segment": 2, "pose": 6}.items():
            results = self.assert_label_studio_accepts(self.converted(task, "label-studio"), "annotations")
            self.assertEqual(len(results), count)
            if task == "obb":
                corners = convert_annotation_to_yolo_obb(results[1] | results[1]["value"])
                self.assert_tilted(np.multiply(corners, [WIDTH, HEIGHT]))

    def test_label_studio_accepts_predictions(self) -> None:
        self.run_trainer("fit --data data --task pose --size 64 --epochs 1 --batch 4 --out run")
        options = "--conf 0 --max-detections 84 --dataset label-studio"
        self.run_trainer(f"predict --weights run/last.safetensors data {options} --out found")
        self.assertGreaterEqual(len(self.assert_label_studio_accepts(self.folder / "found/train", "predictions")), 1)
