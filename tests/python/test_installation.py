"""The two wheels, and the PyTorch that the launcher finds."""

import importlib.metadata
import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import plumbline
from packaging.requirements import Requirement
from support import CHECKOUT, DATA, IMAGES, Case, command, quick, trained

TORCH = Path(str(getattr(importlib.util.find_spec("torch"), "origin", ""))).parent.resolve()
# Not on the path, as in an environment that is not activated.
PLUMB_TRAIN = Path(sys.prefix, "bin/plumb-train")


class Installation(Case):
    def run_with_torch(self, *words: object) -> subprocess.CompletedProcess[str]:
        """With the `torch` of the working folder's `packages` first on Python's path."""
        variables = {"PYTHONPATH": str(self.folder / "packages"), "HOME": str(self.folder), "PATH": ""}
        return subprocess.run(list(map(str, words)), env=variables, capture_output=True, text=True, check=False)

    def make_torch(self, version: str, cuda: str | None, libraries: list[str]) -> None:
        """A PyTorch that has only some of the real one's libraries."""
        torch = self.folder / "packages/torch"
        shutil.rmtree(torch, ignore_errors=True)
        (torch / "lib").mkdir(parents=True)
        (torch / "__init__.py").touch()
        (torch / "version.py").write_text(f"__version__ = {version!r}\ncuda: str | None = {cuda!r}\n")
        for name in libraries:
            # The real libtorch_cpu.so is of the CUDA build, and loads two small libraries from `nvidia`.
            for found in [*TORCH.glob(f"lib/{name}"), *TORCH.glob(f"../nvidia/cu13/lib/{name}")]:
                (torch / "lib" / name).symlink_to(found)

    def test_the_wheels_are_installed_without_rust(self) -> None:
        self.assertIsNone(shutil.which("cargo"))
        self.assertTrue(Path(plumbline.__file__).is_relative_to(sys.prefix))
        self.assertTrue(Path(plumbline.__file__).with_name("py.typed").exists())
        self.assertEqual(command("plumb", "--version"), f"plumb {plumbline.__version__}\n")
        self.assertEqual(
            command(sys.executable, "-m", "plumbline", "--version"), f"plumb-train {plumbline.__version__}\n"
        )
        self.assertIsNone(importlib.metadata.requires("plumbline-governance"))

    def test_the_tests_run_on_versions_that_the_wheel_asks_for(self) -> None:
        needs = [need for need in map(Requirement, importlib.metadata.requires("plumbline") or []) if not need.marker]
        self.assertIn("torch", [need.name for need in needs])
        for need in needs:
            self.assertIn(importlib.metadata.version(need.name), need.specifier)

    def test_the_first_example_of_the_readme_runs(self) -> None:
        example = re.findall(r"```python\n(.*?)```", (CHECKOUT / "README.md").read_text(), re.DOTALL)[0]
        shutil.copytree(DATA, "ships")
        shutil.copy(IMAGES[0], "harbour.jpg")
        # The tests have no network, so nothing can be downloaded.
        command(sys.executable, "-c", example.replace("pretrained=True, epochs=30, size=256", "epochs=1, size=64"))
        self.assertTrue(Path("ships.onnx").exists())

    def test_a_wrong_torch_gives_a_message(self) -> None:
        cpu_part = ["libtorch_cpu.so", "libc10.so"]
        load = f"import plumbline; plumbline.load({os.fspath(trained('detect'))!r})"
        for version, cuda, libraries, words in [
            ("2.10.0+cu130", "13.0", cpu_part, "is 2.10.0+cu130, and Plumbline needs 2.11.x"),
            ("2.110.0", None, cpu_part, "is 2.110.0"),
            ("2.11.0+cu128", "12.8", cpu_part, "is built for CUDA 12.8"),
            ("2.11.0", None, [], "has no lib/libtorch_cpu.so"),
        ]:
            self.make_torch(version, cuda, libraries)
            for ran in [self.run_with_torch(PLUMB_TRAIN, "doctor"), self.run_with_torch(sys.executable, "-c", load)]:
                self.assertEqual(ran.returncode, 1)
                self.assertRegex(ran.stderr, rf"error\[libtorch\]: .*{re.escape(words)}.*\n  help: pip install")

    def test_a_build_with_other_symbols_gives_a_message(self) -> None:
        self.make_torch("2.11.0a0+custom", None, ["libc10.so", "libgomp.so.1"])
        Path("packages/torch/lib/libtorch_cpu.so").symlink_to(TORCH / "lib/libgomp.so.1")
        self.assertRegex(self.run_with_torch(PLUMB_TRAIN, "doctor").stderr, r"^error\[libtorch\]: .* lacks functions")

    def test_a_torch_without_cuda_libraries_trains_alike(self) -> None:
        libraries = ["libtorch_cpu.so", "libc10.so", "libgomp.so.1", "libcudart.so.13", "libcupti.so.13"]
        self.make_torch("2.11.0+cpu", None, libraries)
        settings = quick(task="detect", optim={"lr": 0.02})
        ran = self.run_with_torch(
            sys.executable, "-c", f"import plumbline; print(plumbline.fit({str(DATA)!r}, **{settings!r}).state_sha256)"
        )
        self.assertEqual(ran.stdout.strip(), trained("detect").state_sha256, ran.stderr)
        refused = self.run_with_torch(PLUMB_TRAIN, "fit", "--data", DATA, "--device", "cuda:0")
        self.assertRegex(refused.stderr, r"error\[no-cuda\]: .*(CPU-only build|built without CUDA)")
