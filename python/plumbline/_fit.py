"""Training."""

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from plumbline._command import Setting, flags, run
from plumbline._findings import Finding
from plumbline._process import Message, StrPath, decode_path, require_path


@dataclass(frozen=True)
class Epoch:
    """An epoch that has been trained and validated: a line of `metrics.jsonl`."""

    epoch: int
    """Counted from 1."""
    loss: dict[str, float]
    """The mean of each term, and `total`."""
    metrics: dict[str, float]
    """`map50`, `map50_95` and the other scores."""
    lr: float
    step_ms: float
    images_per_s: float
    data_wait: float
    """The share of the training time that was spent waiting for data."""

    def scalars(self) -> dict[str, float]:
        """Every figure under a flat name, such as `loss/total`, which is the form that MLflow and W&B take."""
        losses = {f"loss/{name}": value for name, value in self.loss.items()}
        metrics = {f"metrics/{name}": value for name, value in self.metrics.items()}
        speed = {"step_ms": self.step_ms, "images_per_s": self.images_per_s, "data_wait": self.data_wait}
        return losses | metrics | speed | {"lr": self.lr}


@dataclass(frozen=True)
class Run:
    """A finished run. As a path it is the run's folder, so `load(run)` loads its best weights."""

    folder: Path
    metrics: dict[str, float]
    """The scores of the last epoch."""
    best_metrics: dict[str, float]
    best_epoch: int
    state_sha256: str
    """Runs with equal digests have equal weights, statistics and optimizer states."""
    summary: dict[str, Any] = field(repr=False)
    """All of `summary.json`."""
    findings: tuple[Finding, ...] = field(repr=False)
    """The notes and warnings of this call."""

    @property
    def best(self) -> Path:
        return self.folder / "best.safetensors"

    @property
    def last(self) -> Path:
        return self.folder / "last.safetensors"

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    def __fspath__(self) -> str:
        return os.fspath(self.folder)


def fit(
    data: StrPath | Sequence[StrPath] | None = None,
    *,
    out: StrPath | None = None,
    resume: StrPath | None = None,
    overwrite: bool = False,
    pretrained: bool | StrPath = False,
    on_epoch: Callable[[Epoch], object] | None = None,
    progress: bool = True,
    settings: Mapping[str, Setting] | None = None,
    **keywords: Setting,
) -> Run:
    """Trains a detector, as `plumb-train fit` does.

    Any other keyword is a flag of that command, such as `epochs=30`, or a section, such as `optim={"lr": 0.02}`.
    `settings` takes dotted keys, such as `{"data.mosaic": 0}`. A value of None keeps the default.
    `pretrained` is True for the recommended backbone, or a model's name on the hub, or its folder.

    `on_epoch` is called on this thread after each validation, and training waits for it. If it raises, or on Ctrl-C,
    the run is saved and the exception goes on to the caller; `fit(resume=out)` then continues the run.
    With more `epochs`, it extends a finished run.
    """
    if on_epoch is not None and not callable(on_epoch):
        raise TypeError(f"`on_epoch` takes a function, and not {on_epoch!r:.80}")
    if keywords.get("weights") is not None:
        require_path("weights", keywords["weights"])
    arguments = [*flags({"data": data, "out": out, "resume": resume}), *flags(settings or {}), *flags(keywords)]
    if isinstance(pretrained, str | os.PathLike):
        arguments += flags({"model.backbone": pretrained})
    elif pretrained:
        arguments.append("--pretrained")
    if overwrite:
        arguments.append("--overwrite")

    def call_back(line: Message) -> None:
        if on_epoch is not None:
            on_epoch(Epoch(**{field.name: line[field.name] for field in dataclasses.fields(Epoch)}))

    working_folder = Path.cwd()
    result, findings = run("fit", arguments, progress, call_back)
    summary = result["summary"]
    figures = {name: summary[name] for name in ["metrics", "best_metrics", "best_epoch", "state_sha256"]}
    return Run(working_folder / decode_path(result["folder"]), summary=summary, findings=findings, **figures)
