"""What plumb-train writes, read by the tools that it is written for. PLUMB_TRAIN names the program."""

import contextlib
import io
import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from PIL import Image, ImageDraw
from predict_onnx import detect, letterboxed
from pycocotools import mask as run_lengths
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from safetensors.numpy import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

SIZE = 96
# None is square, and one is enlarged.
IMAGE_SIZES = [(200, 131), (77, 150), (80, 45), (163, 160)] * 3
NAMES = ["<script>", "船"]
# Wide, so that a short fit scores.
SIGMAS = [0.3, 0.25, 0.35]
WEIGHTS = "--weights run/last.safetensors"


def write_data(folder: Path) -> list[Path]:
    """Two triangles an image, labelled with boxes, polygons and keypoints under sparse ids."""
    (folder / "train").mkdir(parents=True)
    random = np.random.default_rng(0)
    images: list[dict[str, object]] = []
    annotations: list[dict[str, object]] = []
    for number, size in enumerate(IMAGE_SIZES):
        image = Image.new("RGB", size, (30, 40, 50))
        for kind, colour in enumerate(["red", "yellow"]):
            shares = np.array([[0.05, 0.15], [0.42, 0.3], [0.1, 0.8]]) + [kind / 2, 0] + random.uniform(0, 0.07, (3, 2))
            corners = (shares * size).round()
            ImageDraw.Draw(image).polygon(corners.ravel().tolist(), colour)
            low, sides = corners.min(0), np.ptp(corners, 0)
            annotations.append(
                {"id": len(annotations) + 1, "image_id": 10 * number + 5, "category_id": 7 * kind + 3, "iscrowd": 0}
                | {"bbox": [*low, *sides], "area": sides.prod() / 2, "segmentation": [corners.ravel().tolist()]}
                | {"keypoints": [value for x, y in corners for value in (x, y, 2)], "num_keypoints": 3}
            )
        image.save(folder / "train" / f"scene{number:x}.png")
        images.append({"id": 10 * number + 5, "file_name": f"scene{number:x}.png", "width": size[0], "height": size[1]})
    skeleton = {"keypoints": ["a", "b", "c"], "sigmas": SIGMAS}
    categories = [{"id": 7 * kind + 3, "name": name} | skeleton for kind, name in enumerate(NAMES)]
    labels = {"info": {}, "images": images, "annotations": annotations, "categories": categories}
    (folder / "train" / "_annotations.coco.json").write_text(json.dumps(labels))
    return sorted(folder.glob("train/*.png"))


