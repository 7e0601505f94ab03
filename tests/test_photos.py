"""How the trainers read a user's pictures."""

import cv2
import numpy as np
import pytest
from staged import SAMPLE, sample_frames

from streamrect.errors import StreamrectError
from streamrect.training.photos import read_picture


@pytest.mark.parametrize("name", ["a.jpg", "Zoë 100%d.PNG", "a.webp"])
def test_a_picture_keeps_its_colours(tmp_path, name):
    rgb, file = sample_frames()[0], tmp_path / name
    file.write_bytes(cv2.imencode(file.suffix, rgb[..., ::-1])[1])
    assert np.abs(read_picture(file).to_rgb() - rgb.astype(int)).mean() < 2


def test_half_a_picture_and_a_video_are_refused_by_name(tmp_path):
    whole = cv2.imencode(".jpg", sample_frames()[0])[1]
    (half := tmp_path / "half.jpg").write_bytes(whole[: len(whole) // 2])
    for file in (half, SAMPLE):
        with pytest.raises(StreamrectError, match=file.name):
            read_picture(file)
