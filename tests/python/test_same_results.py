"""Python against the command line, for each task."""

import json
from pathlib import Path

import numpy as np
import plumbline
from PIL import Image
from pycocotools import mask as run_lengths
from support import DATA, FEW, IMAGES, Case, command, read_json, trained

# predictions.json is rounded to these.
PIXEL, SCORE = 0.005001, 5.001e-7


class SameResults(Case):
    def check(self, task: str) -> plumbline.Detections:
        run = trained(task)
        flags = f"--task {task} --size 64 --batch 4 --epochs 2 --trainer.threads 1 --optim.lr 0.02"
        command("plumb-train", "fit", "--data", DATA, "--out", "run", *flags.split())
        self.assertEqual(run.state_sha256, read_json(Path("run/summary.json"))["state_sha256"])
        self.assertEqual(run.summary, read_json(run.folder / "summary.json"))

        weights, model = ["--weights", "run/last.safetensors"], plumbline.load(run.last, max_detections=FEW)
        # Python predicts on one image at a time, and a larger batch may round differently.
        flags = f"--out found --batch 1 --conf 0 --max-detections {FEW}"
        command("plumb-train", "predict", *weights, DATA / "train", *flags.split())
        written = read_json(Path("found/predictions.json"))["images"]
        self.assertEqual(len(written), len(IMAGES))
        arrays = [np.asarray(Image.open(path)) for path in IMAGES]
        for results in [model.predict(DATA / "train", conf=0), model.predict(arrays, conf=0)]:
            for found, entry in zip(results, written, strict=True):
                self.compare(found, entry["detections"])

        printed = command("plumb-train", "val", *weights, "--data", DATA, "--split", "train", "--json")
        self.assertEqual(model.val(DATA, split="train", max_detections=None).details, json.loads(printed))
        return model.predict(Image.open(IMAGES[0]), conf=0)

    def compare(self, found: plumbline.Detections, written: list[dict[str, object]]) -> None:
        def column(key: str) -> np.typing.NDArray[np.float64]:
            return np.array([entry[key] for entry in written], float)

        self.assertGreater(len(found), 0)
        self.assertEqual(found.names, [entry["name"] for entry in written])
        np.testing.assert_array_equal(found.classes, column("class"))
        np.testing.assert_allclose(found.scores, column("score"), atol=SCORE, rtol=0)
        positions = {"box": found.boxes, "corners": found.corners}
        for key, ours in (positions | {"rotated_box": found.rotated_boxes, "keypoints": found.keypoints}).items():
            self.assertEqual(ours is not None, key in written[0], key)
            if ours is not None:
                np.testing.assert_allclose(ours, column(key), atol=PIXEL, rtol=0)
        self.assertEqual(found.masks is not None, "mask" in written[0])
        if found.masks is not None:
            np.testing.assert_array_equal(found.masks, [run_lengths.decode(entry["mask"]) for entry in written])

    def test_detect(self) -> None:
        found = self.check("detect")
        converted = found.to_supervision()
        np.testing.assert_allclose(converted.xyxy, found.boxes, rtol=1e-6)
        np.testing.assert_allclose(converted.confidence, found.scores, rtol=1e-6)
        np.testing.assert_array_equal(converted.class_id, found.classes)
        self.assertEqual(list(converted["class_name"]), found.names)

    def test_obb(self) -> None:
        found = self.check("obb")
        np.testing.assert_allclose(found.to_supervision()["xyxyxyxy"], found.corners, rtol=1e-6)
        self.assertEqual(np.shape(found[:0].to_supervision()["xyxyxyxy"]), (0, 4, 2))

    def test_segment(self) -> None:
        found = self.check("segment")
        assert found.masks is not None and found.masks.any()
        np.testing.assert_array_equal(found.to_supervision().area, found.masks.sum((1, 2)))
        self.assertEqual(np.shape(found[:0].to_supervision().mask), (0, 131, 200))

    def test_pose(self) -> None:
        nothing = self.check("pose")[:0].keypoints
        assert nothing is not None
        self.assertEqual(nothing.shape, (0, 3, 3))
