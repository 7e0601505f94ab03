"""An ArcFace-style network from the user's own ONNX file, run by OpenCV."""

import hashlib
from itertools import takewhile
from pathlib import Path

import cv2
import numpy as np
import onnx
from google.protobuf.message import DecodeError

from streamrect.arrays import Floats, Pixels
from streamrect.embedder import Embedder
from streamrect.errors import UsageError

_SIDE_PX = 112
_CHANNELS_FIRST, _CHANNELS_LAST = [3, _SIDE_PX, _SIDE_PX], [_SIDE_PX, _SIDE_PX, 3]
_LEARNED = {"Conv", "ConvInteger", "QLinearConv", "Gemm", "MatMul"}


class ArcFace(Embedder):
    """Takes one 112×112 RGB picture, and gives one vector."""

    template = "arcface112"

    def __init__(self, file: Path) -> None:
        try:
            content = file.read_bytes()
            graph = onnx.load_model_from_string(content).graph
        except OSError as error:
            raise UsageError(f"{file}: {error.strerror}") from None
        except DecodeError:
            raise UsageError(f"{file} is not an ONNX file") from None
        self._sha256 = hashlib.sha256(content).hexdigest()

        stored = {tensor.name for tensor in graph.initializer}
        shapes = [
            [axis.dim_value for axis in entrance.type.tensor_type.shape.dim[1:]]
            for entrance in graph.input
            if entrance.name not in stored
        ]
        if shapes not in ([_CHANNELS_FIRST], [_CHANNELS_LAST]):
            raise UsageError(f"{file} must take one 112×112 RGB picture; its inputs are {shapes}")
        self._axes = (2, 0, 1) if shapes == [_CHANNELS_FIRST] else (0, 1, 2)
        # Models that came from MXNet scale their own input. The others expect [-1, 1].
        opening = takewhile(lambda node: node.op_type not in _LEARNED, graph.node)
        self._scales_itself = any(node.op_type in {"Sub", "Div", "Mul"} for node in opening)
        try:
            self._network = cv2.dnn.readNetFromONNX(np.frombuffer(content, np.uint8))
            self.embed(np.zeros(_CHANNELS_LAST, np.uint8))
        except cv2.error as error:
            raise UsageError(f"OpenCV cannot run {file}: {error.err}") from None

    def embed(self, rgb: Pixels) -> Floats:
        levels = np.ascontiguousarray(rgb.transpose(self._axes)[None], np.float32)
        self._network.setInput(levels if self._scales_itself else levels / 127.5 - 1)
        return self._network.forward().flatten()

    def fingerprint(self) -> str:
        return self._sha256
