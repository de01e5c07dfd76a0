"""Prints timm_features.json: what timm's backbones compute with made-up weights, for tests.rs to compare with.

pip install timm && python3 timm_features.py > timm_features.json
"""

import json

import numpy as np
import timm
import timm.data
import torch

ARCHITECTURES = [
    "mobilenetv4_conv_small",
    "mobilenetv4_conv_medium",
    "resnet18",
    "resnet34",
    "resnet50",
    *(f"efficientnet_b{size}" for size in range(4)),
]
SIDE = 96
SAMPLES = 24


def noise(name: str, count: int) -> torch.Tensor:
    """Values in [-1, 1) that depend only on the name and the index."""
    x = np.arange(count, dtype=np.uint32) + np.uint32(sum(name.encode()) * len(name))
    for factor in (0x7FEB352D, 0x846CA68B):
        x = (x ^ (x >> 15)) * np.uint32(factor)
    return torch.from_numpy((x >> 8).astype(np.float32) / 2**23 - 1)


def made_up(name: str, shape: torch.Size) -> torch.Tensor:
    """Of sizes that keep the features from vanishing or exploding."""
    values = noise(name, shape.numel()).reshape(shape)
    if len(shape) == 4:
        return values * (4 / shape[1:].numel()) ** 0.5
    return 1 + values / 4 if name.endswith(("weight", "running_var")) else values / 4


def measure(architecture: str) -> dict[str, object]:
    model = timm.create_model(architecture, features_only=True, out_indices=(2, 3, 4)).eval()
    tensors = {name: tensor for name, tensor in model.state_dict().items() if tensor.dim() > 0}
    model.load_state_dict({name: made_up(name, tensor.shape) for name, tensor in tensors.items()}, strict=False)
    pixels = ((noise("image", SIDE * SIDE * 3) + 1) * 128).floor().reshape(1, SIDE, SIDE, 3) / 255
    mean, deviation = torch.tensor(timm.data.IMAGENET_DEFAULT_MEAN), torch.tensor(timm.data.IMAGENET_DEFAULT_STD)
    with torch.no_grad():
        maps = model(((pixels - mean) / deviation).permute(0, 3, 1, 2))
    levels = [features.permute(0, 2, 3, 1).flatten() for features in maps]
    # An odd step visits different channels and cells.
    samples = [level[:: (len(level) // SAMPLES - 1) | 1][:SAMPLES] for level in levels]
    return {
        "tensors": len(tensors),
        "samples": [[float(f"{value:.7g}") for value in level.tolist()] for level in samples],
        "norms": [float(f"{level.double().norm():.7g}") for level in levels],
    }


if __name__ == "__main__":
    rows = [f" {json.dumps(name)}: {json.dumps(measure(name))}" for name in ARCHITECTURES]
    print("{\n" + ",\n".join(rows) + "\n}")
