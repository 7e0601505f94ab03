"""Names for the kinds of array that the package passes around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# NumPy's and OpenCV's stubs lose the element type in most operations, so these name the
# intent and leave it unchecked.
Floats = NDArray[Any]
Indices = NDArray[Any]
Mask = NDArray[Any]
Pixels = NDArray[Any]
"""8-bit, rows first: (height, width) for grey and (height, width, 3) for RGB."""

Size = tuple[int, int]
"""Width and height."""

Box = tuple[float, float, float, float]
"""Left, top, width and height."""


def shape_of(array: Floats) -> str:
    """Describe an array without printing its contents."""
    return f"{np.dtype(array.dtype).name}{list(array.shape)}"
