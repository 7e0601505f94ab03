"""Other people's model files: pinned by hash, fetched from their maker, cached on first use."""

from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path


@dataclass(frozen=True)
class Weights:
    member: str
    sha256: str

    def path(self) -> Path:
        return user_cache_path("streamrect") / "weights" / Path(self.member).name


FACE_DETECTOR = Weights(
    "mediapipe/modules/face_detection/face_detection_full_range_sparse.tflite",
    "2c3728e6da56f21e21a320433396fb06d40d9088f2247c05e5635a688d45dfe1",
)
FACE_LANDMARKS = Weights(
    "mediapipe/modules/face_landmark/face_landmark.tflite",
    "1055cb9d4a9ca8b8c688902a3a5194311138ba256bcc94e336d8373a5f30c814",
)
