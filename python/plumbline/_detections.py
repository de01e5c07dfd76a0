"""What a model has found in one image."""

from __future__ import annotations

import io
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from plumbline._images import from_bytes
from plumbline._process import Message

if TYPE_CHECKING:
    import supervision

    from plumbline._model import Model

# A larger picture would only make the notebook's file larger.
NOTEBOOK_SIDE = 1600


class Detections:
    """N detections, best first. Positions are in the image's own pixels, from its top left corner."""

    image: NDArray[np.uint8]
    """(height, width, 3) RGB."""
    path: Path | None
    """The image or video file, if the image came from one."""
    frame: int | None
    """In a video: the frame's number, counted from 0."""
    time: float | None
    """In a video: the frame's time in seconds."""
    boxes: NDArray[np.float64]
    """(N, 4): left, top, right, bottom. For an oriented box, the upright box around it."""
    scores: NDArray[np.float64]
    """(N,), from 0 to 1."""
    classes: NDArray[np.int64]
    """(N,): indices into the model's `classes`."""
    names: list[str]
    """The class name of each detection."""
    corners: NDArray[np.float64]
    """(N, 4, 2): x and y of each box's corners, clockwise."""

    def __init__(
        self,
        model: Model,
        found: Sequence[Message],
        image: NDArray[np.uint8],
        path: Path | None,
        frame: int | None,
        time: float | None,
    ) -> None:
        self._model, self._found = model, found
        self.image, self.path, self.frame, self.time = image, path, frame, time
        self.boxes, self.corners = self._column("box", 4), self._column("corners", 4, 2)
        self.scores, self.classes = self._column("score"), self._column("class").astype(np.int64)
        self.names = [model.classes[index] for index in self.classes]

    def _column(self, name: str, *shape: int) -> NDArray[np.float64]:
        return np.array([found[name] for found in self._found], np.float64).reshape(len(self), *shape)

    @cached_property
    def rotated_boxes(self) -> NDArray[np.float64] | None:
        """For the task `obb`, (N, 5): the centre's x and y, width, height, and the clockwise angle in radians."""
        return self._column("rotated_box", 5) if self._model.task == "obb" else None

    @cached_property
    def masks(self) -> NDArray[np.bool_] | None:
        """For the task `segment`, (N, height, width). It is made on first use, and takes a byte a pixel."""
        if self._model.task != "segment":
            return None
        height, width, _ = self.image.shape
        masks = np.empty((len(self), height, width), np.bool_)
        for mask, found in zip(masks, self._found, strict=True):
            # The bounds of runs that go down the columns, and are outside and inside by turns.
            lengths = np.diff([0, *found["mask"]["bounds"], height * width])
            mask[:] = np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(width, height).T
        return masks

    @cached_property
    def keypoints(self) -> NDArray[np.float64] | None:
        """For the task `pose`, (N, K, 3): x, y, and the probability that the point is visible."""
        if self._model.task != "pose":
            return None
        points = [[[*point["at"], point["visibility"]] for point in found["keypoints"]] for found in self._found]
        return np.array(points, np.float64).reshape(len(self), len(self._model.keypoint_names), 3)

    def __len__(self) -> int:
        return len(self._found)

    def __getitem__(self, which: int | slice | Sequence[int] | NDArray[Any]) -> Detections:
        """Some of the detections, chosen as in NumPy: `found[found.scores > 0.5]`."""
        chosen = [self._found[index] for index in np.atleast_1d(np.arange(len(self))[which])]
        return Detections(self._model, chosen, self.image, self.path, self.frame, self.time)

    def __repr__(self) -> str:
        height, width, _ = self.image.shape
        counts = {name: self.names.count(name) for name in dict.fromkeys(self.names)}
        return f"<Detections in {width} × {height} pixels: {counts}>"

    def draw(self) -> Image.Image:
        """The image with the detections drawn on it, as `plumb-train predict --pictures` draws them."""
        height, width, _ = self.image.shape
        arguments = {"size": [width, height], "detections": self._found}
        _, pixels = self._model._server.call("draw", arguments, self.image.tobytes())
        return Image.fromarray(from_bytes(pixels, width, height))

    def _repr_png_(self) -> bytes:
        """What a notebook shows."""
        picture, file = self.draw(), io.BytesIO()
        picture.thumbnail((NOTEBOOK_SIDE, NOTEBOOK_SIDE))
        picture.save(file, "PNG")
        return file.getvalue()

    def to_supervision(self) -> supervision.Detections:
        """For the trackers, counters and annotators of the package `supervision`, which must be installed."""
        import supervision
        from supervision.config import CLASS_NAME_DATA_FIELD, ORIENTED_BOX_COORDINATES

        data: dict[str, Any] = {CLASS_NAME_DATA_FIELD: np.array(self.names, np.str_)}
        if self._model.task == "obb":
            data[ORIENTED_BOX_COORDINATES] = self.corners.astype(np.float32)
        boxes, scores = self.boxes.astype(np.float32), self.scores.astype(np.float32)
        return supervision.Detections(boxes, self.masks, scores, self.classes.copy(), data=data)
