"""dlib's ResNet, which turns a face chip into 128 numbers."""

from typing import Any

import dlib
import numpy as np
from numpy.typing import NDArray

from streamrect import Embedder, Impostors
from streamrect_dlib.weights import RESNET


class ResNet(Embedder):
    """dlib's ResNet."""

    template = "dlib150"
    weights = (RESNET,)
    # More would help profiles a little further, and name fewer people at a threshold.
    frontal_share = 0.25
    # From `benchmarks/recognition.py DATA --only calibrate`.
    impostors = Impostors(mean=0.8568, deviation=0.0257)

    def __init__(self) -> None:
        self._network = dlib.face_recognition_model_v1(str(RESNET.path()))

    def embed(self, rgb: NDArray[Any]) -> NDArray[Any]:
        return np.array(self._network.compute_face_descriptor(np.ascontiguousarray(rgb)))
