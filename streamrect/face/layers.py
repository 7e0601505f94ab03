"""What our small networks are made of. It runs in NumPy, and in PyTorch for training.

A grid of cells is (batch, rows, columns, channels).
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamrect.arrays import Floats
from streamrect.errors import UsageError
from streamrect.storage import SHIPPED, load_arrays, save_arrays

Shapes = Mapping[str, tuple[int, int]]
"""Each layer's inputs and outputs."""


def dense(weights: Mapping[str, Any], name: str, values: Any) -> Any:
    """Applied to each cell."""
    flat = values.reshape(-1, values.shape[-1]) @ weights[name] + weights[f"{name}_bias"]
    return flat.reshape(*values.shape[:-1], -1)


def convolve(weights: Mapping[str, Floats], name: str, cells: Floats) -> Floats:
    """Applied to each cell's 3×3 neighbourhood, with zeros past the edge. NumPy only."""
    batch, rows, columns, channels = cells.shape
    padded = np.zeros((batch, rows + 2, columns + 2, channels), cells.dtype)
    padded[:, 1:-1, 1:-1] = cells
    windows = sliding_window_view(padded, (3, 3), (1, 2)).transpose(0, 1, 2, 4, 5, 3)
    convolved: Floats = dense(weights, name, windows.reshape(batch, rows, columns, -1))
    return convolved


def relu(values: Any) -> Any:
    return np.maximum(values, 0) if isinstance(values, np.ndarray) else values.relu()


def halved(cells: Any) -> Any:
    """Each 2×2 block becomes one cell with all their channels."""
    batch, rows, columns, _ = cells.shape
    blocks = cells.reshape(batch, rows // 2, 2, columns // 2, 2, -1).swapaxes(2, 3)
    return blocks.reshape(batch, rows // 2, columns // 2, -1)


def doubled(cells: Any) -> Any:
    """Undoes `halved`."""
    batch, rows, columns, _ = cells.shape
    blocks = cells.reshape(batch, rows, columns, 2, 2, -1).swapaxes(2, 3)
    return blocks.reshape(batch, 2 * rows, 2 * columns, -1)


def mirrored(cells: Any) -> Any:
    return cells[:, :, ::-1] if isinstance(cells, np.ndarray) else cells.flip(2)


def check_layers(file: Path, weights: Mapping[str, Floats], shapes: Shapes) -> None:
    for name, shape in shapes.items():
        if name not in weights or weights[name].shape != shape or f"{name}_bias" not in weights:
            raise UsageError(f"{file}: the network has no layer {name!r} of shape {shape}")


@dataclass(frozen=True, eq=False)
class NetworkFile:
    kind: str
    version: int
    shapes: Shapes

    def save(self, path: Path, weights: Mapping[str, Floats]) -> None:
        short = {name: each.astype(np.float16) for name, each in weights.items()}
        save_arrays(path, self.kind, self.version, short)

    def load(self, path: str | None = None) -> dict[str, Floats]:
        """The shipped weights, unless a file is named."""
        file = Path(path) if path else SHIPPED / f"{self.kind}.npz"
        weights = load_arrays(file, self.kind, self.version)
        check_layers(file, weights, self.shapes)
        return weights
