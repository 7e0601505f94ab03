"""Davis King's model files. The HOG detector is built into dlib."""

from streamrect import Weights

_REPOSITORY = "https://github.com/davisking/dlib-models/raw/master"

RESNET = Weights(
    _REPOSITORY,
    "dlib_face_recognition_resnet_model_v1.dat.bz2",
    "55533b28a95800a551ba546ba62fe69625c7e95a7061c338adffead08719da30",
    "Davis King, public domain",
)
PREDICTOR = Weights(
    _REPOSITORY,
    "shape_predictor_68_face_landmarks.dat.bz2",
    "fbdc2cb80eb9aa7a758672cbfdda32ba6300efe9b6e6c7a299ff7e736b11b92f",
    "Davis King, not for commercial use",
)