class Interop(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.images = write_data(self.folder / "data")

    def run_trainer(self, line: str) -> str:
        command = [os.environ["PLUMB_TRAIN"], *line.split()]
        environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
        ran = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True, check=False)
        self.assertEqual(ran.returncode, 0, ran.stderr)
        return ran.stdout

    def check(self, task: str, coco_kinds: dict[str, str]) -> None:
        # Learning the images by heart is the quickest way to detections that are worth comparing.
        plain = ["mosaic", "zoom", "translate", "hue", "saturation", "brightness", "flip", "copy_paste"]
        recipe = "--epochs 25 --batch 3 " + " ".join(f"--data.{key} 0" for key in plain)
        self.run_trainer(f"fit --data data --out run --task {task} --size {SIZE} {recipe}")
        model = self.export("")
        for batch in (1, 3):
            self.check_raw_outputs(model, batch)
            self.check_detections(model, batch)
        self.check_other_exports(model)
        self.check_events()
        for kind, prefix in coco_kinds.items():
            self.check_coco_results(kind, prefix)

    def export(self, flags: str) -> onnxruntime.InferenceSession:
        self.run_trainer(f"export {WEIGHTS} --out model.onnx {flags} --probe " + " ".join(map(str, self.images[:3])))
        onnx.checker.check_model(self.folder / "model.onnx", full_check=True)
        return onnxruntime.InferenceSession(self.folder / "model.onnx")

    def check_other_exports(self, plain: onnxruntime.InferenceSession) -> None:
        plain_bytes = (self.folder / "model.onnx").stat().st_size
        flags = "--size 96x128 --classes 船"
        model = self.export(flags)
        self.check_raw_outputs(model, 3)
        self.check_detections(model, 3, flags)

        model = self.export("--nms --size 256x192")
        self.check_raw_outputs(model, 3)
        self.check_suppression(model)

        exact, rounded = (detect(model, self.images[:3], 0) for model in (plain, self.export("--fp16")))
        self.assertLess((self.folder / "model.onnx").stat().st_size, 0.55 * plain_bytes)
        for [best, *_], found in zip(exact, rounded, strict=True):
            nearest = min(found, key=lambda other: float(np.abs(other.box - best.box).max()))
            self.assertAlmostEqual(nearest.score, best.score, delta=0.02)
            np.testing.assert_allclose(nearest.box, best.box, atol=1)

    def check_suppression(self, model: onnxruntime.InferenceSession) -> None:
        """The model keeps exactly what `predict --nms` keeps, on images that fill the input."""
        (self.folder / "filled").mkdir()
        paths = [self.folder / "filled" / path.name for path in self.images[:2]]
        for source, path in zip(self.images, paths, strict=False):
            Image.open(source).resize((256, 192)).save(path)
        self.run_trainer(f"predict {WEIGHTS} filled --out found --nms --size 256x192 --conf 0.002")
        predictions = json.loads((self.folder / "found/predictions.json").read_text())["images"]
        for image, theirs in zip(predictions, detect(model, paths, 0.002), strict=True):
            ours = [found["score"] for found in image["detections"]][:100]
            self.assertGreaterEqual(len(ours), 3)
            np.testing.assert_allclose([found.score for found in theirs][:100], ours, atol=2e-4)
            best = image["detections"][0]
            self.assertLess(
                min(np.abs(found.box - best.get("rotated_box", best["box"])).max() for found in theirs), 0.2
            )

    def check_raw_outputs(self, model: onnxruntime.InferenceSession, batch: int) -> None:
        ours = load_file(self.folder / "model.probe.safetensors")
        images = ours.pop("images")[:batch]
        # The rule in the metadata gives our pixels, but for a rare tie in rounding.
        rules = json.loads(model.get_modelmeta().custom_metadata_map["preprocessing"])
        theirs = np.stack(
            [letterboxed(path, (images.shape[3], images.shape[2]), rules)[0] for path in self.images[:batch]]
        )
        np.testing.assert_allclose(theirs, images, atol=1.01 / 255)
        self.assertLess(np.abs(theirs - images).mean(), 1e-4)
        self.assertGreaterEqual(len(ours), 2)
        for name, found in zip(ours, model.run(list(ours), {"images": images}), strict=True):
            np.testing.assert_allclose(found, ours[name][:batch], atol=1e-3, rtol=0, err_msg=name)

    def check_detections(self, model: onnxruntime.InferenceSession, batch: int, flags: str = "") -> None:
        self.run_trainer(f"predict {WEIGHTS} data/train --out found --conf 0 --max-detections 60 {flags}")
        predictions = json.loads((self.folder / "found/predictions.json").read_text())["images"]
        for image, theirs in zip(predictions[:batch], detect(model, self.images[:batch], 0), strict=True):
            self.assertGreaterEqual(len(image["detections"]), 1 if flags else 2)
            if "--classes" in flags:
                self.assertEqual({found.name for found in theirs}, {"船"})
            for ours in image["detections"][:3]:
                box = np.array(ours.get("rotated_box", ours["box"]))
                twin = theirs[int(np.argmin([np.abs(found.box - box).max() for found in theirs]))]
                self.assertEqual(twin.name, ours["name"])
                self.assertAlmostEqual(twin.score, ours["score"], delta=5e-3)
                np.testing.assert_allclose(twin.box, box, atol=0.2)
                if "keypoints" in ours:
                    np.testing.assert_allclose(np.array(twin.keypoints), ours["keypoints"], atol=0.2)
                if "mask" in ours:
                    mask = run_lengths.decode(ours["mask"]).astype(bool)
                    self.assertLessEqual((mask != twin.mask).sum(), 0.03 * mask.sum())

    def check_events(self) -> None:
        events = EventAccumulator(str(self.folder / "run")).Reload()
        epochs = [json.loads(line) for line in (self.folder / "run/metrics.jsonl").read_text().splitlines()]
        for group, name in [("loss", "total"), ("metrics", "map50")]:
            scalars = events.Scalars(f"{group}/{name}")
            self.assertEqual([scalar.step for scalar in scalars], list(range(1, 26)))
            expected = [epoch[group][name] for epoch in epochs]
            np.testing.assert_allclose([scalar.value for scalar in scalars], expected, rtol=1e-6)

    def check_coco_results(self, kind: str, prefix: str) -> None:
        self.run_trainer(f"predict {WEIGHTS} data/train --out found --conf 0 --format coco --data data")
        ours = json.loads(self.run_trainer(f"val {WEIGHTS} --data data --split train --json"))["metrics"]
        with contextlib.redirect_stdout(io.StringIO()):
            truth = COCO(self.folder / "data/train/_annotations.coco.json")
            scorer = COCOeval(truth, truth.loadRes(str(self.folder / "found/results.json")), kind)
            scorer.params.kpt_oks_sigmas = np.array(SIGMAS)
            scorer.evaluate()
            scorer.accumulate()
            scorer.summarize()
        self.assertGreater(scorer.stats[1], 0.02, kind)
        np.testing.assert_allclose(scorer.stats[:2], [ours[f"{prefix}map50_95"], ours[f"{prefix}map50"]], atol=5e-3)

    def test_thermal_images(self) -> None:
        for path in self.images:
            Image.fromarray(7000 + 8 * np.asarray(Image.open(path).convert("L"), np.uint16)).save(path)
        self.run_trainer(f"fit --data data --out run --task detect --size {SIZE} --epochs 1")
        self.check_raw_outputs(self.export(""), 3)

    def test_each_family_of_backbones(self) -> None:
        for name in ("mobilenetv4_conv_small", "resnet18", "efficientnet_b0"):
            backbone = f"--model.architecture {name} --model.input_norm imagenet --optim.method sgd"
            self.run_trainer(f"fit --data data --out run --overwrite --size {SIZE} --epochs 1 {backbone}")
            self.check_raw_outputs(self.export(""), 3)

    def test_detect(self) -> None:
        self.check("detect", {"bbox": ""})

    def test_obb(self) -> None:
        self.check("obb", {})

    def test_segment(self) -> None:
        self.check("segment", {"segm": "mask_"})

    def test_pose(self) -> None:
        self.check("pose", {"keypoints": "pose_"})
