"""Several runs, scored on the same images."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from plumbline._command import flags, run
from plumbline._findings import Finding
from plumbline._process import StrPath, require_path


@dataclass(frozen=True)
class ComparedMetric:
    metric: str
    """Such as `map50_95`."""
    class_name: str | None
    """None for the mean over the classes."""
    values: list[float]
    """One for each run."""
    intervals: list[tuple[float, float]]
    """For each run after the first: the 95% interval of its value minus the first run's."""


@dataclass(frozen=True)
class Comparison:
    runs: list[str]
    split: str
    images: int
    """The images that no run was trained on. Only those are scored."""
    report: Path
    rows: list[ComparedMetric] = field(repr=False)
    settings: dict[str, list[str]] = field(repr=False)
    """The settings that differ, each with its value in every run."""
    findings: tuple[Finding, ...] = field(repr=False)


def compare(
    *runs: StrPath | Sequence[StrPath],
    data: StrPath | Sequence[StrPath] | None = None,
    split: str | None = None,
    device: str | None = None,
    out: StrPath = "comparison.html",
    progress: bool = True,
) -> Comparison:
    """Compares runs or checkpoints with the first and writes the page `out`, as `plumb-train compare` does."""
    named = flags({"data": data, "split": split, "device": device, "out": out})
    lists = (given if isinstance(given, Iterable) and not isinstance(given, str) else [given] for given in runs)
    paths = [require_path("compare", path) for paths in lists for path in paths]
    result, findings = run("compare", [*named, "--", *(os.fspath(path) for path in paths)], progress)
    rows = [
        ComparedMetric(row["metric"], row["class"], row["values"], [(low, high) for low, high in row["intervals"]])
        for row in result["rows"]
    ]
    report = Path(out).absolute()
    return Comparison(
        result["runs"], result["split"], result["images"], report, rows, dict(result["settings"]), findings
    )
