"""A trained model: predicting, validating and exporting."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, overload

import numpy as np
from PIL import Image

from plumbline._detections import Detections
from plumbline._findings import Finding, PlumblineError, error
from plumbline._images import InMemory, from_bytes, to_rgb
from plumbline._process import Message, StrPath, decode_path, encode_path, require_path
from plumbline._server import Server

if TYPE_CHECKING:
    from typing_extensions import Unpack

Size = int | tuple[int, int] | str
Classes = str | int | Sequence[str | int]
Threshold = float | Literal["best"]
Several = Iterable[StrPath | InMemory]
Source = StrPath | InMemory | Several

_video_ids = itertools.count()


class Options(TypedDict, total=False):
    """How a model runs. Those given to `load` hold for each call that does not give its own."""

    device: str | None
    """`auto`, `cpu` or `cuda:N`."""
    size: Size | None
    """The network's input: a side, or (width, height). The default is the training size."""
    classes: Classes | None
    """Keep only these classes, by name or index."""
    nms: bool | None
    """Use the one-to-many branch and NMS, instead of the NMS-free branch."""
    max_detections: int | None
    tile: int | None
    """Cut each image into squares of this side, and join their detections."""
    overlap: int | None
    """The pixels that neighbouring tiles share."""
    batch: int | None
    """The tiles, or the images of a validation, in one pass."""


@dataclass(frozen=True)
class Validation:
    """A model's scores on one split of a data set."""

    split: str
    images: int
    metrics: dict[str, float]
    """`map50`, `map50_95` and the other scores, named as in `metrics.jsonl`."""
    details: dict[str, Any] = field(repr=False)
    """All that `plumb-train val --json` prints, with the scores of each class."""
    findings: tuple[Finding, ...] = field(repr=False)


def load(weights: StrPath, **options: Unpack[Options]) -> Model:
    """Loads a checkpoint, or the best one in a run's folder."""
    return Model(weights, **options)


