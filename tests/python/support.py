"""A folder with a tiny data set, and runs that the tests share. `.ci/wheels` sets up the environment."""

import atexit
import functools
import json
import os
import shutil
import subprocess
import tempfile
import unittest
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import plumbline
from test_interop import write_data

CHECKOUT = Path(__file__).parents[2]
FOLDER = Path(tempfile.mkdtemp())
atexit.register(shutil.rmtree, FOLDER)
DATA = FOLDER / "data"
IMAGES = write_data(DATA)
# The runs are too short to be confident, so the tests look at the best few detections, whatever their scores.
FEW = 40


def quick(**changes: Any) -> dict[str, Any]:  # noqa: ANN401
    return {"size": 64, "batch": 4, "epochs": 2, "progress": False, "trainer": {"threads": 1}} | changes


@functools.cache
def trained(task: str) -> plumbline.Run:
    return plumbline.fit(DATA, out=FOLDER / task, **quick(task=task, optim={"lr": 0.02}))


def command(*words: object) -> str:
    ran = subprocess.run(list(map(str, words)), capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


def read_json(path: Path) -> Any:  # noqa: ANN401
    return json.loads(path.read_text())


class Case(unittest.TestCase):
    """Runs in an empty working folder."""

    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(self.folder)
        self.enterContext(warnings.catch_warnings())
        warnings.simplefilter("ignore", plumbline.PlumblineWarning)

    @contextmanager
    def assert_fails(self, code: str, words: str = "") -> Iterator[None]:
        with self.assertRaises(plumbline.PlumblineError) as raised:
            yield
        self.assertEqual(raised.exception.code, code, raised.exception)
        self.assertIn(words, str(raised.exception))
