"""Images in memory, as the 8-bit RGB arrays that the trainer takes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from plumbline._findings import error

InMemory = Image.Image | NDArray[Any]

# The same limit as for a file.
MAX_PIXELS = 500_000_000
DEEP_HELP = "give 8-bit values from 0 to 255, or the path of a file, whose deeper values are scaled as in training"


def to_rgb(image: InMemory) -> NDArray[np.uint8]:
    """A (height, width, 3) view. As for a file, grey is repeated, alpha is dropped, and EXIF rotation is applied."""
    if isinstance(image, Image.Image):
        # Pillow would clip these to 255.
        if image.mode.startswith(("I", "F")):
            raise error("setting-value", f"the image's mode is {image.mode}, which has more than 8 bits", DEEP_HELP)
        image = np.asarray(ImageOps.exif_transpose(image).convert("RGB"))
    if image.dtype != np.uint8:
        raise error("setting-value", f"the array holds {image.dtype}, not uint8", DEEP_HELP)
    pixels = image[..., None] if image.ndim == 2 else image
    if pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4) or not 0 < pixels.shape[0] * pixels.shape[1] <= MAX_PIXELS:
        help = "give (height, width, 3) with 1 to 500 million pixels, and several images as a list"
        raise error("setting-value", f"the array's shape is {image.shape}", help)
    return np.broadcast_to(pixels[..., :3], (*pixels.shape[:2], 3))


def from_bytes(pixels: bytes, width: int, height: int) -> NDArray[np.uint8]:
    """A read-only view."""
    return np.frombuffer(pixels, np.uint8).reshape(height, width, 3)
