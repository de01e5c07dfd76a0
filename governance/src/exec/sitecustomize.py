"""Makes Python import the project from the checkout that plumb is measuring.

An editable install (`pip install -e .`) always points at the same checkout. In any other one, Python would measure the
wrong code and give no sign of it. plumb puts this file on PYTHONPATH, and Python runs it at start-up.
"""

from __future__ import annotations

import functools
import glob
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Sequence
from types import ModuleType

HERE = os.path.realpath(os.environ.get("PLUMB_CHECKOUT", ""))
# The path of plumb.toml in a checkout, by which another clone is recognised.
POLICY = os.environ.get("PLUMB_POLICY", "plumb.toml")
# The other working trees of the same repository.
SIBLINGS = {os.path.realpath(path) for path in os.environ.get("PLUMB_SIBLINGS", "").split(os.pathsep) if path}


def is_installed(path: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(path.split(os.sep))


def locate(path: str) -> tuple[str, str] | None:
    """If `path` is in another checkout: that checkout, and the same path in ours."""
    folder = path = os.path.realpath(path)
    while folder != HERE and folder != os.path.dirname(folder) and not is_installed(path):
        if folder in SIBLINGS or os.path.exists(os.path.join(folder, POLICY)):
            is_fixture = folder.startswith(HERE + os.sep) and folder not in SIBLINGS
            return None if is_fixture else (folder, os.path.join(HERE, os.path.relpath(path, folder)))
        folder = os.path.dirname(folder)
    return None


@functools.lru_cache
def copies(site: str) -> dict[str, str]:
    """The packages that a plain `pip install .` copied into `site` from another working tree, each with that tree."""
    found = {}
    for record in glob.glob(os.path.join(glob.escape(site), "*.dist-info", "direct_url.json")):
        import json
        import urllib.parse

        with open(record, encoding="utf-8") as file:
            origin = json.load(file)
        source = os.path.realpath(urllib.parse.unquote(urllib.parse.urlparse(origin["url"]).path))
        if source in SIBLINGS and not origin.get("dir_info", {}).get("editable"):
            with open(os.path.join(os.path.dirname(record), "RECORD"), encoding="utf-8") as file:
                found.update({line.split("/")[0].split(".")[0]: source for line in file})
    return found


def container(origin: str) -> str:
    """The folder that holds a module or package."""
    return os.path.dirname(os.path.dirname(origin) if origin.endswith("__init__.py") else origin)


class Redirect:
    """Asks the other finders, and corrects an answer that lies in another checkout."""

    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        # A finder before this one has had its turn, and may itself be asking.
        later = sys.meta_path[sys.meta_path.index(cls) + 1 :]
        answers = (finder.find_spec(name, path, target) for finder in later if hasattr(finder, "find_spec"))
        spec = next((answer for answer in answers if answer is not None), None)
        if spec is None or not spec.has_location or spec.origin is None:
            return spec
        if SIBLINGS and path is None and is_installed(spec.origin):
            source = copies(container(spec.origin)).get(name)
            if source is not None:
                raise RuntimeError(f"plumb: {name} was installed from {source}, and is not the code in {HERE}")
        found = locate(spec.origin)
        if found is None:
            return spec
        checkout, ours = found
        if os.path.exists(ours):
            return importlib.util.spec_from_file_location(name, ours)
        if checkout in SIBLINGS and os.path.isdir(container(ours)):
            raise ModuleNotFoundError(f"plumb: {name} is in {checkout}, but not in {HERE}", name=name)
        return spec


def install() -> None:
    for entry in list(sys.path):
        found = locate(entry) if entry else None
        if found is not None and os.path.isdir(found[1]):
            sys.path.insert(sys.path.index(entry), found[1])
    sys.meta_path.insert(0, Redirect)


def run_hidden_sitecustomize() -> None:
    """This file hides the one that the installation may have."""
    later = [entry for entry in sys.path if not os.path.basename(entry).startswith("plumb-python-")]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", later)
    if spec is not None and spec.loader is not None:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


run_hidden_sitecustomize()
if "PLUMB_CHECKOUT" in os.environ:
    install()
