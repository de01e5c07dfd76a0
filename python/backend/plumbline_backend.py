"""What pip runs to build the wheel from source: `cargo xtask` builds the trainer, and maturin packs it."""

import shutil
import subprocess
import sys
from collections.abc import Mapping

import maturin

Settings = Mapping[str, object] | None


def get_requires_for_build_wheel(config_settings: Settings = None) -> list[str]:
    if not shutil.which("cargo"):
        sys.exit("error: building Plumbline needs Rust 1.95 or later on the path; a built wheel installs without it")
    return []


prepare_metadata_for_build_wheel = maturin.prepare_metadata_for_build_wheel


def build_wheel(wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None) -> str:
    if subprocess.run(["cargo", "xtask", "fill-package"], check=False).returncode:
        sys.exit("error: the trainer could not be built, as shown above")
    return str(maturin.build_wheel(wheel_directory, config_settings, metadata_directory))


def build_sdist(sdist_directory: str, config_settings: Settings = None) -> str:
    sys.exit("error: Plumbline has no source distribution: build a wheel, or install from the git repository")
