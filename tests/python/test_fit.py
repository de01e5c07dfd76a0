"""Callbacks, progress, interrupts and findings of `fit`."""

import contextlib
import io
import json
import os
import pickle
import shutil
import signal
import sys
import threading
import warnings
from pathlib import Path
from subprocess import PIPE, Popen
from unittest import mock

import plumbline
from support import CHECKOUT, DATA, IMAGES, Case, command, quick, trained

SAME_AS_TRAINED: dict[str, str | float] = {"task": "detect", "optim.lr": 0.02}


class Fit(Case):
    def test_the_callback_gets_each_epoch_on_the_callers_thread(self) -> None:
        seen = []
        run = plumbline.fit(DATA, on_epoch=lambda epoch: seen.append((epoch, threading.get_ident())), **quick())
        self.assertEqual(run.folder, self.folder / "runs/data")
        lines = map(json.loads, (run.folder / "metrics.jsonl").read_text().splitlines())
        expected = [(line["epoch"], line["loss"], line["metrics"], threading.get_ident()) for line in lines]
        self.assertEqual([(epoch.epoch, epoch.loss, epoch.metrics, thread) for epoch, thread in seen], expected)
        self.assertEqual(len(seen), 2)

    def test_a_callback_that_raises_saves_the_run(self) -> None:
        with self.assertRaises(ZeroDivisionError):
            plumbline.fit(DATA, out="run", on_epoch=lambda _: 1 / 0, settings=SAME_AS_TRAINED, **quick())
        self.assert_resumes_to_the_unbroken_run()

    def test_ctrl_c_saves_the_run(self) -> None:
        script = f"""
import plumbline, time
def wait(epoch):
    print(flush=True)
    time.sleep(600)
plumbline.fit({str(DATA)!r}, out="run", on_epoch=wait, **{quick(progress=True) | SAME_AS_TRAINED!r})
"""
        # A shell's background job starts with SIGINT ignored.
        script = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler){script}"
        with Popen([sys.executable, "-c", script], start_new_session=True, stdout=PIPE, stderr=PIPE) as python:
            assert python.stdout is not None
            python.stdout.readline()
            os.killpg(python.pid, signal.SIGINT)
            self.assertRegex(python.communicate(timeout=300)[1], rb"(?s)error\[interrupted\].*KeyboardInterrupt\n$")
        self.assert_resumes_to_the_unbroken_run()

    def assert_resumes_to_the_unbroken_run(self) -> None:
        self.assertFalse(Path("run/summary.json").exists())
        epochs: list[int] = []
        resumed = plumbline.fit(resume="run", progress=False, on_epoch=lambda epoch: epochs.append(epoch.epoch))
        self.assertEqual((epochs, resumed.state_sha256), ([2], trained("detect").state_sha256))

    def test_a_run_is_extended_and_compared(self) -> None:
        first = trained("detect")
        longer = plumbline.fit(resume=shutil.copytree(first, "longer"), epochs=3, progress=False)
        self.assertEqual(len((longer.folder / "metrics.jsonl").read_text().splitlines()), 3)
        comparison = plumbline.compare([first, longer], out="page.html", progress=False)
        printed = json.loads(command("plumb-train", "compare", first.folder, longer.folder, "--json"))
        self.assertEqual(comparison.settings["trainer.epochs"], ["2", "3"])
        self.assertEqual([row.values for row in comparison.rows], [row["values"] for row in printed["rows"]])
        self.assertEqual(comparison.report.read_bytes(), Path("comparison.html").read_bytes())

    def test_several_ranks(self) -> None:
        run = plumbline.fit(DATA, **quick(epochs=1, device=["cpu", "cpu"]))
        self.assertEqual(run.summary["world_size"], 2)

    def test_a_notebook_gets_a_bar_and_a_log_gets_lines(self) -> None:
        with contextlib.redirect_stderr(io.StringIO()) as log:
            plumbline.fit(DATA, **quick(epochs=1, progress=True))
        with contextlib.redirect_stdout(io.StringIO()) as cell, mock.patch.dict(sys.modules, ipykernel=mock.Mock()):
            plumbline.fit(DATA, **quick(epochs=1, progress=True))
        for shown in [log, cell]:
            self.assertRegex(shown.getvalue(), r"epoch +1 .* mAP50 ")
        self.assertNotIn("\r", log.getvalue())
        self.assertIn("\r████████████ 100% epoch", cell.getvalue())

    def test_a_name_for_pretrained_is_the_backbone(self) -> None:
        with self.assertRaisesRegex(plumbline.PlumblineError, "`resnet18` is neither a folder nor"):
            plumbline.fit(DATA, pretrained="resnet18", progress=False)

    def test_errors_have_codes(self) -> None:
        with self.assert_fails("setting-unknown", "did you mean `optim.lr`?"):
            plumbline.fit(DATA, lr=0.1)
        with self.assert_fails("setting-unknown", "epochs"):
            plumbline.fit(DATA, epohcs=3)
        with self.assert_fails("setting-value", "224 or 256"):
            plumbline.fit(DATA, size=250)
        with self.assert_fails("setting-value", "--resume"):
            plumbline.fit(resume="a", out="b")
        with self.assertRaises(plumbline.PlumblineError) as raised:
            plumbline.fit(DATA, out=trained("detect"), **quick())
        self.assertEqual(pickle.loads(pickle.dumps(raised.exception)).code, "run-exists")

    def test_warnings_have_codes_and_point_at_the_caller(self) -> None:
        shutil.copytree(DATA, "damaged")
        Path("damaged/train", IMAGES[0].name).unlink()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            run = plumbline.fit("damaged", **quick(epochs=1))
        ours = [
            (warning.message.code, warning.filename)
            for warning in caught
            if isinstance(warning.message, plumbline.PlumblineWarning)
        ]
        self.assertIn(("image-missing", __file__), ours)
        self.assertEqual(
            [code for code, _ in ours], [found.code for found in run.findings if found.severity == "warning"]
        )

    def test_the_mlflow_example(self) -> None:
        store = self.folder / "tracked"
        variables = {"MLFLOW_TRACKING_URI": store.as_uri(), "MLFLOW_ALLOW_FILE_STORE": "true"}
        script = f"""
import json, runpy, mlflow
runpy.run_path({str(CHECKOUT / "python/examples/track_with_mlflow.py")!r})["train"]({str(DATA)!r}, 2, 64)
client, run = mlflow.MlflowClient(), mlflow.last_active_run().info.run_id
losses = {{point.step: point.value for point in client.get_metric_history(run, "loss/total")}}
print(json.dumps([losses, [file.path for file in client.list_artifacts(run)]]))
"""
        with mock.patch.dict(os.environ, variables, MLFLOW_DISABLE_TELEMETRY="true", DO_NOT_TRACK="true"):
            logged = json.loads(command(sys.executable, "-c", script).splitlines()[-1])
        lines = map(json.loads, Path("runs/data/metrics.jsonl").read_text().splitlines())
        self.assertEqual(logged, [{str(line["epoch"]): line["loss"]["total"] for line in lines}, ["best.safetensors"]])

    def test_the_callers_torch_is_left_alone_and_its_threads_run(self) -> None:
        torch_folder = (
            Path(command(sys.executable, "-c", "import site; print(site.getsitepackages()[0])").strip()) / "torch"
        )
        if not list(torch_folder.glob(f"_C.{sys.implementation.cache_tag}-*.so")):
            self.skipTest("this libtorch has no PyTorch for this Python")
        script = f"""
import plumbline, threading, time, torch
def state():
    cudnn = torch.backends.cudnn
    switches = torch.are_deterministic_algorithms_enabled(), cudnn.deterministic, cudnn.benchmark, cudnn.allow_tf32
    return torch.get_num_threads(), torch.is_grad_enabled(), switches, bytes(torch.get_rng_state().tolist())
torch.set_num_threads(3)
torch.set_default_dtype(torch.float64)
torch.backends.cudnn.benchmark = True
before, seen, runs = state(), [], []
def work():
    with torch.inference_mode():
        runs.append(plumbline.fit({str(DATA)!r}, **{quick() | SAME_AS_TRAINED!r}))
        plumbline.load(runs[0].best).predict({str(IMAGES[0])!r})
worker = threading.Thread(target=work)
worker.start()
while worker.is_alive():
    seen.append((state(), len(runs)))
    time.sleep(0.01)
assert {{during for during, _ in seen}} | {{state()}} == {{before}}
assert sum(finished == 0 for _, finished in seen) > 10
print(runs[0].state_sha256)
"""
        self.assertEqual(command(sys.executable, "-c", script).strip(), trained("detect").state_sha256)
