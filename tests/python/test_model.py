"""The sources, options and life of a `Model`."""

import io
import os
import pickle
import re
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import onnxruntime
import plumbline
from PIL import ExifTags, Image
from safetensors import safe_open
from support import DATA, FEW, IMAGES, Case, command, quick, read_json, trained


class Model(Case):
    def setUp(self) -> None:
        super().setUp()
        self.model = self.enterContext(plumbline.load(trained("detect"), max_detections=FEW))

    def assert_same(self, one: plumbline.Detections, other: plumbline.Detections) -> None:
        self.assertGreater(len(one), 0)
        for name in ["image", "boxes", "scores", "classes"]:
            np.testing.assert_array_equal(getattr(one, name), getattr(other, name))

    def test_images_in_memory_are_read_as_their_files_are(self) -> None:
        image, turned = Image.open(IMAGES[0]), Image.Exif()
        turned[ExifTags.Base.Orientation] = 6
        for mode in ["L", "P", "RGBA"]:
            image.convert(mode).save(f"{mode}.png")
        image.save("turned.png", exif=turned)
        odd_name = os.fsdecode(b"caf\xe9 \n.png")
        image.save(odd_name)
        for name in ["L.png", "P.png", "RGBA.png", "turned.png", odd_name]:
            self.assert_same(self.model.predict(name, conf=0), self.model.predict(Image.open(name), conf=0))
        for name in ["L.png", "RGBA.png"]:
            strided = np.asfortranarray(Image.open(name))
            self.assert_same(self.model.predict(name, conf=0), self.model.predict(strided, conf=0))

    def test_wrong_arguments_are_refused_and_the_model_goes_on(self) -> None:
        rgb = np.zeros((20, 30, 3), np.uint8)
        for array in (rgb / 255, rgb.astype(np.uint16), rgb.transpose(2, 0, 1), rgb[None], rgb[:0]):
            with self.assert_fails("setting-value", "array"):
                self.model.predict(np.asarray(array))
        with self.assert_fails("setting-value", "I;16"):
            self.model.predict(Image.new("I;16", (8, 8)))
        wrong: list[plumbline.Options] = [
            {"size": 50},
            {"batch": -1},
            {"device": "tpu"},
            {"overlap": 8},
            {"classes": []},
        ]
        for options in wrong:
            with self.subTest(options), self.assert_fails("setting-value"):
                self.model.predict(rgb, **options)
        with self.assert_fails("setting-value", "conf"):
            self.model.predict(rgb, conf=float("nan"))
        with self.assert_fails("setting-unknown", "sizes"):
            self.model.predict(rgb, sizes=64)  # type: ignore[call-overload]
        with self.assert_fails("checkpoint"):
            plumbline.load(IMAGES[0])
        self.assertEqual(self.model.predict(rgb, conf=1).boxes.shape, (0, 4))

    def test_an_argument_of_the_wrong_type_is_named(self) -> None:
        model: Any = self.model
        wrong: Any = 3
        calls: list[tuple[str, Callable[[], object]]] = [
            ("`weights` takes a path", lambda: plumbline.fit(DATA, weights=model, out="run")),
            ("`on_epoch` takes a function", lambda: plumbline.fit(DATA, on_epoch=wrong, out="run")),
            ("`compare` takes a path", lambda: plumbline.compare(model, model)),
            ("`report` takes a path", lambda: model.val(DATA, report=True)),
            ("cannot predict on a NoneType", lambda: model.predict(None)),
        ]
        for words, call in calls:
            with self.subTest(words), self.assertRaisesRegex(TypeError, words):
                call()
        self.assertFalse(Path("run").exists())

    def test_options_hold_for_one_call(self) -> None:
        before = self.model.predict(IMAGES[0], conf=0)
        found = self.model.predict(IMAGES[0], conf=0, size=(96, 64), classes="船", nms=True)
        flags = f"--out found --conf 0 --max-detections {FEW} --size 96x64 --classes 船 --nms"
        command("plumb-train", "predict", "--weights", trained("detect").best, IMAGES[0], *flags.split())
        written = read_json(Path("found/predictions.json"))["images"][0]["detections"]
        self.assertEqual(set(found.names), {"船"})
        np.testing.assert_allclose(found.boxes, [entry["box"] for entry in written], atol=0.0051, rtol=0)
        self.assertEqual(set(self.model.predict(IMAGES[0], conf=0, classes=[0]).names), {"<script>"})
        self.assert_same(before, self.model.predict(IMAGES[0], conf=0))

    def test_the_best_threshold_is_that_of_the_checkpoint(self) -> None:
        # Without augmentation, a short run finds the triangles of the held-out image.
        plain = {f"data.{key}": 0 for key in ["mosaic", "zoom", "translate", "hue", "saturation", "brightness", "flip"]}
        run = plumbline.fit(DATA, settings=plain, **quick(task="detect", epochs=20))
        with safe_open(run.best, "numpy") as file:
            stored = float(re.findall(r'"best_threshold":([^,}]+)', "".join(file.metadata().values()))[0])
        model = plumbline.load(run)
        self.assertEqual(model.best_threshold, stored)
        everything = np.concatenate([found.scores for found in model.stream(IMAGES, conf=0)])
        kept = np.concatenate([found.scores for found in model.stream(IMAGES, conf="best")])
        np.testing.assert_array_equal(kept, everything[everything >= stored])
        self.assertTrue(0 < len(kept) < len(everything))
        with self.assert_fails("no-threshold"):
            model.predict(IMAGES[0], conf="best", nms=True)

    def test_a_list_is_read_lazily(self) -> None:
        sources = iter(IMAGES)
        self.assertEqual(next(self.model.predict(sources)).path, IMAGES[0])
        self.assertEqual(list(sources), IMAGES[1:])

    def test_an_unreadable_file_does_not_stop_the_others(self) -> None:
        Path("a.png").write_text("not an image")
        shutil.copy(IMAGES[0], "b.png")
        results = self.model.stream(".")
        self.assertEqual(next(results).path, self.folder / "b.png")
        with self.assert_fails("image-unreadable", "a.png"):
            next(results)

    def test_a_video_equals_its_frames(self) -> None:
        command(*"ffmpeg -v error -f lavfi -i testsrc=size=80x48:rate=5:duration=1 clip.mp4".split())
        command(*"ffmpeg -v error -i clip.mp4 -pix_fmt rgb24 %d.png".split())
        # Two readers of one video, and other calls between their frames.
        frames = list(zip(self.model.stream("clip.mp4", conf=0), self.model.predict("clip.mp4", conf=0), strict=True))
        self.assertEqual([(found.frame, found.time) for found, _ in frames], [(n, n / 5) for n in range(5)])
        for number, (found, again) in enumerate(frames, 1):
            self.assert_same(found, again)
            self.assert_same(found, self.model.predict(f"{number}.png", conf=0))

        unfinished = self.model.stream("clip.mp4")
        next(unfinished)
        self.model.close()
        with self.assert_fails("interrupted"):
            next(unfinished)

    def test_results_draw_themselves(self) -> None:
        found = self.model.predict(IMAGES[0], conf=0)
        shown = np.asarray(Image.open(io.BytesIO(found._repr_png_())))
        np.testing.assert_array_equal(shown, found.draw())
        self.assertTrue((shown != found.image).any())
        np.testing.assert_array_equal(found[found.scores > 1].draw(), Image.open(IMAGES[0]))
        self.assertEqual(found[1].scores, [found.scores[1]])

    def test_export_and_report(self) -> None:
        self.assertEqual(self.model.export("ours.onnx"), Path("ours.onnx"))
        command(
            "plumb-train", "export", "--weights", trained("detect").best, "--out", "cli.onnx", "--max-detections", FEW
        )
        self.assertEqual(Path("ours.onnx").read_bytes(), Path("cli.onnx").read_bytes())
        session = onnxruntime.InferenceSession(self.model.export("wide.onnx", size=(96, 64), nms=True))
        self.assertEqual(session.get_inputs()[0].shape[1:], [3, 64, 96])
        self.assertEqual(self.model.val(DATA, split="train", report="page.html").images, len(IMAGES))
        self.assertIn("<svg", Path("page.html").read_text())

    def test_threads_forks_and_pickles_get_the_same_results(self) -> None:
        expected = list(self.model.stream(IMAGES, conf=0))
        with ThreadPoolExecutor(4) as pool:
            for one, other in zip(
                pool.map(lambda path: self.model.predict(path, conf=0), IMAGES), expected, strict=True
            ):
                self.assert_same(one, other)
        with pickle.loads(pickle.dumps(self.model)) as copy:
            self.assert_same(copy.predict(IMAGES[0], conf=0), expected[0])
        if (fork := os.fork()) == 0:
            try:
                self.assert_same(self.model.predict(IMAGES[1], conf=0), expected[1])
                self.model.close()
                os._exit(0)
            finally:
                os._exit(1)
        self.assert_same(self.model.predict(IMAGES[2], conf=0), expected[2])
        self.assertEqual(os.waitpid(fork, 0)[1], 0)

    def test_an_interrupted_call_does_not_answer_the_next(self) -> None:
        expected = self.model.predict(IMAGES[0], conf=0)
        with mock.patch("plumbline._process.Process.receive", side_effect=KeyboardInterrupt):
            self.assertRaises(KeyboardInterrupt, self.model.predict, Image.open(IMAGES[1]), conf=0)
        self.assert_same(self.model.predict(IMAGES[0], conf=0), expected)

    def test_a_model_never_changes_its_weights_unnoticed(self) -> None:
        shutil.copy(trained("detect").best, "weights.safetensors")
        with plumbline.load("weights.safetensors") as model:
            os.replace(shutil.copy(trained("obb").best, "other"), "weights.safetensors")
            self.assertIsNone(model.predict(IMAGES[0]).rotated_boxes)
        with self.assert_fails("checkpoint", "has changed"):
            model.predict(IMAGES[0])