class Model:
    """A trained detector, in a process of its own. Its memory is freed by `close`, or when it is no longer used."""

    task: Literal["detect", "obb", "segment", "pose"]
    classes: list[str]
    keypoint_names: list[str]
    """Empty unless the task is `pose`."""
    size: int
    """The side of the input that it was trained on."""
    best_threshold: float | None
    """The `conf` with the best F1 on the run's validation images, without NMS. None if the run had no such images."""

    def __init__(self, weights: StrPath, **options: Unpack[Options]) -> None:
        self._options = options
        self._server = Server(Path(weights).absolute())
        try:
            about = self._server.describe(self._with_defaults({}))
        except BaseException:
            self.close()
            raise
        self.task, self.classes, self.size = about["task"], about["classes"], about["size"]
        self.keypoint_names, self.best_threshold = about["keypoint_names"], about["best_threshold"]

    def __repr__(self) -> str:
        return f"<Model {self._server.weights}: {self.task}, {len(self.classes)} classes, {self.size} pixels>"

    def __enter__(self) -> Model:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Frees the model's memory, also on a GPU. A later call loads it again."""
        self._server.close()

    # An array and a string are iterables too, so the order of these matters.
    @overload
    def predict(self, source: InMemory, *, conf: Threshold = ..., **options: Unpack[Options]) -> Detections: ...  # type: ignore[overload-overlap]
    @overload
    def predict(self, source: StrPath, *, conf: Threshold = ..., **options: Unpack[Options]) -> Any: ...  # noqa: ANN401
    @overload
    def predict(
        self, source: Several, *, conf: Threshold = ..., **options: Unpack[Options]
    ) -> Iterator[Detections]: ...
    def predict(
        self, source: Source, *, conf: Threshold = 0.25, **options: Unpack[Options]
    ) -> Detections | Iterator[Detections]:
        """The detections that score at least `conf`, which may be `"best"` for the model's `best_threshold`.

        One image (a file, a PIL image, or a uint8 RGB array) gives one `Detections`. A folder, a video or a list gives
        what `stream` gives. A type checker cannot tell which of them a path is, so use `stream` for typed loops.
        """
        request = self._request(conf, options)
        if isinstance(source, Image.Image | np.ndarray):
            return self._predict_pixels(source, request)
        # Bytes and tensors can be iterated over, and would pass for a list.
        if not isinstance(source, Iterable | os.PathLike) or isinstance(source, bytes) or hasattr(source, "__dlpack__"):
            raise TypeError(f"cannot predict on a {type(source).__name__}: give a path, a PIL image or a NumPy array")
        if not isinstance(source, str | os.PathLike):
            return self._predict_all(iter(source), request)
        images, videos = self._list(source)
        if images and not os.path.isdir(source):
            return self._predict_file(images[0], request)
        return self._predict_all(iter(images + videos), request)

    def stream(self, source: Source, *, conf: Threshold = 0.25, **options: Unpack[Options]) -> Iterator[Detections]:
        """A `Detections` for each image and each frame of a video. Each is read and computed when it is asked for.

        If some files cannot be read, the others are still done, and one `PlumblineError` at the end names them all.
        """
        found = self.predict(source, conf=conf, **options)
        return iter([found]) if isinstance(found, Detections) else found

    def val(
        self,
        data: StrPath | Sequence[StrPath],
        *,
        split: str | None = None,
        include_trained: bool = False,
        report: StrPath | None = None,
        **options: Unpack[Options],
    ) -> Validation:
        """Scores the model on `split`, or else on `val`, `test` or all images. `report` names an HTML page to write.

        Images that the model was trained on are left out, unless `include_trained` is set or the split is `train`.
        """
        arguments = {
            "data": [encode_path(path) for path in ([data] if isinstance(data, str | os.PathLike) else data)],
            "split": split,
            "include_trained": include_trained,
            "report": None if report is None else encode_path(require_path("report", report)),
            "options": self._with_defaults(options),
        }
        findings: list[Finding] = []
        details, _ = self._server.call("validate", arguments, findings=findings)
        return Validation(details["split"], details["images"], details["metrics"], details, tuple(findings))

    def export(
        self,
        out: StrPath,
        *,
        size: Size | None = None,
        classes: Classes | None = None,
        nms: bool | None = None,
        max_detections: int | None = None,
        fp16: bool = False,
    ) -> Path:
        """Writes an ONNX model, and returns its path. An option that is None is as it was given to `load`."""
        own = {"size": size, "classes": classes, "nms": nms, "max_detections": max_detections}
        options = {name: self._options.get(name) if value is None else value for name, value in own.items()}
        self._server.call("export", {"out": encode_path(out), "options": _encoded(options) | {"fp16": fp16}})
        return Path(out)

    def _with_defaults(self, options: Options) -> Message:
        merged = {**self._options, **options}
        if unknown := sorted(merged.keys() - Options.__optional_keys__):
            help = f"the options are {', '.join(Options.__annotations__)}; `predict` and `stream` also take conf"
            raise error("setting-unknown", f"there is no option `{unknown[0]}`", help)
        return _encoded(merged)

    def _request(self, conf: Threshold, options: Options) -> Message:
        return {"conf": str(conf), "options": self._with_defaults(options)}

    def _list(self, source: StrPath) -> tuple[list[Path], list[Path]]:
        """The images and the videos that the command line would take for this path."""
        files, _ = self._server.call("list", {"sources": [encode_path(source)]})
        return [decode_path(path) for path in files["images"]], [decode_path(path) for path in files["videos"]]

    def _predict_all(self, sources: Iterator[StrPath | InMemory], request: Message) -> Iterator[Detections]:
        unreadable: list[Finding] = []
        for source in sources:
            if isinstance(source, Image.Image | np.ndarray):
                yield self._predict_pixels(source, request)
            else:
                yield from self._predict_path(source, request, unreadable)
        if unreadable:
            raise PlumblineError(unreadable)

    def _predict_path(self, source: StrPath, request: Message, unreadable: list[Finding]) -> Iterator[Detections]:
        images, videos = self._list(source)
        for path, is_video in [(path, False) for path in images] + [(path, True) for path in videos]:
            try:
                yield from self._predict_video(path, request) if is_video else [self._predict_file(path, request)]
            except PlumblineError as failure:
                # An error that names no file, such as a wrong option, would only come again.
                if any(finding.file is None for finding in failure.findings):
                    raise
                unreadable += failure.findings

    def _predict_pixels(self, image: InMemory, request: Message) -> Detections:
        height, width, _ = (rgb := to_rgb(image)).shape
        pixels = rgb.tobytes()
        result, _ = self._server.call("predict", request | {"source": {"pixels": [width, height]}}, pixels)
        return self._detections(result, pixels, None)

    def _predict_file(self, path: Path, request: Message) -> Detections:
        return self._detections(*self._server.call("predict", request | {"source": {"file": encode_path(path)}}), path)

    def _predict_video(self, path: Path, request: Message) -> Iterator[Detections]:
        id = next(_video_ids)
        try:
            for frame in itertools.count():
                source = {"video": {"path": encode_path(path), "id": id, "is_open": frame > 0}}
                result, pixels = self._server.call("predict", request | {"source": source})
                if result is None:
                    return
                yield self._detections(result, pixels, path)
        finally:
            self._server.close_video(id)

    def _detections(self, result: Message, pixels: bytes, path: Path | None) -> Detections:
        image = from_bytes(pixels, *result["size"])
        return Detections(self, result["detections"], image, path, result["frame"], result["time"])


def _encoded(options: Mapping[str, Any]) -> Message:
    """The options that are set, with a size as text and classes as a list."""
    encoded = {name: value for name, value in options.items() if value is not None}
    if "size" in encoded:
        encoded["size"] = "x".join(map(str, np.atleast_1d(encoded["size"])))
    if "classes" in encoded:
        classes = encoded["classes"]
        encoded["classes"] = [classes] if np.isscalar(classes) else list(classes)
        if not encoded["classes"]:
            raise error("setting-value", "`classes` is empty", "name a class, or leave it out to keep all")
    if "device" in encoded:
        encoded["device"] = str(encoded["device"])
    return encoded
